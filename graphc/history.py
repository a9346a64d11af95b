"""The history that `fit` returns. Pickled estimators name this class, so it must stay in this module."""

from typing import TYPE_CHECKING

from graphc_runtime.trainer.epoch_log import EpochLog

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class History(EpochLog):
    """A value per epoch, by name: `loss`, the metrics, their `val_` twins and any recorded parameters."""

    def plot(self, *names: str) -> Figure:
        """A chart of each named score, or of all, with its validation curve beside it."""
        from graphc.visual.plots import curves

        return curves(self, names)
