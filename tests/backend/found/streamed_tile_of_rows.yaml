seed: 100006
nodes:
- input:
    name: n0
    shape: [2, 64]
- dense:
    name: n1
    from: [n0]
    units: 18
- global_avg_pool:
    name: n2
    from: [n1]
- dense:
    name: n3
    from: [n2]
    units: 1
outputs: [n3]
train:
  losses:
    n3:
      loss:
        cosine_similarity: {}
      metrics: []
  batch_size: 2
  optimizer:
    sgd: {}
rows: 2
rows_to_predict: 3
data: dense
labels: true
tasks: [predict]
vectors: sse
l1: 32768
l2: 2048
thresholds: {longest_chunk: 3, owned_columns: 34, longest_body: 160, long_row: 32, tlb_reach: 1, worth_skipping: 4, worth_unrolling: 200000,
  terms_per_row: 32, longest_sum: 64, tile_seed: 1}
