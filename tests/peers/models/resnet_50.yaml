# ResNet-50 (He and others, 2015), with the stride in the 3 x 3 convolution.
blocks:
  unit:
    vars: {filters: 64, size: 1, strides: 1, padding: 0}
    nodes:
      - conv: {filters: $filters, kernel_size: $size, strides: $strides, padding: $padding, use_bias: false}
      - batch_norm
  bottleneck:
    vars: {narrow: 64, wide: 256, strides: 1}
    nodes:
      - unit: {filters: $narrow}
      - relu
      - unit: {filters: $narrow, size: 3, strides: $strides, padding: 1}
      - relu
      - unit: {filters: $wide}
  projecting:
    vars: {narrow: 64, wide: 256, strides: 2}
    nodes:
      - bottleneck: {name: update, narrow: $narrow, wide: $wide, strides: $strides}
      - unit: {name: shortcut, from: in, filters: $wide, strides: $strides}
      - add: {from: [shortcut, update]}
      - relu
  residual:
    vars: {narrow: 64, wide: 256}
    nodes:
      - bottleneck: {name: update, narrow: $narrow, wide: $wide}
      - add: {from: [in, update]}
      - relu
vars: {side: 224}
nodes:
  - input: {name: x, shape: [$side, $side, 3]}
  - unit: {size: 7, strides: 2, padding: 3}
  - relu
  - max_pool: {kernel_size: 3, strides: 2, padding: 1}
  - projecting: {narrow: 64, wide: 256, strides: 1}
  - residual: {narrow: 64, wide: 256, repeat: 2}
  - projecting: {narrow: 128, wide: 512}
  - residual: {narrow: 128, wide: 512, repeat: 3}
  - projecting: {narrow: 256, wide: 1024}
  - residual: {narrow: 256, wide: 1024, repeat: 5}
  - projecting: {narrow: 512, wide: 2048}
  - residual: {narrow: 512, wide: 2048, repeat: 2}
  - global_avg_pool
  - dense: 1000
