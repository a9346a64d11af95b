# Forecasts a monthly series from its last 13 values, and is tested on the last two years.
# The data is Box and Jenkins's airline passengers (`AirPassengers` in R), as a CSV with the columns Month and Passengers:
#   graphc train specs/forecaster.yaml --data airline-passengers.csv
#   graphc predict forecaster.safetensors airline-passengers.csv --horizon 12
name: forecaster
nodes:
  - input: past
  - flatten
  - dense: 1        # linear, so that it can follow a trend beyond the values that it has seen
data:
  target: Passengers
  window: 13
  test: 24
train:
  optimizer: {adam: 0.03}
  batch_size: full
  epochs: 1000
