"""A model's weights as users see them: by node, then by name."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from graphc_runtime.errors import GraphcError


def by_node[T](weights: Mapping[str, T]) -> dict[str, dict[str, T]]:
    """Groups values whose keys are like `dense_0.kernel` by node, and then by name."""
    nodes: dict[str, dict[str, T]] = {}
    for key, value in weights.items():
        node, _, name = key.rpartition(".")
        nodes.setdefault(node, {})[name] = value
    return nodes


class UnknownName(GraphcError, KeyError):
    __str__ = GraphcError.__str__  # KeyError would put the message in quotes


class _Named[T](Mapping[str, T]):
    def __init__(self, owner: str, items: Mapping[str, T]) -> None:
        self._owner, self._items = owner, items

    def __getitem__(self, name: str) -> T:
        if name not in self._items:
            raise UnknownName(f"{self._owner} has no weights under {name!r}; it has {', '.join(self._items) or 'none'}")
        return self._items[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._items)


class NodeParams(_Named[NDArray[np.float32]]):
    """The arrays that the compiled code itself reads. Assignment copies into them."""

    def __setitem__(self, name: str, value: ArrayLike) -> None:
        self[name][...] = self.checked(name, value)

    def checked(self, name: str, value: ArrayLike) -> NDArray[np.float32]:
        place, shape = f"`{name}` of {self._owner}", self[name].shape
        try:
            with np.errstate(over="ignore"):
                array = np.asarray(value).astype(np.float32, casting="same_kind")
        except TypeError, ValueError:
            raise GraphcError(f"{place} takes an array of real numbers of shape {shape}") from None
        if array.shape != shape:
            advice = "; kernels are laid out [in, out], so transpose it" if array.shape[::-1] == shape else ""
            raise GraphcError(f"{place} has shape {shape}, but the new value has {array.shape}{advice}")
        if not np.isfinite(array).all():
            raise GraphcError(f"the new value for {place} holds NaN or infinity, or is too large for float32")
        return array


class Params(_Named[NodeParams]):
    """Parameters and running statistics, as in `params["dense_0"]["kernel"]`."""

    def __init__(self, weights: Mapping[str, NDArray[np.float32]]) -> None:
        nodes = {node: NodeParams(f"`{node}`", arrays) for node, arrays in by_node(weights).items()}
        super().__init__("the model", nodes)

    def __setitem__(self, node: str, values: Mapping[str, ArrayLike]) -> None:
        self.update({node: values})

    def update(self, values: Mapping[str, Mapping[str, ArrayLike]]) -> None:
        """Assigns all of `values` or, if any does not fit, none."""
        pairs = [
            (self[node][name], self[node].checked(name, value))
            for node, arrays in values.items()
            for name, value in arrays.items()
        ]
        for array, value in pairs:
            array[...] = value
