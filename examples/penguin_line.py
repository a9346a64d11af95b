"""Fits a line by gradient descent on standardized data, and predicts in the data's own units."""

from pathlib import Path

import graphc as gc

model = gc.load(Path(__file__).parents[1] / "specs" / "penguin_line.yaml")
model.fit()

flippers = [180, 200, 220]
masses = model.predict({"flipper_length_mm": flippers})[:, 0]
for flipper, mass in zip(flippers, masses, strict=True):
    print(f"a flipper of {flipper} mm: {mass:,.0f} g")
