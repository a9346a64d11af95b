"""Two small networks and their data. Tests share them, since each distinct one has to be compiled."""

import numpy as np
import yaml

import graphc as gc

CLASSIFIER = [
    {"input": {"name": "x", "shape": [4]}},
    {"dense": {"units": 8, "activation": "relu"}},
    {"dropout": 0.2},
    {"dense": 3},
    "softmax",
]
LINE = [{"input": {"name": "x", "shape": [2]}}, {"dense": 1}]


def write_spec(folder, nodes, name="net", **sections):
    path = folder / f"{name}.yaml"
    path.write_text(yaml.safe_dump({"nodes": nodes, **sections}, sort_keys=False))
    return path


def classifier(seed=0):
    net = gc.Input("x", shape=[4]) >> gc.Dense(8, activation="relu") >> gc.Dropout(0.2)
    return gc.Model(net >> gc.Dense(3, activation="softmax"), seed=seed)


def line(seed=0):
    return gc.Model(gc.Input("x", shape=[2]) >> gc.Dense(1), seed=seed)


def blobs(rows=100, seed=0):
    """Three classes that overlap a little."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 3, rows)
    return (rng.normal(size=(rows, 4)) + 3 * np.eye(4)[labels]).astype(np.float32), labels


def plane(rows=100, seed=0):
    x = np.random.default_rng(seed).normal(size=(rows, 2)).astype(np.float32)
    return x, x @ np.float32([2, -1]) + 0.5


def write_blobs(path, rows=100, seed=0, labels=("ant", "bee", "cat")):
    x, y = blobs(rows, seed)
    lines = [",".join([*map(str, row), labels[label]]) for row, label in zip(x, y, strict=True)]
    path.write_text("\n".join(["a,b,c,d,kind", *lines, ""]))
    return path


def fit(model, *data, **keys):
    return model.fit(*data, progress=False, **keys)


def bits(model):
    if members := model.members:
        return list(map(bits, members))
    return {(node, name): array.tobytes() for node, arrays in model.params.items() for name, array in arrays.items()}
