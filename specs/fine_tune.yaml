# Keeps the convolutions that specs/lenet.yaml learned, and trains a new, smaller classifier on top of them.
# Run `graphc train specs/lenet.yaml` first, in the folder above this one. `--set data.dataset=fashion_mnist` changes the task.
name: fine_tune
nodes:
  - input: {name: images, shape: [28, 28, 1]}
  - conv: {filters: 6, kernel_size: 5, padding: same, activation: relu, frozen: true}
  - max_pool: 2
  - conv: {filters: 16, kernel_size: 5, activation: relu, frozen: true}
  - max_pool: 2
  - flatten
  - dense: {name: new_classes, units: auto, activation: softmax}
data:
  dataset: mnist
train:
  init_from: ../lenet.safetensors
  batch_size: 64
  epochs: 1
