"""Rough prices, good enough to rank alternatives. A core is taken to issue two vector operations a cycle."""

_OPERATIONS = {
    "constant": 0,
    "argument": 0,
    "load": 0,
    "prefetch": 0,
    "store": 0,
    "sum": 0,
    "divide": 7,
    "sqrt": 10,
    "exp": 13,
    "expm1": 15,
    "log": 20,
    "log1p": 30,
    "tanh": 15,
    "sigmoid": 20,
    "softplus": 26,
    "erf": 17,
    "mix": 12,
}


def operation_cost(name: str) -> int:
    """In simple vector operations."""
    return _OPERATIONS.get(name, 1)
