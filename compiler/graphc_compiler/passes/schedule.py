"""Puts loop nests into stages, and says where threads must wait for one another."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby

from graphc_compiler.passes.kernels import Repeat, dependencies, levels
from graphc_compiler.passes.nests import Nest

type Task = Nest | Repeat[Nest]


@dataclass(frozen=True)
class Stage:
    """Tasks that a thread can run one after another without waiting."""

    tasks: list[Task]
    chunked: bool
    """Whether they all run on one chunk of rows before any runs on the next."""
    barrier: bool
    """Whether it needs what other threads did in earlier stages."""


def runs_alone(task: Task) -> bool:
    """Whether thread 0 does all of it."""
    return not task.chunked and not (isinstance(task, Nest) and task.shared)


def schedule(tasks: list[Task], parallel: bool) -> list[Stage]:
    """Most tasks run as early as they can. An even level has a wave for each barrier in it."""
    earlier = dependencies(tasks)
    places: dict[Task, tuple[int, int]] = {}
    for task, level in levels(earlier).items():
        waves = (
            places[other][1] + (not (runs_alone(task) and runs_alone(other)))
            for other in earlier[task]
            if places[other][0] == level and parallel and not task.chunked
        )
        places[task] = level, max(waves, default=0)
    _delay_expansions(places, earlier)

    stages = []
    unsynchronised: set[Task] = set()
    for (level, _), group in groupby(sorted(tasks, key=places.__getitem__), places.__getitem__):
        members = list(group)
        barrier = parallel and any(
            other in unsynchronised and not (runs_alone(task) and runs_alone(other))
            for task in members
            for other in earlier[task]
        )
        unsynchronised = {*members} if barrier else {*unsynchronised, *members}
        stages.append(Stage(members, level % 2 == 1, barrier))
    return stages


def _delay_expansions(places: dict[Task, tuple[int, int]], earlier: Mapping[Task, list[Task]]) -> None:
    """A chunked task that writes more than it reads waits until it is needed, so that less is kept meanwhile."""
    needed: dict[Task, int] = {}
    for task in reversed(places):
        reads, writes = (sum(b.size for b in set(buffers) if b.batched) for buffers in (task.reads, task.writes))
        if task.chunked and task in needed and writes > reads:
            places[task] = needed[task] - 1 + needed[task] % 2, 0
        for other in earlier[task]:
            needed[other] = min(needed.get(other, places[task][0]), places[task][0])
