seed: 300129
nodes:
- input:
    name: n0
    shape: [1]
    dtype: int32
    padded: true
- embedding:
    name: n1
    from: [n0]
    size: 65
    vocab_size: 3
- formula:
    name: n2
    from: [n1]
    steps: [less the maximum of the batch]
- dense:
    name: n3
    from: [n2]
    units: 6
    use_bias: false
- dense:
    name: n5
    from: [n3]
    units: 1
outputs: [n5]
train:
  losses:
    n5:
      loss:
        mean_squared_error: {}
      metrics: []
  batch_size: 257
  optimizer:
    sgd: {}
rows: 257
rows_to_predict: 2
data: dense
labels: true
tasks: [gradients]
vectors: sse
l1: 49152
l2: 2097152
thresholds: {}
