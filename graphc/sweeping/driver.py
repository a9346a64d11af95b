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

from graphc.core.settings import assignments, layered
from graphc.fitting.fitting import warn_of_slips
from graphc.model import FilePath, Model, load
from graphc.sweeping.candidates import Choice, Waves, waves
from graphc.sweeping.dispatch import Dispatcher
from graphc.sweeping.journal import Journal, facts_of
from graphc.sweeping.planning import Job, Plan, Stockroom
from graphc.sweeping.results import Ranking, Standing, Sweep
from graphc.sweeping.trial import Outcome, bench
from graphc.terminal import as_json, say
from graphc.workers import hired
from graphc_compiler.spec import Spec, check_train
from graphc_runtime.errors import GraphcError, GraphcWarning
from graphc_runtime.system.files import replacing
from graphc_runtime.wording import counted, listed

DEFAULT_FOLDS = 5
MOST_WARNINGS = 5
_SPLIT_KEYS = ("test", "validation", "split", "seed")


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
    `folds` folds, and ranked by its mean of the score `by`. `x`, `y`, `validation` and `train` are as for `fit`.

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
        spec = spec.replace(train=layered(spec.train, check_train(train)))
    with ExitStack() as stack:
        place = Path(folder or stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback(bench.clear)
        proposals = stack.enter_context(closing(waves(spec, over or {}, trials, spec.train.get("seed", 0))))
        contest = Contest(spec, Stockroom(x=x, y=y, validation=validation), seeds, folds, by)
        first = next(proposals)
        contest.open(first, selects=len(first) > 1 or bool(trials))
        pool = stack.enter_context(hired(workers, scheduler, executor))
        dispatcher = Dispatcher(pool, Journal(place), progress=progress)
        if progress:
            warn_of_slips(spec)
            say(f"scoring each choice of settings on {contest.scored_on}, with {counted(pool.count, 'worker')}")
        contest.run(first, proposals, dispatcher)
        result = contest.result(dispatcher)
        if folder:
            with replacing(place / "results.json") as file:
                file.write(as_json(result.to_json(), indent=2).encode())
    if progress:
        earlier = f", and took {dispatcher.reused:,} from an earlier sweep" * bool(dispatcher.reused)
        say(f"trained {counted(dispatcher.trained, 'model')}{earlier}")
    return result


class Contest:
    """Choices of settings, and how each has done."""

    def __init__(self, spec: Spec, stock: Stockroom, seeds: int, folds: int | None, by: str | None) -> None:
        self.spec, self.stock, self.seeds, self.folds, self.by = spec, stock, seeds, folds, by
        self.standings: dict[str, Standing] = {}
        self.trials: list[dict[str, Any]] = []
        self._plans: dict[str, Plan | GraphcError] = {}
        self._split: dict[str, Any] | None = None

    def open(self, choices: Sequence[Choice], *, selects: bool) -> None:
        """Settles how to score and rank. A mistake that spoils all these choices ends the sweep before it starts."""
        planned = list(map(self._plan, choices))
        plans = [plan for plan in planned if isinstance(plan, Plan)]
        if not plans:
            raise next(error for error in planned if isinstance(error, GraphcError))
        if selects and not self.folds and not plans[0].has_validation:
            self.folds = DEFAULT_FOLDS
        held = "the validation rows" if plans[0].has_validation else "the training rows"
        self.scored_on = f"{self.folds} folds" if self.folds else held

        rising = plans[0].higher_is_better
        shared = [name for name in rising if all(name in plan.higher_is_better for plan in plans)]
        # A metric is in the data's own units, whereas a loss changes its scale with the settings.
        by = self.by or next((name for name in shared if not name.endswith("loss")), "loss")
        if by not in shared:
            advice = "help: `train.metrics` adds more"
            raise GraphcError(f"cannot rank by `{by}`: the scores are {listed(shared)}\n{advice}")
        self.ranking = Ranking(by, rising[by])

    def run(self, choices: list[Choice], proposals: Waves, dispatcher: Dispatcher) -> None:
        while True:
            self._score({repr(each): each for each in choices if repr(each) not in self.standings}, dispatcher)
            try:
                choices = proposals.send([self.ranking.cost(self.standings[repr(choice)]) for choice in choices])
            except StopIteration:
                return

    def result(self, dispatcher: Dispatcher) -> Sweep:
        """The best settings that also train on all the rows win."""
        for standing in self._leaderboard():
            plan, choice = self._plan(standing.settings), standing.settings
            if standing.error or isinstance(plan, GraphcError):
                break
            jobs = plan.jobs(self.seeds, None)
            outcomes = dispatcher.outcomes([(choice, job) for job in jobs])
            if final := Standing.of(choice, list(outcomes.values())).error:
                self.standings[repr(choice)] = replace(standing, failed=1, error=f"on all the rows, {final}")
            else:
                return self._crown(plan, jobs, dispatcher.journal)
        raise GraphcError(f"no settings trained without a failure; {_failure(self._leaderboard()[0])}")

    def _crown(self, plan: Plan, jobs: Sequence[Job], journal: Journal) -> Sweep:
        training, (weights, history) = self.stock.training(plan.spec), journal.model(jobs[0].key)
        members = tuple(journal.model(job.key)[0] for job in jobs) if len(jobs) > 1 else ()
        state = replace(
            training.state, weights=None if members else weights, members=members, history=history, learner=None
        )
        leaderboard, rows = self._leaderboard(), training.dataset.test
        for standing in [standing for standing in leaderboard if standing.error][:MOST_WARNINGS]:
            warnings.warn(_failure(standing), GraphcWarning, stacklevel=4)
        test = {**state.programs.evaluate(rows, state.settings), "rows": len(rows)} if rows else None
        return Sweep(Model(state), leaderboard, self.trials, self.ranking.score, self.scored_on, test)

    def _leaderboard(self) -> list[Standing]:
        return sorted(self.standings.values(), key=self.ranking.order)

    def _score(self, choices: Mapping[str, Choice], dispatcher: Dispatcher) -> None:
        jobs: dict[str, list[Job]] = {}
        for name, choice in choices.items():
            try:
                if isinstance(plan := self._plan(choice), GraphcError):
                    raise plan
                jobs[name] = plan.jobs(self.seeds, self.folds)
            except GraphcError as error:
                self._record(choice, [(None, None, Outcome(error=str(error)))])
        outcomes = dispatcher.outcomes([(choices[name], job) for name, own in jobs.items() for job in own])
        for name, own in jobs.items():
            self._record(choices[name], [(job.seed, job.fold, outcomes[job.key]) for job in own])

    def _record(self, choice: Choice, trials: Sequence[tuple[int | None, int | None, Outcome]]) -> None:
        self.standings[repr(choice)] = Standing.of(choice, [outcome for *_, outcome in trials])
        self.trials += [
            {"settings": choice, "seed": seed, "fold": fold, **facts_of(each)} for seed, fold, each in trials
        ]

    def _plan(self, choice: Choice) -> Plan | GraphcError:
        if (name := repr(choice)) not in self._plans:
            try:
                plan = self._plans[name] = Plan(self.spec.overridden(assignments(choice)), self.stock)
            except GraphcError as error:
                self._plans[name] = error
            else:
                self._require_same_split(plan.spec)
        return self._plans[name]

    def _require_same_split(self, spec: Spec) -> None:
        self._split = self._split or {key: spec.data.get(key) for key in _SPLIT_KEYS}
        if changed := [key for key in _SPLIT_KEYS if spec.data.get(key) != self._split[key]]:
            raise GraphcError(
                f"a sweep cannot vary `data.{changed[0]}`: its models would be judged on different rows, "
                "and one's test rows could help to choose another\nhelp: `--folds` scores each on several splits"
            )


def _failure(standing: Standing) -> str:
    settings = f" with {', '.join(assignments(standing.settings))}" * bool(standing.settings)
    return f"{standing.failed:,} of {counted(standing.trials, 'trial')}{settings} failed:\n{standing.error}"
