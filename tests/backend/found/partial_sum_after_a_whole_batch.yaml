seed: 3000140
nodes:
- input:
    name: n0
    shape: [1, 57, 256]
- flatten:
    name: n1
    from: [n0]
- batch_norm:
    name: n2
    from: [n1]
- dense:
    name: n3
    from: [n2]
    units: 1
- softplus:
    name: n4
    from: [n3]
outputs: [n4]
train:
  losses:
    n4:
      loss:
        poisson: {}
      metrics: []
  batch_size: 2
  optimizer:
    sgd: {}
rows: 2
rows_to_predict: 1
data: dense
labels: false
tasks: [gradients]
vectors: avx2
l1: 49152
l2: 262144
thresholds: {}
