# MobileNetV2 (Sandler and others, 2018).
blocks:
  unit:
    vars: {filters: 32, size: 1, strides: 1, padding: 0, groups: 1}
    nodes:
      - conv: {filters: $filters, kernel_size: $size, strides: $strides, padding: $padding, groups: $groups, use_bias: false}
      - batch_norm
  inverted:
    vars: {wide: 96, filters: 24, strides: 1}
    nodes:
      - unit: {filters: $wide}
      - relu6
      - unit: {filters: $wide, size: 3, strides: $strides, padding: 1, groups: $wide}
      - relu6
      - unit: {filters: $filters}
  residual:
    vars: {wide: 144, filters: 24}
    nodes:
      - inverted: {name: update, wide: $wide, filters: $filters}
      - add: {from: [in, update]}
vars: {side: 224}
nodes:
  - input: {name: x, shape: [$side, $side, 3]}
  - unit: {size: 3, strides: 2, padding: 1}
  - relu6
  - unit: {size: 3, padding: 1, groups: 32}
  - relu6
  - unit: {filters: 16}
  - inverted: {wide: 96, filters: 24, strides: 2}
  - residual: {wide: 144, filters: 24}
  - inverted: {wide: 144, filters: 32, strides: 2}
  - residual: {wide: 192, filters: 32, repeat: 2}
  - inverted: {wide: 192, filters: 64, strides: 2}
  - residual: {wide: 384, filters: 64, repeat: 3}
  - inverted: {wide: 384, filters: 96}
  - residual: {wide: 576, filters: 96, repeat: 2}
  - inverted: {wide: 576, filters: 160, strides: 2}
  - residual: {wide: 960, filters: 160, repeat: 2}
  - inverted: {wide: 960, filters: 320}
  - unit: {filters: 1280}
  - relu6
  - global_avg_pool
  - dropout: 0.2
  - dense: 1000
