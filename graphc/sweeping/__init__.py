"""Many models at once: grids, seeds, folds and search.

tuner.py runs a sweep. choices.py proposes settings, and candidates.py checks each choice and lists its trials.
dispatch.py sends those to workers, where trial.py trains them, unless journal.py already has their outcomes.
results.py ranks the choices.
"""

from graphc.sweeping.results import Sweep
from graphc.sweeping.tuner import sweep

__all__ = ["Sweep", "sweep"]
