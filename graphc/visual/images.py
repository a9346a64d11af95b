"""Rows as pictures, where they look like images."""

import io
import math

import numpy as np

from graphc.extras import needs_extra
from graphc_runtime.data import InputEncoding
from graphc_runtime.typing import Array

with needs_extra("plots", "`graphc report`"):
    from PIL import Image

_SHORTEST_SIDE, _LONGEST_SIDE = 8, 192


def as_images(encoding: InputEncoding, rows: Array) -> Array | None:
    """Rows of an input in the data's own units, as (row, height, width, channel). None unless they are images.

    Rows with no channel axis count as images if they were bytes, or are square and have no negative value.
    """
    if encoding.encoders or encoding.dtype != "float32":
        return None
    values = encoding.unscale(rows)
    shape, side = encoding.shape, math.isqrt(math.prod(encoding.shape))
    in_bytes = encoding.factor != 1
    if shape in ((side * side,), (side, side)) and (in_bytes or values.min() > -1e-3):
        shape = (side, side, 1)
    elif len(shape) == 2 and in_bytes:
        shape = (*shape, 1)
    if len(shape) != 3 or shape[2] not in (1, 3, 4) or min(shape[:2]) < _SHORTEST_SIDE:
        return None
    return np.reshape(values, (-1, *shape))


def png(image: Array, darkest: float, brightest: float) -> bytes:
    levels = np.clip((image - darkest) / ((brightest - darkest) or 1), 0, 1)
    pixels = np.round(255 * levels).astype(np.uint8)
    picture, file = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels), io.BytesIO()
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    picture.save(file, "png")
    return file.getvalue()
