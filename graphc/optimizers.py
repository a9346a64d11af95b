"""Optimizers and schedules as objects, as in `fit(optimizer=graphc.SGD(0.01), schedule=graphc.CosineDecay())`."""

from graphc_compiler.training.optimizers import LAMB, SGD, AdaBelief, Adagrad, Adam, AdamW, RAdam, RMSprop, Yogi
from graphc_compiler.training.schedules import (
    ConstantRate,
    CosineDecay,
    ExponentialDecay,
    LinearDecay,
    PolynomialDecay,
    ReduceOnPlateau,
)

__all__ = [
    "LAMB",
    "SGD",
    "AdaBelief",
    "Adagrad",
    "Adam",
    "AdamW",
    "ConstantRate",
    "CosineDecay",
    "ExponentialDecay",
    "LinearDecay",
    "PolynomialDecay",
    "RAdam",
    "RMSprop",
    "ReduceOnPlateau",
    "Yogi",
]
