"""ONNX Runtime, on an export of the PyTorch network. It only predicts."""

import io
import os
import warnings

import onnxruntime
import torch

from benchmarks.contenders.torch import Network
from benchmarks.job import Job, Runner


def prepare(job: Job) -> Runner:
    file, example = io.BytesIO(), (torch.from_numpy(job.x[:1]),)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(Network(job).eval(), example, file, input_names=["x"], dynamic_axes={"x": [0]}, dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.process_cpu_count()
    run = onnxruntime.InferenceSession(file.getvalue(), options).run
    return Runner(None, lambda x: run(None, {"x": x})[0])
