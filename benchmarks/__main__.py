"""Times graphc beside its peers, and merges the figures into a results file."""

import argparse
import itertools
import os
import sys
import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from benchmarks import estimators, reading, report, stability, startup, steps
from benchmarks.contenders import CONTENDERS
from benchmarks.plan import Plan
from benchmarks.results import Results, Row, summary

MEASURES = {
    **{suite: partial(steps.measure, suite) for suite in steps.LINEUPS},
    "startup": startup.measure,
    "stability": stability.measure,
    "estimators": estimators.measure,
}
SUITES = [*MEASURES, "reading", "tables"]
HANDICAPS = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE"}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; by default all but the last two")
    add("--only", nargs="+", default=[], metavar="NAME", help="just these cases")
    add("--contenders", nargs="+", default=[], choices=CONTENDERS, help="the others keep their stored figures")
    add("--tasks", nargs="+", default=[], choices=steps.UNITS)
    add("--rounds", type=int, default=1, metavar="N", help="keep the best of this many")
    add("--sample", type=float, default=0.04, metavar="SECONDS", help="the length of one timing")
    add("--seed", type=int, default=0, help="draws the networks of `random`")
    add("--results", type=Path, default=Path(__file__).with_name("results.json"), metavar="FILE")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--check", action="store_true", help="check that the peers compute what graphc does")
    instead("--specs", type=Path, metavar="FOLDER", help="write the cases as specs, for `graphc profile`")
    instead("--report", action="store_true", help="write the stored figures into docs/performance.md")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"no suite is named {unknown.pop()}; choose from {', '.join(SUITES)}")
    if (arguments.check or arguments.specs) and set(arguments.suites) - steps.LINEUPS.keys():
        parser.error(f"--check and --specs apply to {', '.join(steps.LINEUPS)}")
    return arguments


def record(rows: Iterable[Row], results: Results) -> None:
    for table, group in itertools.groupby(rows, lambda row: row.table):
        print(f"\n{table}")
        for row in group:
            print(results.merge(row), flush=True)
        if table not in ("startup", "stability") and (stored := results.table(table)):
            worst, mean = summary(stored)
            print(f"worst of {len(stored)}: {worst.ratio:.2f}x ({worst.name}); geometric mean: {mean:.2f}x")


def print_tables(plan: Plan) -> None:
    """Whole commands on a large CSV, which are printed and not stored. `--only` gives the numbers of rows."""
    from benchmarks import tables

    with tempfile.TemporaryDirectory() as scratch:
        tables.large(Path(scratch), list(plan.only))


def main() -> int:
    arguments = parse()
    if HANDICAPS & os.environ.keys():
        os.execve(sys.executable, sys.orig_argv, {k: v for k, v in os.environ.items() if k not in HANDICAPS})
    if arguments.report:
        report.write(Results(arguments.results), startup.ROOT / "docs" / "performance.md")
        return 0
    plan = Plan(
        arguments.only, arguments.contenders, arguments.tasks, arguments.rounds, arguments.sample, arguments.seed
    )
    for suite in arguments.suites or (steps.LINEUPS if arguments.check or arguments.specs else MEASURES):
        if arguments.check:
            steps.check(suite, plan)
        elif arguments.specs:
            (folder := arguments.specs / suite).mkdir(parents=True, exist_ok=True)
            for case in steps.cases(suite, plan):
                (folder / f"{case.name}.yaml").write_text(case.spec())
        elif suite == "reading":
            print(*reading.measure(plan), sep="\n")
        elif suite == "tables":
            print_tables(plan)
        else:
            record(MEASURES[suite](plan), Results(arguments.results))
    return int(plan.failed)


if __name__ == "__main__":
    sys.exit(main())
