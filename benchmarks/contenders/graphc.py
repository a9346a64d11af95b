"""graphc, through the calls that users make."""

import tempfile
from pathlib import Path

import graphc
from benchmarks.job import Job, Runner


def load(job: Job) -> graphc.Model:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "spec.yaml").write_text(job.spec)
        return graphc.load(Path(folder, "spec.yaml"))


def prepare(job: Job) -> Runner:
    model = load(job)
    return Runner(lambda epochs: model.fit(job.x, job.y, epochs=epochs, progress=False)["loss"][-1], model.predict)
