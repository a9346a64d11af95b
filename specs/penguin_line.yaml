# A line from flipper length to body mass, on the Palmer penguins, which ship with graphc.
# It trains on standardised values; `graphc predict` and `graphc inspect` answer in millimetres and grams.
name: penguin_line
nodes:
  - input: flipper
  - dense: 1
data:
  dataset: penguins
  features: [flipper_length_mm]
  target: body_mass_g
train:
  loss: mean_squared_error
  optimizer: {sgd: 0.1}
  batch_size: full
  epochs: 100
