# A plane through noisy points. examples/linear_regression.py generates them.
name: linear_regression
nodes:
  - input: {name: x, shape: [2]}
  - dense: {units: 1, kernel_initializer: {normal: {std: 0.01}}}
train:
  loss: mean_squared_error
  optimizer: {sgd: 0.03}
  batch_size: 10
  epochs: 3
