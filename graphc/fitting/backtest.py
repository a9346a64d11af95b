"""Scores a forecaster's recipe by rolling origin, on a copy that never sees the latest rows of each series."""

import copy
from dataclasses import replace

from graphc.config import TrainConfig
from graphc.fitting.planning import plan_training
from graphc.fitting.training_data import TrainingData
from graphc.state import ModelState
from graphc_runtime.data.series.intervals import errors_of
from graphc_runtime.data.series.scores import naive_scores
from graphc_runtime.trainer.loop import Scores


def backtested(state: ModelState, data: TrainingData) -> ModelState:
    """The trained model, with the copy's scores and the errors that give its intervals. Other models are unchanged."""
    parts, fitted = data.dataset.backtest, state.preprocessing
    if not (parts and fitted and fitted.forecaster):
        return state
    config = TrainConfig.of(state.spec, {key: value for key, value in state.config.section.items() if key != "log"})
    earlier = replace(data, dataset=replace(data.dataset, train=parts["train"]))
    trained = plan_training(ModelState(state.spec, config), config, earlier).train(progress=False)
    programs = trained.programs.on(config.device)
    (outputs,) = programs.predict(parts["test"], decoded=False).values()
    baselines, rows = parts["test"].own_baselines(), {"rows": len(parts["test"])}
    scores = {"backtest": programs.evaluate(parts["test"]) | rows, "seasonal naive": naive_scores(baselines) | rows}
    forecaster = copy.replace(fitted.forecaster, errors=errors_of(baselines, outputs))
    provenance = {**state.provenance, "backtest": scores}
    return replace(state, preprocessing=replace(fitted, forecaster=forecaster), provenance=provenance)


def backtest_scores(state: ModelState) -> dict[str, Scores]:
    """Those of the last fit's backtest, if it had one, and of the seasonal naive forecast of the same steps."""
    return dict(state.provenance.get("backtest", {}))
