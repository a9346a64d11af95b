"""Cases for the fuzzer's checks, written by hand."""

from fuzz.case import Case


def perceptron(widths, rows, *, between=("relu",), loss="mean_squared_error", batch_size=None, **settings):
    layers = []
    for units in widths[1:-1]:
        layers += [("dense", {"units": units, "use_bias": "batch_norm" not in between}), *((k, {}) for k in between)]
    nodes = [{"input": {"name": "n0", "shape": [widths[0]]}}]
    for kind, options in [*layers, ("dense", {"units": widths[-1]})]:
        nodes.append({kind: {"name": f"n{len(nodes)}", "from": [f"n{len(nodes) - 1}"], **options}})
    output = f"n{len(nodes) - 1}"
    losses = {output: {"loss": {loss: {}}, "metrics": []}}
    train = {"losses": losses, "batch_size": batch_size or rows, "optimizer": {"sgd": {}}}
    return Case(0, nodes, [output], train, rows, **{"rows_to_predict": rows, **settings})
