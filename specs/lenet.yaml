# LeNet-5 (LeCun and others, 1998), with relu and max pooling, on MNIST.
name: lenet
nodes:
  - input: {name: images, shape: [28, 28, 1]}
  - conv: {filters: 6, kernel_size: 5, padding: same, activation: relu}
  - max_pool: 2
  - conv: {filters: 16, kernel_size: 5, activation: relu}
  - max_pool: 2
  - flatten
  - dense: {units: 120, activation: relu}
  - dense: {units: 84, activation: relu}
  - dense: {name: classes, units: 10, activation: softmax}
data:
  dataset: mnist
train:
  batch_size: 64
  epochs: 3
