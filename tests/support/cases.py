"""Cases for the fuzzer's checks, written by hand."""

from fuzz.case import Case

ZEN_5 = {"vectors": "avx512", "l1": 48 * 1024, "l2": 2**20}


def chain_of(shape, layers, rows, *, loss="mean_squared_error", batch_size=None, **settings):
    nodes = [{"input": {"name": "n0", "shape": shape}}]
    for kind, options in layers:
        nodes.append({kind: {"name": f"n{len(nodes)}", "from": [f"n{len(nodes) - 1}"], **options}})
    output = f"n{len(nodes) - 1}"
    losses = {output: {"loss": {loss: {}}, "metrics": []}}
    train = {"losses": losses, "batch_size": batch_size or rows, "optimizer": {"sgd": {}}}
    return Case(0, nodes, [output], train, rows, **{"rows_to_predict": rows, **settings})


def perceptron(widths, rows, *, between=("relu",), **settings):
    layers = []
    for units in widths[1:-1]:
        layers += [("dense", {"units": units, "use_bias": "batch_norm" not in between}), *((k, {}) for k in between)]
    return chain_of([widths[0]], [*layers, ("dense", {"units": widths[-1]})], rows, **settings)
