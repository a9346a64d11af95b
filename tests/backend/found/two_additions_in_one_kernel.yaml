seed: 2004503
nodes:
- input:
    name: n0
    shape: [1]
    dtype: int32
    padded: true
- embedding:
    name: n1
    from: [n0]
    size: 24
    vocab_size: 50
- conv:
    name: n2
    from: [n1]
    filters: 11
    kernel_size: [4]
    strides: 2
    padding: causal
- sigmoid:
    name: n7
    from: [n2]
outputs: [n7]
train:
  losses:
    n7:
      loss:
        cosine_similarity: {}
      metrics: []
  batch_size: 16
  optimizer:
    sgd: {}
rows: 16
rows_to_predict: 1
data: dense
labels: true
tasks: [train]
vectors: avx512
l1: 8192
l2: 131072
thresholds: {cycles_per_thread: 500, worth_dividing: 1, terms_per_row: 1, longest_sum: 64, tile_seed: 1928502978}
