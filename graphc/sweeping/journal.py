"""Writes each trial's outcome to disk as soon as it is known, so that an interrupted sweep can go on from there."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from graphc.sweeping.trial import Outcome, Trial
from graphc.terminal import as_json
from graphc_runtime.errors import GraphcError
from graphc_runtime.execution.store import Store
from graphc_runtime.storage import model_file
from graphc_runtime.trainer.epoch_log import EpochLog


class Journal:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._path = folder, folder / "trials.jsonl"
        self._outcomes: dict[str, Outcome] = {}
        with self._path.open("a+b") as file:
            file.seek(0)
            lines = file.readlines()
            if lines and not lines[-1].endswith(b"\n"):
                file.write(b"\n")
        for line in lines:
            with suppress(ValueError, LookupError, TypeError):  # cut short by a kill, so that trial runs again
                saved = json.loads(line)
                scores = {name: float("nan" if x is None else x) for name, x in saved["scores"].items()}
                self._outcomes[saved["key"]] = Outcome(scores, saved["epochs"], saved["seconds"], saved["error"])

    def find(self, trial: Trial) -> Outcome | None:
        """None if the trial has yet to run, or if the model that it gave can no longer be read."""
        outcome = self._outcomes.get(trial.key)
        if outcome and trial.fold is None and not outcome.error:
            try:
                self.model(trial.key)
            except GraphcError:
                return None
        return outcome

    def add(self, trial: Trial, outcome: Outcome) -> Outcome:
        """Returns the outcome without its model, which goes to a file that `model` reads."""
        if outcome.model:
            weights, history = outcome.model
            description, recorded = history.pack()
            header = {"weights": list(weights), "history": description}
            model_file.write(self._model_path(trial.key), "trial", header, {**weights, **recorded})
        with self._path.open("a", encoding="utf-8") as file:
            file.write(as_json({**trial.to_json(), **outcome.to_json(), "key": trial.key}) + "\n")
        self._outcomes[trial.key] = replace(outcome, model=None)
        return self._outcomes[trial.key]

    def model(self, key: str) -> tuple[Store, EpochLog]:
        with model_file.read(self._model_path(key), "trial") as (saved, arrays):
            return Store.of({name: arrays[name] for name in saved["weights"]}), EpochLog.unpack(
                saved["history"], arrays
            )

    def _model_path(self, key: str) -> Path:
        return self._folder / f"{key}.weights"
