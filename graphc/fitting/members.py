"""Trains an ensemble: one run, whose weights are those of all its members."""

from collections.abc import Callable

import numpy as np

from graphc.fitting.calibration import HeldOut, tempered
from graphc.fitting.training import Training
from graphc.programs.ensemble import Ensemble
from graphc_compiler.ir import Function
from graphc_compiler.objective import Objective
from graphc_runtime.data import DataSplit
from graphc_runtime.trainer.batch_norm import RunningStatistics
from graphc_runtime.trainer.loop import Scores, TrainingRun
from graphc_runtime.trainer.members import Members
from graphc_runtime.wording import counted


class EnsembleTraining(Training):
    """Without validation rows, it is validated on each member's own fold."""

    @property
    def objective(self) -> Objective:
        return self._ensemble.members[0].objective(self.dataset.train, training=True)

    @property
    def step_function(self) -> Function:
        return self._ensemble.members[0].training_step(self.objective).function

    @property
    def _ensemble(self) -> Ensemble:
        assert isinstance(self._programs, Ensemble)
        return self._programs

    def _statistics(self) -> RunningStatistics | None:
        prefixes = [f"{number}/" for number in range(len(self.state.members))]
        return self._ensemble.members[0].running_statistics(self.run.weights, prefixes)

    def _evaluator(self, split: DataSplit) -> Callable[[], Scores | None]:
        if split is not self.validation:
            return super()._evaluator(split)

        def evaluate() -> Scores | None:
            """Until the run ends, a calibrated model is scored as it would be if it ended now."""
            if (held_out := HeldOut.of(self._ensemble, self.dataset)) is None:
                return None
            if self.state.config.section.get("calibrate") and not self._is_calibrated:
                held_out = tempered(held_out, self._ensemble)[0]
            return self._ensemble.score_outputs(held_out.split, held_out.mean)

        return evaluate

    def _preamble(self) -> list[str]:
        folds = self.dataset.member_folds
        each = f", each validated on its own {counted(len(folds[0]), 'row')}" if folds else ""
        return [*super()._preamble(), f"members:    {len(self.state.members):,}{each}"]

    def _explain(self, run: TrainingRun, rate: float) -> str:
        together = run.program
        assert isinstance(together, Members)
        before = run.weights.flat.copy(), run.optimizer.moments.flat.copy()
        together.train(run.data, run.batches, run.optimizer.step, np.full(1, rate, np.float32))
        broken = (each for each in together.members if not np.isfinite(each.weights.flat).all())
        member = next(broken, together.last_to_fail)
        run.weights.flat[:], run.optimizer.moments.flat[:] = before
        return super()._explain(together.alone(run, member), rate)
