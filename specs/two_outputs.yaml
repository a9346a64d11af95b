# One body with two heads: a penguin's species, and its mass in grams.
name: two_outputs
nodes:
  - input: {name: features, columns: [bill_length_mm, bill_depth_mm, flipper_length_mm, sex]}
  - dense: {name: body, units: 32, activation: relu}
  - dense: {name: species, from: body, units: auto, activation: softmax}
  - dense: {name: mass, from: body, units: 1}
outputs: [species, mass]
data:
  dataset: penguins
  target: {species: species, mass: body_mass_g}
  test: 0.2
train:
  losses:
    species: categorical_cross_entropy
    mass: {loss: huber, weight: 2}
  optimizer: {adam: 0.01}
  epochs: 30
