"""Losses, optimizers and metrics, traced into the same IR as the network so that they fuse with it."""

from graphc_compiler.objective.functions import Objective, TrainingStep
from graphc_compiler.objective.head import Head, Task
from graphc_compiler.objective.losses import Loss, default_loss, loss
from graphc_compiler.objective.metrics import Metric, default_metrics, metric
from graphc_compiler.objective.optimizers import Optimizer, optimizer
from graphc_compiler.objective.pair import Pair

__all__ = [
    "Head",
    "Loss",
    "Metric",
    "Objective",
    "Optimizer",
    "Pair",
    "Task",
    "TrainingStep",
    "default_loss",
    "default_metrics",
    "loss",
    "metric",
    "optimizer",
]
