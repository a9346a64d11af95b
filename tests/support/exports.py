"""Runs an exported model as a program that knows only ONNX would."""

import json
import unicodedata

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from unicode_segmentation_rs import split_word_bounds


class Exported:
    def __init__(self, model, folder):
        path = folder / "model.onnx"
        model.export(path)
        onnx.checker.check_model(path, full_check=True)
        self.operators = [node.op_type for node in onnx.load(path).graph.node]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(path, options)
        self.metadata = {k: json.loads(v) for k, v in self.session.get_modelmeta().custom_metadata_map.items()}

    def __call__(self, inputs):
        return dict(zip(self.metadata["outputs"], self.session.run(None, inputs), strict=True))

    def encode(self, frame):
        """A table's inputs, from the metadata alone."""
        inputs = {}
        for declared in self.session.get_inputs():
            described = self.metadata["inputs"][declared.name]
            rows = np.hstack([_encode(column, frame[column["name"]]) for column in described["columns"]])
            if window := described.get("window"):
                rows = np.stack([rows[end - window : end] for end in range(window, len(rows))])
            dtype = {"tensor(float)": np.float32, "tensor(int32)": np.int32}[declared.type]
            inputs[declared.name] = rows.reshape(-1, *declared.shape[1:]).astype(dtype)
        return inputs


def _encode(column, cells):
    kind, values = column["kind"], column.get("values")
    if kind == "number":
        return cells.to_numpy(float)[:, None]

    if kind == "date":
        return ((pd.to_datetime(cells) - pd.Timestamp(column["origin"])) / pd.Timedelta(days=1)).to_numpy()[:, None]

    def index(value):
        return column["first"] + values.index(value) if value in values else column["unknown"]

    def words(cell):
        return [word for word in split_word_bounds(unicodedata.normalize("NFKC", cell).casefold()) if word.strip()]

    encode = {
        "one_hot": lambda cell: [cell == value for value in values],
        "index": lambda cell: [index(cell)],
        "word_flags": lambda cell: [value in words(cell) for value in values],
        "word_indices": lambda cell: [*map(index, words(cell)), *[0] * column["length"]][: column["length"]],
    }[kind]
    return np.array([encode(cell) for cell in cells.fillna("").astype(str)])


def assert_close(found, expected):
    """To 1e-4, of the largest value where that is above one."""
    expected = expected if isinstance(expected, dict) else dict.fromkeys(found, expected)
    for (name, actual), wanted in zip(found.items(), expected.values(), strict=True):
        assert actual.shape == wanted.shape
        np.testing.assert_allclose(actual, wanted, rtol=0, atol=1e-4 * abs(wanted).max(initial=1), err_msg=name)
