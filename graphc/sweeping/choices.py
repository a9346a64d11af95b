"""The settings to try: every point of a grid, each with what Optuna draws from the spec's `search` section."""

import itertools
import json
from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import Any

from graphc.extras import needs_extra
from graphc_compiler.diagnostics import Diagnostic, SourceFile, Span, SpecError
from graphc_compiler.spec import Spec
from graphc_compiler.spec.document.located import locate
from graphc_compiler.spec.document.yaml_text import read_yaml
from graphc_runtime.errors import GraphcError

type Choice = dict[str, Any]
"""Values by key, as `--set` takes keys."""
type Waves = Generator[list[Choice], Sequence[float | None]]
"""Gives choices that can run side by side, and is sent their costs: None for one that failed."""

_RANDOM_TRIALS = 10
_SMALLEST_WAVE = 4


def parse_grid(options: Sequence[str]) -> dict[str, list[Any]]:
    """The grid of the options `--over KEY=A,B,...`, whose values are read as the items of a YAML list."""
    grid: dict[str, list[Any]] = {}
    for option in options:
        key, _, values = option.partition("=")
        problems: list[Diagnostic] = []
        found = read_yaml(SourceFile("--over", f"{key}=[{values}]"), problems, len(key) + 1)
        if problems:
            raise SpecError(*problems)
        grid.setdefault(key.strip(), []).extend(found.plain())
    return grid


def waves(spec: Spec, over: Mapping[str, Iterable[Any]], trials: int | None, seed: int) -> Waves:
    if not isinstance(over, Mapping):
        raise GraphcError('`over` takes a list of values for each key, as in `{"train.epochs": [10, 20]}`')
    axes = {key: _distinct(key, values) for key, values in over.items()}
    grid = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    if trials is None:
        yield grid
        return
    if not spec.search:
        example = "`search: {train.optimizer.learning_rate: {low: 1e-4, high: 0.1, log: true}}`"
        raise spec.error(("search",), "a search needs ranges, and the spec has none", f"add some, as in {example}")
    if both := axes.keys() & spec.search.keys():
        raise GraphcError(f"`{min(both)}` is both in the grid and in the spec's `search` section; keep one")
    yield from _search(spec.search, grid, trials, seed)


def _distinct(key: str, values: Iterable[Any]) -> list[Any]:
    is_list = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
    plain = locate(list(values), Span(SourceFile("over"))).plain() if is_list else []
    if not plain:
        raise GraphcError(f"the grid needs a list of values for `{key}`")
    return list({json.dumps(value): value for value in plain}.values())


def _search(ranges: Mapping[str, Any], grid: list[Choice], trials: int, seed: int) -> Waves:
    """A wave's size depends only on how many trials came before it, so any number of workers gives the same search.

    A search that is started again therefore proposes the same choices, whose outcomes the journal already holds.
    """
    with needs_extra("search", "a search over ranges"):
        import optuna

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, constant_liar=True, seed=seed)
        study, done = optuna.create_study(sampler=sampler), 0
        while done < trials:
            size = min(max(done // 4, _SMALLEST_WAVE) if done else _RANDOM_TRIALS, trials - done)
            asked = [study.ask() for _ in range(size)]
            drawn = [{key: _draw(trial, key, limits) for key, limits in ranges.items()} for trial in asked]
            costs = iter((yield [point | values for values in drawn for point in grid]))
            for trial in asked:
                found = [cost for cost in itertools.islice(costs, len(grid)) if cost is not None]
                # A failed trial would teach the sampler nothing, and it would keep going back there.
                study.tell(trial, min(found, default=float("inf")))
            done += size
    finally:
        optuna.logging.set_verbosity(verbosity)


def _draw(trial: Any, key: str, limits: Any) -> Any:
    if isinstance(limits, list):
        return limits[trial.suggest_categorical(key, range(len(limits)))]
    if all(isinstance(value, int) for value in limits.values()):
        return trial.suggest_int(key, **limits)
    # The leaderboard then shows the very value that was tried.
    return min(max(float(f"{trial.suggest_float(key, **limits):.6g}"), limits["low"]), limits["high"])
