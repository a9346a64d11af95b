"""Type aliases that the compiler, the runtime and the public package share."""

from collections.abc import Mapping
from typing import Any, Literal

from numpy.typing import NDArray

type Shape = tuple[int, ...]
type Array = NDArray[Any]
type Arrays = Mapping[str, Array]
type Task = Literal["classification", "regression"]
