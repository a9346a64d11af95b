"""Learns a linear map of 32 inputs in one pass over 10,000 rows, a row per step."""

from pathlib import Path

import numpy as np

import graphc as gc

rng = np.random.default_rng(0)
truth = rng.uniform(size=32)
x, x_test = rng.uniform(size=(10_000, 32)), rng.uniform(size=(1000, 32))

model = gc.load(Path(__file__).parents[1] / "specs" / "linear_map.yaml")
model.fit(x, x @ truth)

error = model.evaluate(x_test, x_test @ truth)["loss"]
print(f"mean squared error on new rows: {error:.2g}")
