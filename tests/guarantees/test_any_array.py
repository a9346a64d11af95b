"""Through the public interface, whose quickest path hands memory straight to a kernel."""

import numpy as np
import pytest

import graphc as gc
from support.models import line

X = np.arange(12, dtype="f").reshape(6, 2)


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


CONVERTED = {
    **{dtype: X.astype(dtype) for dtype in ("f2", "f8", "g", ">f4", ">i2", "u1", "i1", "i4", "u8", "O")},
    "bool": X > 4,
    "column order": np.asfortranarray(X),
    "strided": np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": X[::-1],
    "broadcast": np.broadcast_to(X[1], (6, 2)),
    "read-only and unaligned": unaligned(X),
    "one unaligned row": unaligned(X[1:2]),
    "masked, with nothing hidden": np.ma.masked_less(X, 0),
    "lists": X.tolist(),
    "no rows": X[:0],
}
REFUSED = {
    "needs \\(2,\\)": X.reshape(4, 3),
    "first axis": X[0],
    "rows are empty": X[:, :0],
    "complex64": X.astype("F"),
    "datetime64": X.astype("i8").astype("M8[s]"),
    "<U": X.astype(str),
    "(?i)nan": np.where(X == 5, np.nan, X),
    "inf": X * np.float64(1e39),
    "masked": np.ma.masked_equal(X, 5),
    "length|shape": [[1, 2], [3]],
    "a row for each example": np.array(1, "f"),
}


@pytest.fixture(scope="module")
def model():
    model = line()
    model.predict(X)  # opens the quick path
    return model


@pytest.mark.parametrize("form", CONVERTED)
def test_converted(model, form):
    x = CONVERTED[form]
    np.testing.assert_allclose(model.predict(x), np.array(x, "f") @ model.params["dense_0"]["kernel"], atol=1e-5)


@pytest.mark.parametrize("cause", REFUSED)
def test_refused(model, cause):
    with pytest.raises(gc.GraphcError, match=cause):
        model.predict(REFUSED[cause])
