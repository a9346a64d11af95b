"""How often each class was taken for each other. Only pairs that occur are kept, since classes squared may be vast."""

import numpy as np

from graphc_compiler.ir.tensor import Array

MOST_SHOWN = 30
"""Classes in a matrix. With more, this many of the commonest mistakes take its place."""


class Confusion:
    def __init__(self, actual_and_predicted: Array, classes: int) -> None:
        actual, predicted = actual_and_predicted.reshape(-1, 2).astype(np.int64).T
        cells, self._counts = np.unique((actual * classes + predicted)[actual >= 0], return_counts=True)
        self._actual, self._predicted = np.divmod(cells, classes)
        self.classes = classes

    @property
    def fits_a_matrix(self) -> bool:
        return self.classes <= MOST_SHOWN

    def matrix(self) -> Array:
        """By actual class, then predicted."""
        matrix = np.zeros((self.classes, self.classes), np.int64)
        matrix[self._actual, self._predicted] = self._counts
        return matrix

    def commonest_mistakes(self) -> list[list[int]]:
        """Each an actual class, a predicted one and a count."""
        mistakes = np.stack([self._actual, self._predicted, self._counts], 1)[self._actual != self._predicted]
        return list(mistakes[np.argsort(-mistakes[:, 2], kind="stable")[:MOST_SHOWN]].tolist())
