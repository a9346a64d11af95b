"""Recovers y = 2 x0 - 3.4 x1 + 4.2 from 1,000 noisy rows."""

from pathlib import Path

import numpy as np

import graphc as gc

rng = np.random.default_rng(0)
x = rng.normal(size=(1000, 2))
y = x @ [2, -3.4] + 4.2 + rng.normal(scale=0.01, size=1000)

model = gc.load(Path(__file__).parents[1] / "specs" / "linear_regression.yaml")
model.fit(x, y)

weights, bias = model.params["dense_0"]["kernel"][:, 0], model.params["dense_0"]["bias"][0]
print(f"y = {weights[0]:.4f} x0 {weights[1]:+.4f} x1 {bias:+.4f}")
