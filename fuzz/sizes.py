"""Random sizes that favour the edges, where code for tails and thresholds lives."""

import math
from random import Random

_EDGES = (4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 784, 1024, 1536, 2048, 4096, 8192)


class Sizes(Random):
    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def size(self, most: int, least: int = 1) -> int:
        """Beside or on an edge half the time, and otherwise even on a logarithmic scale."""
        edges = [edge for edge in _EDGES if least <= edge <= most]
        if edges and self.chance(0.5):
            size = max(self.choice(edges), self.choice(edges)) + self.choice((-1, 0, 0, 1))
        else:
            size = int(math.exp(self.uniform(math.log(least), math.log(most + 1))))
        return min(max(size, least), most)

    def divisor(self, number: int) -> int:
        return self.choice([each for each in range(1, number + 1) if number % each == 0])

    def per_axis(self, axes: int, *choices: int) -> int | list[int]:
        return self.choice(choices) if self.chance(0.7) else [self.choice(choices) for _ in range(axes)]
