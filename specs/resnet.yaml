# A small residual network (He and others, 2015) on MNIST. `--set vars.width=32` widens all of it.
name: resnet
vars: {width: 16}
blocks:
  residual:
    nodes:
      - conv: {filters: $width, kernel_size: 3, padding: same, use_bias: false}
      - batch_norm
      - relu
      - conv: {filters: $width, kernel_size: 3, padding: same, use_bias: false}
      - batch_norm: {name: update}
      - add: {from: [in, update]}
      - relu
nodes:
  - input: {name: images, shape: [28, 28, 1]}
  - conv: {filters: $width, kernel_size: 5, strides: 2, padding: same, activation: relu}
  - max_pool: 2
  - residual: {repeat: 2}
  - global_avg_pool
  - dense: {units: 10, activation: softmax}
data:
  dataset: mnist
train:
  optimizer: {adam: 0.01}
  schedule: cosine
  batch_size: 64
  epochs: 2
