# Each layer and each unusual shape, in a small network where it does much of the work.
conv_1d:
  rows: 640
  nodes:
    - input: {name: x, shape: [128, 9]}
    - conv: {filters: 32, kernel_size: 5, activation: relu}
    - max_pool
    - conv: {filters: 64, kernel_size: 5, activation: relu}
    - global_avg_pool
    - dense: 6
  train: &classify {loss: categorical_cross_entropy, optimizer: adam, batch_size: 32}
conv_3d:
  rows: 64
  nodes:
    - input: {name: x, shape: [16, 16, 16, 1]}
    - conv: {filters: 8, activation: relu}
    - max_pool
    - conv: {filters: 16, activation: relu}
    - global_avg_pool
    - dense: 4
  train: *classify
conv_strided:
  rows: 256
  nodes:
    - &image {input: {name: x, shape: [32, 32, 3]}}
    - &stem {conv: {filters: 32, strides: 2, padding: 1, activation: relu}}
    - conv: {filters: 64, strides: 2, padding: 1, activation: relu}
    - flatten
    - dense: 10
  train: *classify
conv_dilated:
  rows: 256
  nodes:
    - input: {name: x, shape: [256, 4]}
    - conv: {filters: 32, padding: causal, activation: relu}
    - conv: {filters: 32, padding: causal, dilation: 2, activation: relu}
    - conv: {filters: 32, padding: causal, dilation: 4, activation: relu}
    - dense: 1
  train: &regress {loss: mean_squared_error, optimizer: adam, batch_size: 32}
conv_grouped:
  rows: 128
  nodes: [*image, *stem, conv: {filters: 64, groups: 4, padding: same}, relu, global_avg_pool, dense: 10]
  train: *classify
conv_depthwise:
  rows: 128
  nodes:
    - *image
    - *stem
    - conv: {filters: 32, groups: 32, padding: same, activation: relu6}
    - conv: {filters: 64, kernel_size: 1, activation: relu6}
    - global_avg_pool
    - dense: 10
  train: *classify
conv_odd:
  rows: 128
  nodes: [input: {name: x, shape: [27, 31, 5]}, conv: 13, relu, conv: 19, relu, global_avg_pool, dense: 7]
  train: *classify
conv_transpose:
  rows: 256
  nodes:
    - input: {name: x, shape: [16]}
    - dense: {units: 1568, activation: relu}
    - reshape: [7, 7, 32]
    - conv_transpose: {filters: 16, kernel_size: 4, strides: 2, padding: 1, activation: relu}
    - conv_transpose: {filters: 1, kernel_size: 4, strides: 2, padding: 1, activation: sigmoid}
  train: *regress
max_pool:
  rows: 256
  nodes: [*image, *stem, max_pool: {kernel_size: 3, strides: 2, padding: 1}, flatten, dense: 10]
  train: *classify
avg_pool:
  rows: 256
  nodes: [*image, *stem, avg_pool, flatten, dense: 10]
  train: *classify
global_max_pool:
  rows: 256
  nodes: [*image, *stem, global_max_pool, dense: 10]
  train: *classify
adaptive_avg_pool:
  rows: 256
  nodes: [*image, *stem, adaptive_avg_pool: 5, flatten, dense: 10]
  train: *classify
adaptive_max_pool:
  rows: 256
  nodes: [*image, *stem, adaptive_max_pool: 5, flatten, dense: 10]
  train: *classify
batch_norm:
  rows: 6400
  nodes: [&row {input: {name: x, shape: [40]}}, dense: 128, batch_norm, relu, dense: 128, batch_norm, relu, dense: 5]
  train: *classify
layer_norm:
  rows: 6400
  nodes: [*row, dense: 128, layer_norm, relu, dense: 128, layer_norm, relu, dense: 5]
  train: *classify
rms_norm:
  rows: 6400
  nodes: [*row, dense: 128, rms_norm, silu, dense: 128, rms_norm, silu, dense: 5]
  train: *classify
group_norm:
  rows: 256
  nodes: [*image, *stem, group_norm: 8, relu, global_avg_pool, dense: 10]
  train: *classify
