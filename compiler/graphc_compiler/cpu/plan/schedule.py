"""Puts loop nests into stages, and says where threads must wait for one another."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from graphc_compiler.cpu.tile.loop_nest import LoopNest
from graphc_compiler.kernels.kernel import Item, dependencies, levels


@dataclass(frozen=True)
class Stage:
    """Items that a thread can run one after another without waiting."""

    items: list[Item[LoopNest]]
    chunked: bool
    """Whether they all run on one chunk of rows before any runs on the next."""
    barrier: bool
    """Whether threads must first wait for one another, because it needs what others did in earlier stages."""


class _Time(NamedTuple):
    level: int
    """Odd for a loop over the chunks, and even for the work between two."""
    wave: int
    """Within an even level, how many barriers come before."""


def is_serial(item: Item[LoopNest]) -> bool:
    """Whether thread 0 does all of it."""
    return not item.chunked and not (isinstance(item, LoopNest) and item.parallel)


def schedule(items: list[Item[LoopNest]], parallel: bool) -> list[Stage]:
    """Most items run as early as they can, which leaves the fewest barriers."""
    earlier = dependencies(items)

    def crosses_threads(item: Item[LoopNest], other: Item[LoopNest]) -> bool:
        return parallel and not (is_serial(item) and is_serial(other))

    times: dict[Item[LoopNest], _Time] = {}
    for item, level in levels(earlier).items():
        before = [] if item.chunked else [other for other in earlier[item] if times[other].level == level]
        times[item] = _Time(
            level, max((times[other].wave + crosses_threads(item, other) for other in before), default=0)
        )
    _delay_expansions(times, earlier)

    stages = []
    since_barrier: set[Item[LoopNest]] = set()
    for time, group in groupby(sorted(items, key=times.__getitem__), times.__getitem__):
        members = list(group)
        barrier = any(
            other in since_barrier and crosses_threads(item, other) for item in members for other in earlier[item]
        )
        since_barrier = {*members} if barrier else {*since_barrier, *members}
        stages.append(Stage(members, time.level % 2 == 1, barrier))
    return stages


def _delay_expansions(
    times: dict[Item[LoopNest], _Time], earlier: Mapping[Item[LoopNest], list[Item[LoopNest]]]
) -> None:
    """A chunked item that writes more than it reads waits until it is needed, so that less is kept meanwhile."""
    needed_at: dict[Item[LoopNest], int] = {}
    for item in reversed(times):
        reads, writes = (sum(b.size for b in set(buffers) if b.batched) for buffers in (item.reads, item.writes))
        if item.chunked and item in needed_at and writes > reads:
            times[item] = _Time(needed_at[item] - 1 + needed_at[item] % 2, 0)  # the last odd level that is in time
        for other in earlier[item]:
            needed_at[other] = min(needed_at.get(other, times[item].level), times[item].level)
