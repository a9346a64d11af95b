"""The history that users get: the runtime's, which can also draw itself."""

from typing import TYPE_CHECKING

from graphc_runtime.trainer import history

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class History(history.History):
    """A value per epoch, by name: `loss`, the metrics, their `val_` twins and any recorded parameters."""

    @classmethod
    def of(cls, kept: history.History) -> History:
        copy = cls(kept)
        copy.best_epoch = kept.best_epoch
        return copy

    def plot(self, *names: str) -> Figure:
        """A chart of each named score, or of all, with its validation curve beside it."""
        from graphc.visual.plots import curves

        return curves(self, names)
