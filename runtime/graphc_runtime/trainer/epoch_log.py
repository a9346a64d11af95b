"""The scores of each epoch of training, and any weights that were recorded with them."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.typing import Arrays


class EpochLog(dict[str, list[Any]]):
    """A value per epoch, by name: `loss` and the metrics, and `val_loss` and so on where there is validation.

    A recorded parameter, such as `dense_0.kernel`, has its initial value and then an array per epoch.
    """

    best_epoch: int | None = None
    """The epoch, counted from 1, whose weights early stopping kept. It is 0 if none beat the starting weights."""

    @property
    def epochs(self) -> int:
        return len(self.get("loss", ()))

    @property
    def metrics(self) -> dict[str, list[float]]:
        """Everything but the recorded parameters."""
        return {name: values for name, values in self.items() if not isinstance(values[0], np.ndarray)}

    def add(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            self.setdefault(name, []).append(value)

    def assign(self, other: EpochLog) -> Self:
        """Takes the entries of another log, and shares their lists."""
        self.update(other)
        self.best_epoch = other.best_epoch
        return self

    def pack(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """As the JSON and the arrays that a model file or a checkpoint holds."""
        metrics = self.metrics
        recorded = [name for name in self if name not in metrics]
        description = {"metrics": metrics, "recorded": recorded, "best_epoch": self.best_epoch}
        return description, {f"{name}/history": np.stack(self[name]) for name in recorded}

    @classmethod
    def unpack(cls, description: Mapping[str, Any], arrays: Arrays) -> EpochLog:
        history = cls({name: list(map(float, values)) for name, values in description["metrics"].items()})
        if any(not values or len(values) != history.epochs for values in history.values()):
            raise ValueError("the history's metrics differ in length")
        history.update({name: list(arrays[f"{name}/history"]) for name in description["recorded"]})
        if (best := description["best_epoch"]) is not None:
            history.best_epoch = int(best)
            if not 0 <= history.best_epoch <= history.epochs:
                raise ValueError("the best epoch is not in the history")
        return history
