import math

import numpy as np
import pytest

import graphc as gc
from graphc_compiler.definition import Registry, option
from graphc_compiler.ir import Function, maximum
from graphc_compiler.layers.scope import Trace
from graphc_compiler.objective import Head, Loss, Objective, default_loss, optimizer
from graphc_runtime.errors import GraphcError
from support.objectives import data_like, head, of_inputs, run, scores, two_layers
from support.specs import spec_of

rng = np.random.default_rng(0)


def test_a_flat_target_is_aligned_with_one_unit():
    x, y = np.array([[1.0], [2.0], [3.0]]), np.array([1.0, 2.0, 3.0])
    assert scores(of_inputs(x, y, "mean_squared_error"), {"x": x, "y": y}) == {"loss": 0}


@pytest.mark.parametrize(("output", "target"), [((3,), (1,)), ((1,), (3,)), ((2, 3), (3, 2)), ((3,), ())])
def test_a_target_is_never_broadcast(output, target):
    with pytest.raises(GraphcError, match="does not fit a target"):
        of_inputs(np.zeros((4, *output)), np.zeros((4, *target)), "mean_squared_error").evaluation()


@pytest.mark.parametrize("ending", [None, "softmax", "log_softmax"])
def test_cross_entropy_sees_exactly_one_softmax(ending):
    x, y = np.array([[10.0, 0, 0]]), np.array([0])
    objective = of_inputs(x, y, "categorical_cross_entropy", ending=ending)
    assert scores(objective, {"x": x, "y": y})["loss"] == pytest.approx(9.08e-5, rel=1e-3)
    probabilities = run(Function(objective.probabilities()), {"x": x}).outputs["out"]
    np.testing.assert_allclose(probabilities, np.exp(x) / np.exp(x).sum())


@pytest.mark.parametrize(
    ("spelling", "width", "ending", "message"),
    [
        ("categorical_cross_entropy", 3, "sigmoid", "goes with softmax"),
        ("binary_cross_entropy", 2, "softmax", "goes with sigmoid"),
        ("categorical_cross_entropy", 1, None, "a unit for each class"),
        ("margin_ranking", 3, None, "compares 2 scores"),
    ],
)
def test_a_loss_that_does_not_fit_the_output_is_refused(spelling, width, ending, message):
    with pytest.raises(GraphcError, match=message):
        of_inputs(np.zeros((4, width)), np.zeros(4, int), spelling, ending=ending)


def test_class_settings_are_refused_for_a_regression():
    x = np.zeros((4, 1))
    with pytest.raises(GraphcError, match="`f1` needs classes"):
        of_inputs(x, x, "huber", ["f1"]).evaluation()
    with pytest.raises(GraphcError, match="`class_weights` needs classes"):
        of_inputs(x, x, "huber", class_weights=[1, 2]).evaluation()


@pytest.mark.parametrize(
    ("spelling", "x", "y", "expected"),
    [
        ("categorical_cross_entropy", [[1e4, -1e4]], [1], 2e4),
        ("binary_cross_entropy", [[-1e4]], [1], 1e4),
        ("soft_margin", [[-1e4]], [1], 1e4),
        ("log_cosh", [[-1e4]], [0.0], 1e4 - math.log(2)),
        ("log_cosh", [[1e-4]], [0.0], 5e-9),
    ],
)
def test_extreme_outputs_in_float32(spelling, x, y, expected):
    data = {"x": np.array(x), "y": np.array(y)}
    assert scores(of_inputs(*data.values(), spelling), data, real=np.float32)["loss"] == pytest.approx(expected)


@pytest.mark.parametrize("spelling", ["mean_absolute_error", "huber", "hinge", "categorical_hinge", "kl_divergence"])
def test_a_nan_output_reaches_the_loss(spelling):
    data = {"x": np.array([[0.0, np.nan]]), "y": np.array([[1.0, 0.0]])}
    assert math.isnan(scores(of_inputs(*data.values(), spelling), data)["loss"])


@pytest.mark.parametrize("batch_size", [1, 4, 5])
def test_every_row_weighs_the_same(batch_size):
    x, y = np.array([[0.0], [0], [0], [0], [10]]), np.zeros(5)
    assert scores(of_inputs(x, y, "mean_absolute_error"), {"x": x, "y": y}, batch_size=batch_size)["loss"] == 2


def test_equal_scores_predict_the_first_class():
    x, y = np.zeros((4, 3)), np.array([0, 1, 2, 2])
    objective = of_inputs(x, y, "categorical_cross_entropy", ["accuracy", {"top_k_accuracy": 2}])
    found = scores(objective, {"x": x, "y": y})
    assert (found["accuracy"], found["top_2_accuracy"]) == (0.25, 0.5)


def test_auc_of_one_class_is_undefined():
    x, y = rng.normal(size=(5, 1)), np.ones(5, int)
    assert math.isnan(scores(of_inputs(x, y, "binary_cross_entropy", ["auc"]), {"x": x, "y": y})["auc"])


def test_r2_of_some_rows_survives_a_large_mean():
    y = (1e6 + rng.normal(size=(100_000, 1))).astype(np.float32)
    data, rows = {"x": y + np.float32(0.5), "y": y}, rng.permutation(100_000)[:70_000]
    objective = of_inputs(y, y, "mean_squared_error", ["r2"])
    result = run(objective.evaluation(), {name: array[rows] for name, array in data.items()}, real=np.float32)
    assert objective.scorer(data, rows)(result)["r2"] == pytest.approx(1 - 0.25 / y[rows].var(dtype=float))


