# Squeezes digits through 32 numbers and back. What it rebuilds badly is unusual, so a row's loss is an anomaly score:
#   graphc predict autoencoder.safetensors mnist --loss
name: autoencoder
nodes:
  - input: {name: images, shape: [784]}
  - dense: {units: 128, activation: relu}
  - dense: {name: code, units: 32, activation: elu}
  - dense: {units: 128, activation: relu}
  - dense: {units: 784, activation: sigmoid}
data:
  dataset: mnist
  target: images
train:
  loss: mean_squared_error
  metrics: [rmse]
  batch_size: 128
  epochs: 5
