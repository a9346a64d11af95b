seed: 1000557
nodes:
- input:
    name: n0
    shape: [1]
- dense:
    name: n5
    from: [n0]
    units: 24
- formula:
    name: n7
    from: [n5]
    steps: [reversed, always one entry]
- group_norm:
    name: n8
    from: [n7]
    groups: 3
- dense:
    name: n9
    from: [n8]
    units: 1
outputs: [n9]
train:
  losses:
    n9:
      loss:
        hinge: {}
      metrics: []
  batch_size: 2
  optimizer:
    sgd: {}
rows: 2
rows_to_predict: 1
data: dense
labels: true
tasks: [gradients]
vectors: neon
l1: 1024
l2: 16384
thresholds: {}
