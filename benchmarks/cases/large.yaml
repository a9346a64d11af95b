# Networks that outgrow a processor, for `python -m benchmarks.devices`.
large_perceptron:
  about: 2048-4096-4096-10, Adam, batch 1,024
  rows: 16384
  nodes:
    - input: {name: x, shape: [2048]}
    - dense: {units: 4096, activation: relu}
    - dense: {units: 4096, activation: relu}
    - dense: 10
  train: {loss: categorical_cross_entropy, optimizer: adam, batch_size: 1024}
large_conv:
  about: 64, 128 and 256 channels on 32 x 32 images, Adam, batch 256
  rows: 4096
  nodes:
    - input: {name: x, shape: [32, 32, 3]}
    - conv: {filters: 64, padding: same, activation: relu}
    - conv: {filters: 128, padding: same}
    - batch_norm
    - relu
    - max_pool: 2
    - conv: {filters: 256, padding: same}
    - batch_norm
    - relu
    - global_avg_pool
    - dense: 10
  train: {loss: categorical_cross_entropy, optimizer: adam, batch_size: 256}
large_transformer:
  about: a block of width 384 over 512 tokens, Adam, batch 32
  rows: 1024
  nodes:
    - input: {name: x, shape: [512], dtype: int32}
    - embedding: {name: tokens, size: 384, vocab_size: 30000}
    - layer_norm
    - attention: {name: mixed, heads: 6}
    - add: {name: middle, from: [tokens, mixed]}
    - layer_norm
    - dense: {units: 1536, activation: gelu}
    - dense: {name: update, units: 384}
    - add: {from: [middle, update]}
    - global_avg_pool
    - dense: 2
  train: {loss: categorical_cross_entropy, optimizer: adam, batch_size: 32}
