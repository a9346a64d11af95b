"""Shapley values: each player's mean gain on joining a coalition of others. It knows nothing of models."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from graphc_runtime.typing import Array

MOST_EXACT = 8
"""Up to this many players, every coalition is tried."""
_COALITIONS, _FEWEST_PAIRS = 320, 4


@dataclass(frozen=True)
class Plan:
    """The coalitions to value. They depend only on the number of players."""

    coalitions: Array
    """True for each one's members. The first is empty, and the last has everyone."""
    before: Array
    after: Array
    """For each player, the coalitions that it joins, and those that this gives."""
    weights: Array

    def shares(self, values: Array) -> Array:
        """From each row's value of each coalition. They add up to the last value less the first."""
        return np.asarray(((values[:, self.after] - values[:, self.before]) * self.weights).sum(-1))


@lru_cache(maxsize=4)
def plan_for(players: int) -> Plan:
    return _exact(players) if players <= MOST_EXACT else _sampled(players)


def _exact(players: int) -> Plan:
    numbers, bits = np.arange(2**players), 1 << np.arange(players)
    before = np.array([numbers[numbers & bit == 0] for bit in bits])
    weights = [1 / (players * math.comb(players - 1, int(others).bit_count())) for others in before[0]]
    return Plan(numbers[:, None] & bits != 0, before, before | bits[:, None], np.array(weights))


def _sampled(players: int) -> Plan:
    """Players join in random orders, each also reversed, which is exact while at most two players interact."""
    generator, pairs = np.random.default_rng(0), max(_FEWEST_PAIRS, _COALITIONS // (2 * players))
    turns = np.array([generator.permutation(players) for _ in range(pairs)])
    turns = np.concatenate([turns, players - 1 - turns])
    partial = (turns[:, None] < np.arange(1, players)[:, None]).reshape(-1, players)
    coalitions = np.concatenate([np.zeros((1, players), bool), partial, np.ones((1, players), bool)])
    # For each order, the numbers of its coalitions by size. All orders share the first and the last.
    by_size = np.pad(np.arange(1, len(partial) + 1).reshape(len(turns), -1), [(0, 0), (1, 1)])
    by_size[:, -1] = len(coalitions) - 1
    before, after = (np.take_along_axis(by_size, turns + joined, 1).T for joined in (0, 1))
    return Plan(coalitions, before, after, np.full(len(turns), 1 / len(turns)))
