"""Refuses, before training starts, the options of `train` that the network or its data cannot honour."""

from graphc.config import TrainConfig
from graphc.fitting.calibration import last_dense
from graphc_compiler.network import Network
from graphc_runtime.data import Dataset
from graphc_runtime.errors import GraphcError


def check_options(network: Network, config: TrainConfig, dataset: Dataset) -> None:
    section, targets = config.section, dataset.preprocessing.targets
    if config.averages and (
        norms := [n.name for n in network.nodes.values() if n.kind == "batch_norm" and not n.frozen]
    ):
        raise GraphcError(
            f"`train.average` would give `{norms[0]}` the statistics of other weights than the model's\n"
            "help: use `layer_norm`, or a `schedule` that falls to zero in place of `average`"
        )
    if "threshold" in section and not any(len(target.classes or ()) == 2 for target in targets.values()):
        raise GraphcError("`train.threshold` is for a model of two classes")
    if section.get("calibrate"):
        classifiers = [name for name, target in targets.items() if target.task == "classification"]
        if not classifiers or network.has_padded_output:
            raise GraphcError("`train.calibrate` is for a model that gives each row its classes' probabilities")
        for name in classifiers:
            last_dense(network, name)
    for key in ("calibrate", "threshold"):
        is_fitted = isinstance(section.get(key), str) or section.get(key) is True
        if is_fitted and dataset.held_out is None and "members" not in section:
            raise GraphcError(f"`train.{key}` is fitted on held-out rows\nhelp: set `data.validation`, such as to 0.1")
