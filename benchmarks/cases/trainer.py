"""Every optimizer, loss and metric, each on the `tabular` network."""

from dataclasses import replace
from typing import Any

from benchmarks.cases import Case, network

OPTIMIZERS: dict[str, Any] = {
    "momentum": {"sgd": {"momentum": 0.9}},
    "nesterov": {"sgd": {"momentum": 0.9, "nesterov": True}},
    **{name: name for name in ("sgd", "adam", "adamw", "radam", "adabelief", "yogi", "lamb", "rmsprop", "adagrad")},
}
OUTPUT_OF_LOSS: dict[str, Any] = {
    **dict.fromkeys(("mean_squared_error", "mean_absolute_error", "huber", "log_cosh"), 1),
    "poisson": {"units": 1, "activation": "softplus"},
    "cosine_similarity": 8,
    **dict.fromkeys(("binary_cross_entropy", "hinge", "soft_margin"), 1),
    **dict.fromkeys(("categorical_cross_entropy", "kl_divergence", "categorical_hinge"), 10),
    "margin_ranking": 2,
}
LOSS_OF_METRIC = {
    **dict.fromkeys(("accuracy", "top_k_accuracy"), "categorical_cross_entropy"),
    **dict.fromkeys(("precision", "recall", "specificity", "f1", "auc"), "binary_cross_entropy"),
    **dict.fromkeys(("mae", "mse", "rmse", "r2"), "mean_squared_error"),
}


def variants() -> list[Case]:
    tabular = network("tabular")

    def variant(name: str, about: str, **changes: Any) -> Case:
        train = {**tabular.train, **changes}
        nodes = [*tabular.nodes[:-1], {"dense": OUTPUT_OF_LOSS[train["loss"]]}]
        return replace(tabular, name=name, about=about, nodes=nodes, train=train)

    return [
        *(variant(name, "optimizer", optimizer=spelling) for name, spelling in OPTIMIZERS.items()),
        *(variant(name, "loss", loss=name) for name in OUTPUT_OF_LOSS),
        *(variant(name, "metric", loss=loss, metrics=[name]) for name, loss in LOSS_OF_METRIC.items()),
    ]
