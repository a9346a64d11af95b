"""Optimizers and schedules as objects, as in `fit(optimizer=graphc.SGD(0.01), schedule=graphc.CosineDecay())`."""

from typing import TYPE_CHECKING

from graphc_compiler.objective.optimizers import optimizer
from graphc_compiler.objective.schedules import schedule

if TYPE_CHECKING:
    from graphc_compiler.objective.optimizers import *  # noqa: F403
    from graphc_compiler.objective.schedules import *  # noqa: F403
else:
    globals().update(optimizer.built_in | schedule.built_in)
    __all__ = [*optimizer.built_in, *schedule.built_in]
