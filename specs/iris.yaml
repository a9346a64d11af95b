# Softmax regression on Anderson's irises, which ship with graphc: 120 rows to train on, and 30 to test.
name: iris
nodes:
  - input: {name: measurements, shape: [4]}
  - dense: 3
  - softmax
data:
  dataset: iris
  test: 30
train:
  loss: categorical_cross_entropy
  optimizer: {sgd: 0.1}
  batch_size: full
  steps_per_epoch: 500
  epochs: 10
