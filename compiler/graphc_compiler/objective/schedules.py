"""Learning-rate schedules. They run in NumPy beside the compiled step, so changing one compiles nothing."""

import numpy as np
from numpy.typing import NDArray

from graphc_compiler.definition import Definition, Registry, option

type Floats = NDArray[np.float64]

_WARMUP = "Steps over which the rate first rises from zero."


class Schedule(Definition):
    def factors(self, steps: Floats, total: int) -> Floats:
        """What the optimizer's rate is multiplied by at each of `steps`, counted from 0, in a run of `total`."""
        return np.ones_like(steps)


schedule = Registry[Schedule]("schedule")


class Decay(Schedule):
    """Rises from zero over a warm-up, then falls along a curve to `end`."""

    steps: int | None = option(
        "The step at which the decay ends. By default, the end of the run.", default=None, minimum=1
    )
    warmup: int = option(_WARMUP, default=0, minimum=0)
    end: float = option("The final rate, as a share of the optimizer's.", default=0.0, minimum=0)

    def remaining(self, progress: Floats) -> Floats:
        """Falls from 1 to 0 as `progress` goes from 0 to 1."""
        raise NotImplementedError

    def factors(self, steps: Floats, total: int) -> Floats:
        progress = np.clip((steps - self.warmup) / max((self.steps or total) - self.warmup, 1), 0, 1)
        return _warmed_up(steps, self.warmup, self.end + (1 - self.end) * self.remaining(progress))


def _warmed_up(steps: Floats, warmup: int, factors: Floats | float) -> Floats:
    return np.where(steps < warmup, steps / max(warmup, 1), factors)


@schedule("constant")
class ConstantRate(Schedule):
    """The optimizer's own rate, after any warm-up."""

    warmup: int = option(_WARMUP, default=0, minimum=0)

    def factors(self, steps: Floats, total: int) -> Floats:
        return _warmed_up(steps, self.warmup, 1.0)


@schedule("linear")
class LinearDecay(Decay):
    """Falls in a straight line."""

    def remaining(self, progress: Floats) -> Floats:
        return 1 - progress


@schedule("cosine")
class CosineDecay(Decay):
    """Falls along half a cosine wave (Loshchilov and Hutter, 2017)."""

    def remaining(self, progress: Floats) -> Floats:
        return np.asarray((1 + np.cos(np.pi * progress)) / 2)


@schedule("polynomial")
class PolynomialDecay(Decay):
    """Falls as a power of the share of steps that is left."""

    power: float = option("The exponent.", default=2.0, exclusiveMinimum=0)

    def remaining(self, progress: Floats) -> Floats:
        return (1 - progress) ** self.power


@schedule("exponential")
class ExponentialDecay(Schedule):
    """Is multiplied by `factor` every so many steps."""

    factor: float = option("What the rate is multiplied by.", default=0.95, exclusiveMinimum=0, maximum=1)
    every: int = option("The steps that one such fall takes.", default=1000, minimum=1)
    staircase: bool = option("Whether to fall in jumps, and not smoothly.", default=False)
    warmup: int = option(_WARMUP, default=0, minimum=0)

    def factors(self, steps: Floats, total: int) -> Floats:
        falls = np.maximum(steps - self.warmup, 0) / self.every
        return _warmed_up(steps, self.warmup, self.factor ** (np.floor(falls) if self.staircase else falls))


@schedule("reduce_on_plateau")
class ReduceOnPlateau(Schedule):
    """Falls whenever a score has stopped improving. The trainer follows the score, between epochs."""

    factor: float = option("What the rate is multiplied by.", default=0.1, exclusiveMinimum=0, exclusiveMaximum=1)
    patience: int = option("Epochs with no gain to put up with.", default=10, minimum=0)
    monitor: str | None = option("The score to follow: by default val_loss, or else loss.", default=None)
    min_delta: float = option("The least change that counts as a gain.", default=0.0, minimum=0)
    end: float = option("The lowest rate, as a share of the optimizer's.", default=0.0, minimum=0, maximum=1)
