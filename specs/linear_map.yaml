# A linear map of 32 inputs, learned one row at a time. examples/linear_map.py generates the rows.
name: linear_map
nodes:
  - input: {name: x, shape: [32]}
  - dense: {units: 1, use_bias: false}
train:
  loss: mean_squared_error
  optimizer: {sgd: 0.01}
  batch_size: 1
  epochs: 1
