"""Every loss and metric of weighted elements, against PyTorch and scikit-learn on the elements that count."""

import numpy as np
import pytest
import torch
from sklearn import metrics

from graphc.engine import Engine
from graphc_compiler.ir import Function, gradients, log
from graphc_compiler.layers.scope import Trace
from graphc_compiler.objective import Head, Loss, Objective, loss
from graphc_runtime.execution.store import Store
from support.objectives import data_like, head, of_inputs, run, scores

ROWS, STEPS = 23, 5
rng = np.random.default_rng(0)
REAL = rng.random((ROWS, STEPS)) < 0.6
REAL[3] = False
ROW_WEIGHTS = rng.random(ROWS) * (np.arange(ROWS) % 7 > 0)
KINDS = {"mask": (True, None), "rows": (False, ROW_WEIGHTS), "both": (True, ROW_WEIGHTS)}
KINDS["steps"] = False, rng.random((ROWS, STEPS)) * REAL


def case(kind, x, y, spelling, names=(), **settings):
    """The objective, its data with rubbish wherever nothing counts, and each step's weight."""
    padded, given = KINDS[kind]
    weights = np.ones((ROWS, STEPS)) * (REAL if padded else 1) * (1 if given is None else given.reshape(ROWS, -1))
    data = {"x": x.copy(), "y": y.copy(), "real": REAL * 1.0, "w": ROW_WEIGHTS if given is None else given}
    data["x"][weights == 0], data["y"][weights == 0] = np.nan, -100 if y.dtype.kind == "i" else np.nan
    trace = Trace(training=False, outputs={"out": data_like("x", x)})
    trace.output_masks = {"out": data_like("real", data["real"]) > 0} if padded else {}
    settings["element_weights"] = None if given is None else data_like("w", given)
    return Objective(trace, [head(y, spelling, names, **settings)]), data, weights.ravel()


def labelled(width):
    return rng.normal(size=(ROWS, STEPS, width)).round(1), rng.integers(0, max(width, 2), (ROWS, STEPS))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("spelling", [kind for kind, cls in loss.kinds.items() if cls in loss.built_in.values()])
def test_a_loss_is_the_weighted_mean_of_its_steps_as_rows(spelling, kind):
    x, y = labelled(1 if spelling == "margin_ranking" else 3)
    x = rng.random((ROWS, STEPS, 2 if spelling == "margin_ranking" else 3))
    y = rng.random(x.shape) if loss.build(spelling).task == "regression" else y
    x = np.concatenate([x, x + 0.5], -1) if spelling == "gaussian" else x
    objective, data, weights = case(kind, x, y, spelling)
    flat = {"x": x.reshape(-1, x.shape[-1]), "y": y.reshape(-1, *y.shape[2:])}
    each = run(of_inputs(*flat.values(), spelling).row_losses(), flat).outputs["loss"]
    expected = np.average(each, weights=weights)
    assert scores(objective, data, batch_size=4)["loss"] == pytest.approx(expected)
    assert run(objective.value_and_grad(), data).totals["loss"] / ROWS == pytest.approx(expected)
    sums, counts = (values.reshape(ROWS, STEPS).sum(1) for values in (each * weights, weights))
    np.testing.assert_allclose(run(objective.row_losses(), data).outputs["loss"], sums / counts.clip(1e-9))


