"""Softmax regression on the irises, tested on ten different splits."""

from pathlib import Path

import numpy as np

import graphc as gc

SPEC = Path(__file__).parents[1] / "specs" / "iris.yaml"

accuracies = []
for split in range(10):
    model = gc.load(SPEC, {"data.seed": split})
    model.fit(progress=False)
    accuracies.append(model.evaluate(part="test")["accuracy"])

print(f"test accuracy over {len(accuracies)} splits: mean {np.mean(accuracies):.3f}, least {min(accuracies):.3f}")
