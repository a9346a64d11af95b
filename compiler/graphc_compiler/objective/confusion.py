"""A confusion matrix. It is kept sparse, since the square of the number of classes may be vast."""

import numpy as np

from graphc_runtime.typing import Array

MOST_SHOWN = 30
"""The most classes that are shown as a matrix. With more, this many of the commonest mistakes are listed."""


class Confusion:
    def __init__(self, actual_and_predicted: Array, classes: int) -> None:
        """From each element's actual class, predicted class and weight, along the last axis."""
        counted = actual_and_predicted[actual_and_predicted[..., 2] > 0]
        actual, predicted = counted[:, :2].astype(np.int64).T
        cells, which = np.unique(actual * classes + predicted, return_inverse=True)
        counts = np.bincount(which, counted[:, 2])
        self._counts: Array = counts if (counts % 1).any() else counts.astype(np.int64)
        self._actual, self._predicted = np.divmod(cells, classes)
        self.classes = classes

    @property
    def fits_a_matrix(self) -> bool:
        return self.classes <= MOST_SHOWN

    def matrix(self) -> Array:
        """By actual class, then predicted."""
        matrix = np.zeros((self.classes, self.classes), self._counts.dtype)
        matrix[self._actual, self._predicted] = self._counts
        return matrix

    def commonest_mistakes(self) -> list[list[int]]:
        """`[actual class, predicted class, count]` for each, the commonest first."""
        (wrong,) = np.nonzero(self._actual != self._predicted)
        shown = wrong[np.argsort(-self._counts[wrong], kind="stable")[:MOST_SHOWN]]
        return [[each[cell].item() for each in (self._actual, self._predicted, self._counts)] for cell in shown]
