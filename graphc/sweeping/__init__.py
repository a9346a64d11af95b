"""Many models at once: grids, seeds, folds and search.

candidates.py proposes settings, driver.py turns them into trials, trial.py runs one wherever it lands, journal.py keeps
what has finished, and results.py ranks it.
"""

from graphc.sweeping.driver import sweep
from graphc.sweeping.results import Sweep

__all__ = ["Sweep", "sweep"]
