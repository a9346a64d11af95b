# Whole networks, timed in training and in prediction.
linear_sgd:
  about: 32-1, SGD, batch 1
  rows: 10000
  nodes: [input: {name: x, shape: [32]}, dense: 1]
  train: {loss: mean_squared_error, optimizer: sgd, batch_size: 1}
softmax_regression:
  about: 4-3, SGD, batch 120
  rows: 60000
  nodes: [input: {name: x, shape: [4]}, dense: 3]
  train: {loss: categorical_cross_entropy, optimizer: sgd, batch_size: 120}
tabular:
  about: 20-64-64-1, Adam, batch 32
  rows: 16000
  nodes: [input: {name: x, shape: [20]}, dense: 64, relu, dense: 64, relu, dense: 1]
  train: {loss: mean_squared_error, optimizer: adam, batch_size: 32}
narrow_tanh:
  about: 4-32-16-4, Adam, batch 10,000
  rows: 200000
  nodes: [input: {name: x, shape: [4]}, dense: 32, tanh, dense: 16, tanh, dense: 4]
  train: {loss: mean_squared_error, optimizer: adam, batch_size: 10000}
mnist:
  about: 784-128-10 on MNIST, SGD, batch 64
  rows: 49920
  dataset: mnist
  nodes: [input: {name: x, shape: [784]}, dense: 128, relu, dense: 10]
  train: {loss: categorical_cross_entropy, optimizer: sgd, batch_size: 64}
dense_784_adam:
  about: 784-128-10 on dense data, Adam, batch 64
  rows: 19200
  nodes: [input: {name: x, shape: [784]}, dense: 128, relu, dense: 10]
  train: {loss: categorical_cross_entropy, optimizer: adam, batch_size: 64}
wide:
  about: 1024-1024-1024-10, Adam, batch 256
  rows: 3072
  nodes: [input: {name: x, shape: [1024]}, dense: 1024, relu, dense: 1024, relu, dense: 10]
  train: {loss: categorical_cross_entropy, optimizer: adam, batch_size: 256}
lenet:
  about: LeNet-5 on MNIST, Adam, batch 64
  rows: 1280
  dataset: mnist
  nodes:
    - input: {name: x, shape: [28, 28, 1]}
    - conv: {filters: 6, kernel_size: 5, activation: relu}
    - max_pool
    - conv: {filters: 16, kernel_size: 5, activation: relu}
    - max_pool
    - flatten
    - dense: {units: 120, activation: relu}
    - dense: {units: 84, activation: relu}
    - dense: 10
  train: {loss: categorical_cross_entropy, optimizer: adam, batch_size: 64}
resnet:
  about: a residual block of 32 channels on 32 x 32 images, Adam, batch 32
  rows: 192
  nodes:
    - input: {name: x, shape: [32, 32, 3]}
    - conv: {filters: 32, padding: same, activation: relu}
    - max_pool: {name: skip}
    - conv: {filters: 32, padding: same}
    - batch_norm
    - relu
    - conv: {filters: 32, padding: same}
    - batch_norm: {name: update}
    - add: {from: [skip, update]}
    - relu
    - global_avg_pool
    - dense: 10
  train: {loss: categorical_cross_entropy, optimizer: adam, batch_size: 32}
lstm:
  about: 64 units over 50 steps, Adam, batch 32
  rows: 1280
  nodes: [input: {name: x, shape: [50, 8]}, lstm: 64, dense: 1]
  train: {loss: mean_squared_error, optimizer: adam, batch_size: 32}
transformer:
  about: a block of width 64 over 64 tokens, Adam, batch 32
  rows: 640
  blocks:
    encoder:
      nodes:
        - layer_norm
        - attention: {name: context, heads: 4}
        - add: {name: informed, from: [in, context]}
        - layer_norm
        - dense: {units: 256, activation: gelu}
        - dense: {name: update, units: 64}
        - add: {from: [informed, update]}
  nodes:
    - input: {name: x, shape: [64], dtype: int32}
    - embedding: {size: 64, vocab_size: 2000}
    - encoder
    - global_avg_pool
    - dense: 2
  train: {loss: categorical_cross_entropy, optimizer: adam, batch_size: 32}
