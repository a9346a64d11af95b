"""A small sweep that tests share, and the means to interrupt one."""

import time

from support.models import CLASSIFIER, write_blobs, write_spec

RATE = "train.optimizer.learning_rate"


def write_project(folder, **sections):
    write_blobs(folder / "blobs.csv")
    data = {"train": "blobs.csv", "target": "kind", "test": 20, **sections.pop("data", {})}
    return write_spec(folder, CLASSIFIER, data=data, **sections)


def outcomes(trials):
    """All that does not depend on the clock."""
    return [{key: value for key, value in trial.items() if key != "seconds"} for trial in trials]


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def finished(folder):
    journal = folder / "trials.jsonl"
    return len(journal.read_bytes().splitlines()) if journal.exists() else 0
