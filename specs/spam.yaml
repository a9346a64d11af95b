# Tells spam from other text messages.
# The data is the SMS Spam Collection (Almeida and Gómez Hidalgo), from the UCI Machine Learning Repository:
#   graphc train specs/spam.yaml --data SMSSpamCollection
name: spam
nodes:
  - input: words
  - embedding: 32
  - global_max_pool
  - dense: {units: 1, activation: sigmoid}
data:
  column_names: [label, message]
  quote: none
  target: label
  positive: spam
  text: {message: {max_length: 64, vocab_size: 10000}}
  test: 0.2
train:
  optimizer: {adam: 0.01}
  epochs: 3
  metrics: [accuracy, f1]