@pytest.mark.parametrize("kind", KINDS)
def test_class_weights_and_gradients_match_pytorch(kind):
    x, y = labelled(3)
    objective, data, weights = case(kind, x, y, "categorical_cross_entropy", class_weights=[1, 4, 0.5])
    logits, labels, by_class = torch.tensor(x, requires_grad=True), torch.tensor(y.ravel()), np.array([1, 4, 0.5])
    each = torch.nn.functional.cross_entropy(logits.reshape(-1, 3), labels, torch.tensor(by_class), reduction="none")
    expected = (each * torch.tensor(weights)).sum() / (by_class[y.ravel()] * weights).sum()
    expected.backward()
    assert scores(objective, data, batch_size=4)["loss"] == pytest.approx(expected.item())
    (gradient,) = gradients(objective.value_and_grad().totals["loss"], [objective.trace.outputs["out"]])
    np.testing.assert_allclose(run(Function({"g": gradient}), data).outputs["g"] / ROWS, logits.grad, atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("width", [1, 4])
def test_classification_metrics_match_scikit_learn(width, kind):
    x, y = labelled(width)
    names = ["accuracy", "precision", "recall", "specificity", "f1", "auc"] + [{"top_k_accuracy": 1}] * (width > 1)
    spelling = "binary_cross_entropy" if width == 1 else "categorical_cross_entropy"
    objective, data, weights = case(kind, x + rng.normal(0, 1e-3, x.shape) * (width > 1), y, spelling, names)
    x, y, how = np.nan_to_num(data["x"]).reshape(-1, width), y.ravel(), {"sample_weight": weights}
    predicted, mean = ((x[:, 0] > 0) * 1, "binary") if width == 1 else (x.argmax(1), "macro")
    chances = x[:, 0] if width == 1 else np.exp(x) / np.exp(x).sum(1, keepdims=True)
    negatives = metrics.multilabel_confusion_matrix(y, predicted, **how)[width == 1 :, 0]
    expected = {
        "accuracy": metrics.accuracy_score(y, predicted, **how),
        "precision": metrics.precision_score(y, predicted, average=mean, **how),
        "recall": metrics.recall_score(y, predicted, average=mean, **how),
        "specificity": (negatives[:, 0] / negatives.sum(1)).mean(),
        "f1": metrics.f1_score(y, predicted, average=mean, **how),
        "auc": metrics.roc_auc_score(y, chances, multi_class="ovr", **how),
    }
    expected |= {"top_1_accuracy": expected["accuracy"]} if width > 1 else {}
    function = objective.evaluation(confusion=True)
    results = [run(function, data, batch_size=4)] + ([Engine(function, Store({})).run(data)] if kind == "both" else [])
    for result in results:
        found = objective.scorer(data)(result)
        assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-5)
        np.testing.assert_allclose(
            objective.confusion(result)["out"].matrix(), metrics.confusion_matrix(y, predicted, **how), 1e-5
        )


@pytest.mark.parametrize("kind", KINDS)
def test_regression_metrics_match_scikit_learn(kind):
    x, y = rng.normal(size=(2, ROWS, STEPS, 2)).astype(np.float32) + np.float32([0, 1000])
    objective, data, weights = case(kind, x, y, "huber", ["mae", "mse", "r2"])
    shape = (ROWS, -1) if kind == "rows" else (ROWS * STEPS, -1)  # with no weights of their own, steps are columns
    flat = y.reshape(shape).astype(float), x.reshape(shape).astype(float)
    peers = {"mae": metrics.mean_absolute_error, "mse": metrics.mean_squared_error, "r2": metrics.r2_score}
    found = scores(objective, data, batch_size=4)
    for name, peer in peers.items():
        assert found[name] == pytest.approx(peer(*flat, sample_weight=ROW_WEIGHTS if kind == "rows" else weights))


def test_a_users_loss_that_sums_its_steps_or_is_undefined_at_zero():
    class Summed(Loss):
        def forward(self, pair):
            return pair.squared_error.sum((1, 2))

    class LogRatio(Loss):
        def forward(self, pair):
            return log(pair.prediction / pair.target)

    x, y = rng.random((2, ROWS, STEPS, 2))
    objective, data, _ = case("mask", x, y, "huber")
    expected = {Summed: ((x - y)[REAL] ** 2).sum() / REAL.any(1).sum(), LogRatio: np.log(x / y)[REAL].mean()}
    for own, value in expected.items():
        total = Objective(objective.trace, [Head("out", data_like("y", y), "regression", own())]).value_and_grad()
        (gradient,) = gradients(total.totals["loss"], [objective.trace.outputs["out"]])
        result = run(Function({"gradient": gradient}, total.totals), data)
        assert result.totals["loss"] / ROWS == pytest.approx(value)
        assert np.isfinite(result.outputs["gradient"]).all()


def test_metrics_are_undefined_where_nothing_counts():
    objective, data, _ = case("mask", *labelled(3), "categorical_cross_entropy", ["accuracy", "auc"])
    np.testing.assert_equal(
        scores(objective, data | {"real": 0 * data["real"]}), {"loss": 0, "accuracy": np.nan, "auc": np.nan}
    )
