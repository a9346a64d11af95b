"""graphc, through the calls that users make."""

import tempfile
from functools import partial
from pathlib import Path

import graphc
from benchmarks.job import Job, Runner


def load(job: Job) -> graphc.Model:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "spec.yaml").write_text(job.spec)
        return graphc.load(Path(folder, "spec.yaml"))


def prepare(job: Job, **train: str) -> Runner:
    model = load(job)
    fit = partial(model.fit, job.x, job.y, progress=False, **train)
    return Runner(lambda epochs: fit(epochs=epochs)["loss"][-1], model.predict)
