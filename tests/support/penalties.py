"""A layer with each kind of penalty, written once for traced tensors and for PyTorch's."""

import graphc as gc

PENALTIES = {
    "mean": lambda y: (y * y).mean(),
    "sum": lambda y: 0.01 * (y * y).sum(),
    "rows": lambda y: (y * y).sum(1),
    "values": abs,
    "of the batch's mean": lambda y: ((y.mean(0) - 0.2) * (y.mean(0) - 0.2)).sum(),
}


class Penalized(gc.Layer):
    """Scales its input, and penalizes both the scale and the result."""

    of: str = gc.option("The penalty of the result.")

    def forward(self, scope, x):
        scale = scope.param("scale", x.shape[-1:], "ones")
        y = gc.ops.tanh(x * scale)
        scope.penalize(0.1 * (scale * scale).sum())
        for name in PENALTIES if self.of == "all" else [self.of]:
            scope.penalize(PENALTIES[name](y))
        return y


def nodes(of):
    first, again = {"penalized": {"name": "a", "of": of}}, {"penalized": {"share": "a"}}
    return [{"input": {"name": "x", "shape": [4]}}, first, again, {"dense": 3}]
