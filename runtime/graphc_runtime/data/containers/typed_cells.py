"""How a value that has a type, such as a date or a float32, becomes a cell. Every typed source goes by these rules."""

import datetime as dt
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphc_runtime.data.containers.cells import format_number
from graphc_runtime.typing import Array

LARGEST_EXACT = 2**53
"""Beyond this, float64 cannot hold every whole number."""

_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])
"""Those that float64 holds exactly."""


def spelled(value: Any, decimal: str = ".") -> str:
    """As CSV would have it: dates in ISO 8601, a duration in seconds, and nothing for a missing value."""
    match value:
        case str() | int():
            return str(value)
        case None:
            return ""
        case float():
            return format_number(value, decimal) if value == value else ""
        case _ if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
            return ""
        case dt.datetime():
            return dt.datetime.isoformat(value).removesuffix("T00:00:00")
        case dt.date() | dt.time():
            return value.isoformat()
        case dt.timedelta() | np.timedelta64():
            return spelled(float(np.array(value, "m8[us]") / np.timedelta64(1, "s")), decimal)
        case np.datetime64():
            return spelled(value.astype("M8[us]").item())
        case bytes():
            return value.decode(errors="backslashreplace")
        case Number() if not isinstance(value, complex | np.complexfloating):  # NumPy's numbers, and decimals
            whole, _, fraction = str(value).partition(".")
            return whole if whole.lstrip("-").isdigit() and not fraction.strip("0") else spelled(_float(value), decimal)
        case _ if hasattr(value, "start_time"):  # a pandas period
            return spelled(value.start_time)
    return str(value)


def _float(value: Any) -> float:
    return float(str(value) if isinstance(value, np.floating) else value)


def spelled_times(times: Array) -> list[str]:
    """As `spelled`, for a whole vector of datetime64."""
    times = times.astype("M8[us]")
    text, is_left = np.full(len(times), "", object), ~np.isnat(times)
    for unit in ("D", "s", "us"):
        rounded = times.astype(f"M8[{unit}]")
        fits = is_left & (rounded == times)
        text[fits], is_left = np.datetime_as_string(rounded[fits]), is_left & ~fits
    return list(text.tolist())


def widened(numbers: Array) -> NDArray[np.float64]:
    """Floats as float64. A float32 becomes the shortest decimal that stands for it: 0.1, and not 0.10000000149."""
    if numbers.itemsize >= 8:
        return numbers.astype(np.float64, copy=False)
    wide = numbers.astype(np.float64)
    is_usual = (np.abs(wide) > 1e-12) & (np.abs(wide) < 1e7) & (numbers.itemsize == 4)
    left = np.flatnonzero(is_usual)
    exponents = np.floor(np.log10(np.abs(wide[left]))).astype(int)
    for digits in range(6, 10):  # rounding to ever more digits is many times faster than printing
        scale = _POWERS_OF_TEN[np.maximum(digits - 1 - exponents, 0)]
        rounded = np.rint(wide[left] * scale) / scale
        fits = rounded.astype(np.float32) == numbers[left]
        wide[left[fits]], left, exponents = rounded[fits], left[~fits], exponents[~fits]
    others = ~is_usual & np.isfinite(wide) & (wide != 0)
    wide[others] = numbers[others].astype(str).astype(np.float64)
    return wide
