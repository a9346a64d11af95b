"""The trials that have finished, each on disk as soon as it has, under a fingerprint of all that decided it."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from graphc.core.state import store_of
from graphc.sweeping.trial import Outcome
from graphc.terminal import as_json
from graphc_runtime.errors import GraphcError
from graphc_runtime.execution.store import Store
from graphc_runtime.storage import model_file
from graphc_runtime.trainer.history import History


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

    def find(self, key: str, *, with_model: bool) -> Outcome | None:
        """The outcome alone: `model` reads the weights."""
        outcome = self._outcomes.get(key)
        if outcome and with_model and not outcome.error:
            try:
                self.model(key)
            except GraphcError:
                return None
        return outcome

    def add(self, key: str, about: dict[str, Any], outcome: Outcome) -> None:
        """`about` is for people who read the file."""
        if outcome.model:
            weights, history = outcome.model
            description, recorded = history.pack()
            header = {"weights": list(weights), "history": description}
            model_file.write(self._model_path(key), "trial", header, {**weights, **recorded})
        self._outcomes[key] = replace(outcome, model=None)
        with self._path.open("a", encoding="utf-8") as file:
            file.write(as_json({**about, **facts_of(outcome), "key": key}) + "\n")

    def model(self, key: str) -> tuple[Store, History]:
        with model_file.read(self._model_path(key), "trial") as (saved, arrays):
            return store_of({name: arrays[name] for name in saved["weights"]}), History.unpack(saved["history"], arrays)

    def _model_path(self, key: str) -> Path:
        return self._folder / f"{key}.weights"


def facts_of(outcome: Outcome) -> dict[str, Any]:
    return {"scores": outcome.scores, "epochs": outcome.epochs, "seconds": outcome.seconds, "error": outcome.error}