def test_default_regression_metrics_add_nothing_to_a_step():
    x = np.zeros((4, 2))
    assert list(of_inputs(x, x, "mean_squared_error", ["rmse", "r2"]).evaluation().totals) == ["loss"]


def test_neither_the_rate_nor_the_targets_scale_enters_a_step():
    x = np.zeros((4, 2))

    def step(rate, scale):
        objective = Objective(two_layers(x, 2)[0], [head(x, "huber", ["rmse", "r2", "mae"], scale=scale)])
        return str(objective.training(optimizer.build({"adam": rate})).function)

    assert step(0.1, 1.0) == step(0.2, 3.0)


def test_several_outputs_have_weighted_losses_and_named_metrics():
    data = {"x": rng.normal(size=(9, 2)), "a": rng.normal(size=(9, 2)), "b": rng.integers(0, 2, 9)}
    trace = Trace(training=False, outputs=dict.fromkeys(["price", "sold"], data_like("x", data["x"])))
    price = head(data["a"], "mean_squared_error", ["rmse"], output="price", target="a", weight=0.3)
    sold = head(data["b"], "categorical_cross_entropy", ["accuracy"], output="sold", target="b")
    objective = Objective(trace, [price, sold])
    found = scores(objective, data, batch_size=4)
    assert list(found) == ["loss", "price_loss", "sold_loss", "price_rmse", "sold_accuracy"]
    assert objective.higher_is_better == {name: name == "sold_accuracy" for name in found}
    assert found["price_loss"] == pytest.approx(((data["x"] - data["a"]) ** 2).mean())
    assert found["loss"] == pytest.approx(0.3 * found["price_loss"] + found["sold_loss"])
    assert run(objective.row_losses(), data).outputs["loss"].mean() == pytest.approx(found["loss"])
    assert run(objective.value_and_grad(), data, batch_size=4).totals["loss"] / 9 == pytest.approx(found["loss"])


def test_a_penalty_counts_once_however_many_batches_there_are():
    data = {"x": rng.normal(size=(9, 3)), "y": rng.normal(size=(9, 2))}
    trace, weights = two_layers(data["x"], 2)
    heads, kernel = [head(data["y"], "huber")], trace.weights["net.kernel"].tensor
    plain = run(Objective(trace, heads).value_and_grad(), data, weights).totals
    trace.penalties.append(0.1 * (kernel * kernel).sum())
    penalized = run(Objective(trace, heads).value_and_grad(), data, weights, batch_size=4).totals
    before = weights["net.kernel"]
    assert (penalized["loss"] - plain["loss"]) / 9 == pytest.approx(0.1 * (before**2).sum())
    np.testing.assert_allclose((penalized["net.kernel"] - plain["net.kernel"]) / 9, 0.2 * before)
    run(Objective(trace, heads).training(optimizer.build("sgd")).function, data, weights, rate=1)
    np.testing.assert_allclose(before - weights["net.kernel"], penalized["net.kernel"] / 9)


def test_training_needs_a_parameter():
    x = np.zeros((4, 1))
    with pytest.raises(GraphcError, match="nothing to train"):
        of_inputs(x, x, "huber").training(optimizer.build("sgd"))


@pytest.mark.parametrize(
    ("width", "ending", "task", "kind"),
    [
        (1, "sigmoid", "regression", "mean_squared_error"),
        (1, None, "classification", "binary_cross_entropy"),
        (3, "sigmoid", "classification", "binary_cross_entropy"),
        (3, None, "classification", "categorical_cross_entropy"),
    ],
)
def test_default_loss(width, ending, task, kind):
    x = np.zeros((4, width))
    assert default_loss(of_inputs(x, x, "huber", ending=ending).trace, "out", task).kind == kind


def test_a_users_own_loss():
    @Registry("loss", Loss)("pinball")
    class Pinball:
        quantile: float = option("The quantile to predict.")

        def forward(self, pair):
            return maximum(-self.quantile * pair.error, (1 - self.quantile) * pair.error)

    data = {"x": np.array([[1.0], [-2.0]]), "y": np.zeros(2)}
    trace = Trace(training=False, outputs={"out": data_like("x", data["x"])})
    objective = Objective(trace, [Head("out", data_like("y", data["y"]), "regression", Pinball(0.9))])
    assert scores(objective, data)["loss"] == pytest.approx((0.1 + 1.8) / 2)


@pytest.mark.parametrize(
    "ending", ["", ", softmax", ", softmax, dropout", ", log_softmax, flatten", ", softmax, reshape: [1, 3]"]
)
def test_a_cross_entropy_sees_one_softmax_however_the_network_ends(ending):
    model = gc.Model(
        spec_of(f"nodes: [input: {{shape: [3]}}, dense: {{units: 3, kernel_initializer: identity}}{ending}]")
    )
    scores = model.evaluate(np.float32([[10, 0, 0]]), np.array([0]), loss="categorical_cross_entropy")
    assert scores["loss"] == pytest.approx(9.08e-5, rel=0.01)


def test_a_cross_entropy_refuses_probabilities_that_were_pooled():
    model = gc.Model(spec_of("nodes: [input: {shape: [4, 2]}, dense: 1, sigmoid, global_max_pool]"))
    with pytest.raises(GraphcError, match="would apply a sigmoid to the probabilities of `sigmoid_0`"):
        model.fit(np.zeros((4, 4, 2)), np.arange(4) % 2, progress=False)
