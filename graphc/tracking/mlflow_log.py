"""A run in MLflow: on a server, or in a local folder's database."""

import json
import logging
import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from graphc.extras import needs_extra
from graphc.tracking.tracker import Ending, Epoch

# Before the import, which would start MLflow's reports of usage to its makers.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
# By default, a server that is down holds training up for minutes.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")

with needs_extra("mlflow", "`train.log.mlflow`"):
    import alembic  # noqa: F401  # MLflow would say only that it does not know `sqlite`
    from mlflow import MlflowClient, MlflowException
    from mlflow.entities import Metric, Param, Run, RunTag

_LONGEST_VALUE = 6000
_opening = threading.Lock()
"""A sweep's threads would race to make the database and the experiment."""


class MLflowLog:
    """It uses a client of its own, so that a caller's active run and tracking URI are left alone."""

    def __init__(self, place: str, experiment: str, name: str, settings: Mapping[str, Any]) -> None:
        is_uri = "://" in place or place == "databricks"
        self._folder = None if is_uri else Path(place).expanduser().absolute()
        self._uri = f"sqlite:///{self._folder / 'mlflow.db'}" if self._folder else place
        self._experiment, self._name, self._settings = experiment, name, dict(_flattened(settings))

    def open(self, earlier: str | None) -> str:
        with _opening:
            if self._folder:
                self._folder.mkdir(parents=True, exist_ok=True)
                logging.getLogger("mlflow.store.db.utils").setLevel(logging.WARNING)
            self._client = MlflowClient(self._uri, self._uri)
            experiment = self._experiment_id()
        run = self._find(earlier, experiment) or self._client.create_run(experiment, run_name=self._name)
        self._id = str(run.info.run_id)
        self._client.update_run(self._id, "RUNNING")
        # A parameter can never change, so what a resumed run changes becomes a tag.
        known, settings = run.data.params, self._settings.items()
        self._client.log_batch(
            self._id,
            params=[Param(key, value) for key, value in settings if key not in known],
            tags=[RunTag(f"resumed.{key}", value) for key, value in settings if known.get(key, value) != value],
        )
        return self._id

    def last_epoch(self) -> int:
        return max((metric.step for metric in self._client.get_metric_history(self._id, "loss")), default=0)

    def write(self, epochs: Sequence[Epoch]) -> None:
        metrics = [
            Metric(_key(name), value, int(epoch.time * 1000), epoch.number)
            for epoch in epochs
            for name, value in epoch.scores.items()
        ]
        self._client.log_batch(self._id, metrics)

    def close(self, ending: Ending) -> None:
        self._client.set_terminated(self._id, ending)

    def _experiment_id(self) -> str:
        if found := self._client.get_experiment_by_name(self._experiment):
            return str(found.experiment_id)
        artifacts = self._folder and (self._folder / "artifacts").as_uri()
        return str(self._client.create_experiment(self._experiment, artifacts))

    def _find(self, run_id: str | None, experiment: str) -> Run | None:
        try:
            run = self._client.get_run(run_id) if run_id else None
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return None
        return run if run and (run.info.experiment_id, run.info.lifecycle_stage) == (experiment, "active") else None


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """By keys such as `train.optimizer.adam.learning_rate`, so that MLflow can compare runs by each."""
    for key, value in settings.items():
        if isinstance(value, Mapping) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield _key(f"{prefix}{key}"), text[:_LONGEST_VALUE]


def _key(name: str) -> str:
    """With only the characters that MLflow allows."""
    return re.sub(r"[^\w. -]", "_", name)[:240]