instance_norm:
  rows: 256
  nodes: [*image, *stem, instance_norm, relu, global_avg_pool, dense: 10]
  train: *classify
dropout:
  rows: 6400
  nodes: [*row, dense: 128, relu, dropout: 0.2, dense: 128, relu, dropout: 0.2, dense: 5]
  train: *classify
alpha_dropout:
  rows: 6400
  nodes: [*row, dense: 128, selu, alpha_dropout: 0.1, dense: 128, selu, alpha_dropout: 0.1, dense: 5]
  train: *classify
spatial_dropout:
  rows: 256
  nodes: [*image, *stem, spatial_dropout: 0.2, global_avg_pool, dense: 10]
  train: *classify
embedding_sgd:
  rows: 3200
  nodes: &bag
    - input: {name: x, shape: [32], dtype: int32}
    - embedding: {size: 64, vocab_size: 100000}
    - global_avg_pool
    - dense: 4
  train: {<<: *classify, optimizer: sgd}
embedding_adam:
  rows: 320
  nodes: *bag
  train: *classify
gru:
  rows: 640
  nodes: [&series {input: {name: x, shape: [50, 8]}}, gru: 64, dense: 1]
  train: *regress
lstm_bidirectional:
  rows: 640
  nodes: [*series, lstm: {units: 48, bidirectional: true}, dense: 1]
  train: *regress
lstm_stacked:
  rows: 320
  nodes: [*series, lstm: {units: 64, return_sequences: true}, lstm: 64, dense: 1]
  train: *regress
lstm_long:
  rows: 128
  nodes: [input: {name: x, shape: [1000, 4]}, lstm: 32, dense: 1]
  train: *regress
attention_causal:
  rows: 256
  nodes:
    - input: {name: x, shape: [64], dtype: int32}
    - embedding: {size: 64, vocab_size: 96}
    - positional_embedding
    - attention: {heads: 4, causal: true}
    - dense: 96
  train: *classify
attention_cross:
  rows: 256
  nodes:
    - input: {name: x, shape: [96, 64]}
    - split: {name: questions, from: x, pieces: [16, 80], index: 0, axis: 1}
    - split: {name: passage, from: x, pieces: [16, 80], index: 1, axis: 1}
    - attention: {from: [questions, passage], heads: 4}
    - global_avg_pool
    - dense: 4
  train: *classify
attention_long:
  rows: 32
  nodes: [input: {name: x, shape: [512, 64]}, attention: 2, global_avg_pool, dense: 4]
  train: {<<: *classify, batch_size: 8}
bilinear:
  rows: 3200
  nodes:
    - *row
    - dense: {name: user, from: x, units: 32, activation: relu}
    - dense: {name: item, from: x, units: 24, activation: relu}
    - bilinear: {from: [user, item], units: 16, activation: relu}
    - dense: 1
  train: *regress
merges:
  rows: 6400
  nodes:
    - *row
    - dense: {name: left, from: x, units: 64, activation: tanh}
    - dense: {name: right, from: x, units: 64, activation: tanh}
    - subtract: {name: difference, from: [left, right]}
    - multiply: {name: product, from: [left, right]}
    - concatenate: {from: [left, difference, product]}
    - dense: 3
  train: *classify
resize_nearest:
  rows: 128
  nodes: [*image, *stem, resize: 32, conv: {filters: 3, padding: same}]
  train: *regress
resize_bilinear:
  rows: 128
  nodes: [*image, *stem, resize: {size: 32, method: bilinear}, conv: {filters: 3, kernel_size: 1}]
  train: *regress
pad:
  rows: 256
  nodes: [*image, *stem, pad: 2, conv: {filters: 16, strides: 2}, relu, global_avg_pool, dense: 10]
  train: *classify
transpose:
  rows: 640
  nodes:
    - input: {name: x, shape: [49, 48]}
    - dense: 64
    - transpose: [2, 1]
    - dense: {units: 49, activation: gelu}
    - transpose: [2, 1]
    - dense: {units: 64, activation: gelu}
    - global_avg_pool
    - dense: 10
  train: *classify
