"""The suites that time training steps and predictions."""

import hashlib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from benchmarks import timing
from benchmarks.cases import Case, drawn, read, trainer
from benchmarks.job import Task, Unsupported
from benchmarks.plan import Plan, chosen
from benchmarks.results import Row

UNITS = {"train": "µs/step", "predict_one": "µs/call", "predict_all": "µs/row"}
_TRAINERS = ("graphc", "jax-scan", "jax-scan/1", "jax", "torch", "torch/1", "torch-planar")
_PREDICTORS = ("graphc", "onnxruntime", "onnxruntime/1", "jax", "jax/1", "torch", "keras", "sklearn")
LINEUPS: dict[str, Mapping[Task, Sequence[str]]] = {
    "random": {"train": _TRAINERS},
    "layers": {"train": _TRAINERS},
    "trainer": {"train": _TRAINERS[:3]},
    "networks": {
        "train": (*_TRAINERS, "torch-compile", "keras", "sklearn"),
        "predict_one": _PREDICTORS,
        "predict_all": _PREDICTORS,
    },
}


def cases(suite: str, plan: Plan) -> list[Case]:
    every = drawn.draw(plan.seed) if suite == "random" else trainer.variants() if suite == "trainer" else read(suite)
    return [case for case in every if chosen(case.name, plan.only)]


def measure(suite: str, plan: Plan) -> Iterator[Row]:
    for task, lineup in LINEUPS[suite].items():
        table = task if suite == "networks" else f"random-{plan.seed}" if suite == "random" and plan.seed else suite
        contenders = list(filter(plan.runs, lineup))
        for case in cases(suite, plan) if chosen(task, plan.tasks) else ():
            fingerprint = hashlib.sha256(f"{case.spec()}{case.rows}{case.dataset}".encode()).hexdigest()[:8]
            yield Row(table, case.name, UNITS[task], _race(case, task, contenders, plan), case.about, fingerprint)


def _race(case: Case, task: Task, contenders: list[str], plan: Plan) -> dict[str, float]:
    """Each contender's best round. They take turns, so that a slow spell of the machine falls on all alike."""
    job, best = case.job(), dict[str, float]()
    for name in contenders * plan.rounds:
        with _attempt(name, case, plan):
            figure = timing.in_process_of(name, timing.microseconds, job, task, plan.sample)
            best[name] = min(figure, best.get(name, math.inf))
    return best


def check(suite: str, plan: Plan) -> None:
    """Trains on one batch from the same weights. Equal losses show equal layers, gradients and updates."""
    contenders = [name for name in ("graphc", "jax-scan", "torch") if name in LINEUPS[suite]["train"]]
    for case in cases(suite, plan):
        job, losses = replace(case, rows=case.train["batch_size"]).job(), {}
        for name in filter(plan.runs, contenders):
            with _attempt(name, case, plan):
                losses[name] = timing.in_process_of(name, timing.losses, job, 4)
        tolerance = 0.2 if any(node.kind.endswith("dropout") for node in job.nodes) else 1e-3  # each has its own noise
        if not all(np.allclose(*pair, tolerance, 1e-5) for pair in itertools.pairwise(losses.values())):
            plan.fail(f"{case.name}: the losses differ: {losses}")
        elif len(losses) > 1:
            print(f"{case.name}: {', '.join(losses)} agree", flush=True)


@contextmanager
def _attempt(contender: str, case: Case, plan: Plan) -> Iterator[None]:
    """One failure does not end a long run."""
    try:
        yield
    except Unsupported:
        pass
    except Exception as error:
        plan.fail(f"{contender} failed on {case.name}: {error!r}")
