# Handwritten digits (LeCun, Cortes and Burges), downloaded on first use.
# It trains on the first 50,000 images, validates on the last 10,000, and tests on MNIST's own test set.
name: mnist
nodes:
  - input: {name: images, shape: [784]}
  - dense: {units: 128, activation: relu}
  - dense: 10
  - activation: softmax
data:
  dataset: mnist
  validation: 10000
  split: ordered
train:
  loss: categorical_cross_entropy
  optimizer: {sgd: {learning_rate: 0.01}}
  batch_size: 64
  epochs: 10
  metrics: [accuracy]
