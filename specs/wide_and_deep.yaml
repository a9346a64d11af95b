# Wide and deep (Cheng and others, 2016): a linear part over one-hot categories, beside a network over their embeddings.
name: wide_and_deep
nodes:
  - input: {name: numbers, columns: [bill_length_mm, bill_depth_mm, flipper_length_mm]}
  - input: {name: one_hot, columns: [species, island, sex]}
  - input: {name: indices, columns: [species, island, sex], dtype: int32}
  - embedding: {size: 4, from: indices}
  - flatten: {name: embedded}
  - concatenate: {from: [numbers, embedded]}
  - dense: {units: 32, activation: relu}
  - dense: {name: deep, units: 16, activation: relu}
  - concatenate: {from: [one_hot, deep]}
  - dense: auto
data:
  dataset: penguins
  target: body_mass_g
  validation: 0.15
  test: 0.15
train:
  epochs: 200
  early_stopping: {patience: 20}
