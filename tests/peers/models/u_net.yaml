# A U-Net (Ronneberger and others, 2015) at half the width, with batch norm, that gives a class for each pixel.
blocks:
  unit:
    vars: {filters: 32}
    nodes:
      - conv: {filters: $filters, padding: same, use_bias: false}
      - batch_norm
      - relu
vars: {side: 128}
nodes:
  - input: {name: x, shape: [$side, $side, 3]}
  - unit: {name: down_32, filters: 32, repeat: 2}
  - max_pool
  - unit: {name: down_64, filters: 64, repeat: 2}
  - max_pool
  - unit: {name: down_128, filters: 128, repeat: 2}
  - max_pool
  - unit: {name: down_256, filters: 256, repeat: 2}
  - max_pool
  - unit: {filters: 512, repeat: 2}
  - conv_transpose: {name: up_256, filters: 256, kernel_size: 2, strides: 2}
  - concatenate: {from: [down_256, up_256]}
  - unit: {filters: 256, repeat: 2}
  - conv_transpose: {name: up_128, filters: 128, kernel_size: 2, strides: 2}
  - concatenate: {from: [down_128, up_128]}
  - unit: {filters: 128, repeat: 2}
  - conv_transpose: {name: up_64, filters: 64, kernel_size: 2, strides: 2}
  - concatenate: {from: [down_64, up_64]}
  - unit: {filters: 64, repeat: 2}
  - conv_transpose: {name: up_32, filters: 32, kernel_size: 2, strides: 2}
  - concatenate: {from: [down_32, up_32]}
  - unit: {filters: 32, repeat: 2}
  - conv: {filters: 4, kernel_size: 1}
