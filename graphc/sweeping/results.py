"""The results of a sweep: how each choice of settings scored, and the ranking of the choices."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from graphc.model import Model
from graphc.programs.ensemble import mean_and_spread
from graphc.sweeping.choices import Choice
from graphc.sweeping.trial import Outcome
from graphc_runtime.trainer.loop import Scores
from graphc_runtime.wording import text_table

MOST_SHOWN = 20


@dataclass(frozen=True)
class Standing:
    """How one choice of settings did over its seeds and folds."""

    settings: Choice
    mean: Scores = field(default_factory=dict)
    spread: Scores = field(default_factory=dict)
    """The standard deviation between trials; NaN for a single one."""
    trials: int = 0
    failed: int = 0
    error: str | None = None
    """The first failure. Settings that failed even once rank below all that never did."""

    @staticmethod
    def of(settings: Choice, outcomes: Sequence[Outcome]) -> Standing:
        errors = [outcome.error for outcome in outcomes if outcome.error]
        scored = [outcome.scores for outcome in outcomes if not outcome.error]
        mean, spread = mean_and_spread(scored)
        return Standing(settings, mean, spread, len(outcomes), len(errors), next(iter(errors), None))


@dataclass(frozen=True)
class Ranking:
    score_name: str
    maximize: bool

    def cost(self, standing: Standing) -> float | None:
        """The mean score, signed so that lower is better. None after a failure, or if the score is undefined."""
        value = standing.mean.get(self.score_name, math.nan)
        return None if standing.error or math.isnan(value) else -value if self.maximize else value

    def order(self, standing: Standing) -> tuple[float, ...]:
        """A sort key. Scores are rounded to 9 digits, so that rounding noise is a tie, which the loss then breaks."""
        cost = self.cost(standing)
        return (
            bool(standing.error),
            math.inf if cost is None else float(f"{cost:.9g}"),
            standing.mean.get("loss", math.inf),
        )


@dataclass(frozen=True, repr=False)
class Sweep:
    """The result of a sweep."""

    best: Model
    """The winning settings, trained as `fit` would train them. With several seeds, an ensemble."""
    leaderboard: list[Standing]
    """The best first."""
    trials: list[dict[str, Any]]
    """Each trial's `settings`, `seed`, `fold`, `scores`, `epochs`, `seconds` and `error`."""
    by: str
    """The name of the score that ranked them."""
    scored_on: str
    """The rows that gave that score, in words, such as "5 folds"."""
    test: Scores | None
    """The best model's scores on the test rows. No other model sees the test rows."""

    def to_json(self) -> dict[str, Any]:
        return {
            "by": self.by,
            "scored_on": self.scored_on,
            "best": self.leaderboard[0].settings,
            "test": self.test,
            "leaderboard": [asdict(standing) for standing in self.leaderboard],
            "trials": self.trials,
        }

    def table(self, most: int = MOST_SHOWN) -> str:
        first, hidden = self.leaderboard[0], len(self.leaderboard) - most
        names = list(dict.fromkeys([self.by, *first.mean]))
        rows: list[list[object]] = [["rank", *first.settings, *names, "trials", ""]]
        for rank, standing in enumerate(self.leaderboard[:most], 1):
            values = [x if isinstance(x, str) else json.dumps(x) for x in standing.settings.values()]
            scores = [_with_spread(standing, name) for name in names]
            rows.append([rank, *values, *scores, standing.trials, f"{standing.failed} failed" * bool(standing.failed)])
        heading = f"ranked by {self.by} on {self.scored_on}" + " (mean ± standard deviation)" * (first.trials > 1)
        return f"{heading}\n{text_table(rows)}" + f"\nand {hidden:,} more" * (hidden > 0)

    def __repr__(self) -> str:
        return self.table()


def _with_spread(standing: Standing, name: str) -> str:
    if name not in standing.mean:
        return "-"
    mean, spread = standing.mean[name], standing.spread[name]
    return _rounded(mean, 5) + f" ± {_rounded(spread, 2)}" * (not math.isnan(spread))


def _rounded(value: float, digits: int) -> str:
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:#.{digits}g}"
