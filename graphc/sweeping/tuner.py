"""A sweep from start to end: propose, train, rank, and train the winner."""

import os
import tempfile
import warnings
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, closing
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

from graphc.config import as_overrides, merge_sections
from graphc.fitting.calibration import calibrated
from graphc.fitting.planning import plan_training
from graphc.fitting.training import warn_of_lints
from graphc.model import FilePath, Model, load
from graphc.sweeping.candidates import Candidate, SweepData
from graphc.sweeping.choices import Choice, Waves, waves
from graphc.sweeping.dispatch import Dispatcher
from graphc.sweeping.journal import Journal
from graphc.sweeping.results import Ranking, Standing, Sweep
from graphc.sweeping.trial import Outcome, Trial, planner
from graphc.terminal import as_json, say
from graphc.workers import open_workers
from graphc_compiler.spec import Spec, check_train
from graphc_runtime.errors import GraphcError, GraphcWarning
from graphc_runtime.execution.store import Store
from graphc_runtime.system.files import replace_contents
from graphc_runtime.trainer.epoch_log import EpochLog
from graphc_runtime.wording import counted, listed

DEFAULT_FOLDS = 5
MOST_WARNINGS = 5
_SPLIT_KEYS = ("test", "validation", "split", "seed", "group", "time", "weight")


def sweep(
    model: Model | FilePath,
    x: Any = None,
    y: Any = None,
    *,
    over: Mapping[str, Iterable[Any]] | None = None,
    seeds: int = 1,
    folds: int | None = None,
    trials: int | None = None,
    search: Mapping[str, Any] | None = None,
    by: str | None = None,
    sample_weight: Any = None,
    validation: Any = None,
    workers: int | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
    folder: FilePath | None = None,
    progress: bool = True,
    **train: Any,
) -> Sweep:
    """Trains a model's spec many times, each from fresh weights, and ranks the results. `model` is left as it is.

    `over` is a grid, with a list of values for each key as `--set` takes keys. `trials` draws that many settings from
    the ranges in `search`, by default the spec's. Each choice of settings is trained with `seeds` seeds on each of
    `folds` folds, and ranked by its mean of the score `by`. The data and `train` are given as to `fit`.

    Trials run on `workers` processes of this machine, on a Dask `scheduler`, or on any `executor`. With `folder`, the
    results are saved there, and trials that it already holds are not run again.
    """
    for name, value in {"seeds": seeds, "folds": folds, "trials": trials, "workers": workers}.items():
        least = 2 if name == "folds" else 1
        if value is not None and not (isinstance(value, Integral) and value >= least):
            raise GraphcError(f"`{name}` must be a whole number of at least {least}, not {value!r}")
    if search and not trials:
        raise GraphcError("`search` needs `trials`, the number of settings to draw from it")
    spec = (model if isinstance(model, Model) else load(model)).spec
    spec = spec.replace(search=search) if search else spec
    if train.get("init_from"):  # as in `fit`, it is relative to the caller and not to the spec
        train["init_from"] = os.path.relpath(train["init_from"], spec.folder)
    if train:
        spec = spec.replace(train=merge_sections(spec.train, check_train(train)))
    with ExitStack() as stack:
        place = Path(folder or stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback(planner.clear)
        proposals = stack.enter_context(closing(waves(spec, over or {}, trials, spec.train.get("seed", 0))))
        tuner = Tuner(spec, SweepData(x=x, y=y, sample_weight=sample_weight, validation=validation), seeds, folds, by)
        first = next(proposals)
        tuner.choose_scoring(first, selects=len(first) > 1 or bool(trials))
        pool = stack.enter_context(open_workers(workers, scheduler, executor, uses_xla=tuner.uses_xla))
        dispatcher = Dispatcher(pool, Journal(place), progress=progress)
        if progress:
            warn_of_lints(spec)
            say(f"scoring each choice of settings on {tuner.scored_on}, with {counted(pool.count, 'worker')}")
        tuner.run(first, proposals, dispatcher)
        result = tuner.train_best(dispatcher)
        if folder:
            replace_contents(place / "results.json", as_json(result.to_json(), indent=2).encode())
    if progress:
        earlier = f", and took {dispatcher.reused:,} from an earlier sweep" * bool(dispatcher.reused)
        say(f"trained {counted(dispatcher.trained, 'model')}{earlier}")
    return result


class Tuner:
    """Scores choices of settings, keeps their standings, and trains the best one on all the rows."""

    def __init__(self, spec: Spec, data: SweepData, seeds: int, folds: int | None, by: str | None) -> None:
        self.spec, self.data, self.seeds, self.folds, self.by = spec, data, seeds, folds, by
        self.standings: dict[str, Standing] = {}
        self.trials: list[dict[str, Any]] = []
        self._candidates: dict[str, Candidate | GraphcError] = {}
        self._split: dict[str, Any] | None = None

    def choose_scoring(self, choices: Sequence[Choice], *, selects: bool) -> None:
        """Decides the rows and the score to rank by, from the first choices. Fails if none of them can be trained."""
        checked = list(map(self._candidate, choices))
        candidates = [each for each in checked if isinstance(each, Candidate)]
        if not candidates:
            raise next(error for error in checked if isinstance(error, GraphcError))
        if selects and not self.folds and not candidates[0].has_validation:
            self.folds = DEFAULT_FOLDS
        held = "the validation rows" if candidates[0].has_validation else "the training rows"
        self.uses_xla = any(each.state.config.device != "cpu" for each in candidates)
        self.scored_on = f"{self.folds} folds" if self.folds else held

        maximize = candidates[0].higher_is_better
        shared = [name for name in maximize if all(name in each.higher_is_better for each in candidates)]
        # A metric is in the data's own units, whereas a loss changes its scale with the settings.
        by = self.by or next((name for name in shared if not name.endswith("loss")), "loss")
        if by not in shared:
            advice = "help: `train.metrics` adds more"
            raise GraphcError(f"cannot rank by `{by}`: the scores are {listed(shared)}\n{advice}")
        self.ranking = Ranking(by, maximize[by])

    def run(self, choices: list[Choice], proposals: Waves, dispatcher: Dispatcher) -> None:
        """Scores the first choices, and then each wave that their scores lead to."""
        while True:
            self._score({repr(each): each for each in choices if repr(each) not in self.standings}, dispatcher)
            try:
                choices = proposals.send([self.ranking.cost(self.standings[repr(choice)]) for choice in choices])
            except StopIteration:
                return

    def train_best(self, dispatcher: Dispatcher) -> Sweep:
        """Trains the best choice on all the rows or, if that fails, the next best."""
        for standing in self._leaderboard():
            candidate, choice = self._candidate(standing.settings), standing.settings
            if standing.error or isinstance(candidate, GraphcError):
                break
            trials = candidate.trials(self.seeds, None)
            if error := Standing.of(choice, list(dispatcher.outcomes(trials).values())).error:
                self.standings[repr(choice)] = replace(standing, failed=1, error=f"on all the rows, {error}")
            else:
                return self._result(candidate, [dispatcher.journal.model(trial.key) for trial in trials])
        raise GraphcError(f"no settings trained without a failure; {_failure(self._leaderboard()[0])}")

    def _result(self, best: Candidate, models: Sequence[tuple[Store, EpochLog]]) -> Sweep:
        data, (weights, history) = self.data.with_test_rows(best.state), models[0]
        planned = plan_training(best.state, best.state.config, data).state
        members = tuple(each for each, _ in models) if len(models) > 1 else ()
        if count := len(planned.members):  # each trial is an ensemble already
            shapes = planned.members[0].shapes
            trained = ((each, number) for each, _ in models for number in range(count))
            members = tuple(Store.of({name: each[f"{number}/{name}"] for name in shapes}) for each, number in trained)
        state = replace(planned, weights=None if members else weights, members=members, history=history, optimizer=None)
        state = calibrated(state, data.dataset, has_temperature=True)
        leaderboard, rows = self._leaderboard(), data.dataset.test
        for standing in [standing for standing in leaderboard if standing.error][:MOST_WARNINGS]:
            warnings.warn(_failure(standing), GraphcWarning, stacklevel=4)
        test = {**state.programs.evaluate(rows), "rows": len(rows)} if rows else None
        return Sweep(Model(state), leaderboard, self.trials, self.ranking.score_name, self.scored_on, test)

    def _leaderboard(self) -> list[Standing]:
        return sorted(self.standings.values(), key=self.ranking.order)

    def _score(self, choices: Mapping[str, Choice], dispatcher: Dispatcher) -> None:
        trials: dict[str, list[Trial]] = {}
        for name, choice in choices.items():
            try:
                if isinstance(candidate := self._candidate(choice), GraphcError):
                    raise candidate
                trials[name] = candidate.trials(self.seeds, self.folds)
            except GraphcError as error:
                failure = Outcome(error=str(error))
                self.standings[name] = Standing.of(choice, [failure])
                self.trials.append({"settings": choice, "seed": None, "fold": None, **failure.to_json()})
        outcomes = dispatcher.outcomes([trial for own in trials.values() for trial in own])
        for name, own in trials.items():
            self.standings[name] = Standing.of(choices[name], [outcomes[trial.key] for trial in own])
            self.trials += [trial.to_json() | outcomes[trial.key].to_json() for trial in own]

    def _candidate(self, choice: Choice) -> Candidate | GraphcError:
        """The choice as a Candidate, or the reason that it cannot be trained."""
        if (name := repr(choice)) not in self._candidates:
            try:
                candidate = self._candidates[name] = Candidate(self.spec, choice, self.data)
            except GraphcError as error:
                self._candidates[name] = error
            else:
                self._require_same_split(candidate.state.spec)
        return self._candidates[name]

    def _require_same_split(self, spec: Spec) -> None:
        self._split = self._split or {key: spec.data.get(key) for key in _SPLIT_KEYS}
        if changed := [key for key in _SPLIT_KEYS if spec.data.get(key) != self._split[key]]:
            raise GraphcError(
                f"a sweep cannot vary `data.{changed[0]}`: its models would be judged on different rows, "
                "and one's test rows could help to choose another\nhelp: `--folds` scores each on several splits"
            )


def _failure(standing: Standing) -> str:
    settings = f" with {', '.join(as_overrides(standing.settings))}" * bool(standing.settings)
    return f"{standing.failed:,} of {counted(standing.trials, 'trial')}{settings} failed:\n{standing.error}"
