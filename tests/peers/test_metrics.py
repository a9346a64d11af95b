import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

from support.objectives import data_like, of_inputs, run, scores

ROWS = 101
CLASS_METRICS = ["accuracy", "precision", "recall", "specificity", "f1", "auc", "average_precision"]
rng = np.random.default_rng(0)


def measure(x, y, spelling, metrics, **settings):
    found = scores(of_inputs(x, y, spelling, metrics, **settings), {"x": x, "y": y}, batch_size=16)
    return {name: value for name, value in found.items() if name != "loss"}


def ratios(actual, predicted, **options):
    values = sk.precision_recall_fscore_support(actual, predicted, zero_division=0, **options)
    return dict(zip(["precision", "recall", "f1"], values, strict=False))


def mean_specificity(actual, predicted):
    return np.mean([tn / (tn + fp) for (tn, fp), _ in sk.multilabel_confusion_matrix(actual, predicted)])


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize(
    ("spelling", "width"), [("binary_cross_entropy", 1), ("categorical_cross_entropy", 2), ("hinge", 1)]
)
def test_two_classes(spelling, width, positive):
    y = rng.integers(0, 2, ROWS)
    x = np.round(rng.normal(size=(ROWS, width)) + np.eye(2)[y][:, -width:])  # rounded, for ties
    score = x[:, 1] - x[:, 0] if width == 2 else x[:, 0]
    predicted = (score > 0).astype(int)
    assert measure(x, y, spelling, CLASS_METRICS, positive=positive) == pytest.approx(
        {
            "accuracy": sk.accuracy_score(y, predicted),
            **ratios(y, predicted, average="binary", pos_label=positive),
            "specificity": sk.recall_score(y, predicted, pos_label=1 - positive),
            "auc": sk.roc_auc_score(y, score),
            "average_precision": sk.average_precision_score(y == positive, score if positive else -score),
        }
    )


@pytest.mark.parametrize("one_hot", [False, True])
def test_several_classes(one_hot):
    labels = rng.integers(0, 5, ROWS)
    x = rng.normal(size=(ROWS, 5)) + np.eye(5)[labels]
    y, predicted = np.eye(5)[labels] if one_hot else labels, x.argmax(1)
    assert measure(x, y, "categorical_cross_entropy", [*CLASS_METRICS, {"top_k_accuracy": 2}]) == pytest.approx(
        {
            "accuracy": sk.accuracy_score(labels, predicted),
            **ratios(labels, predicted, average="macro"),
            "specificity": mean_specificity(labels, predicted),
            "auc": sk.roc_auc_score(labels, softmax(x, 1), multi_class="ovr"),
            "average_precision": sk.average_precision_score(labels, softmax(x, 1)),
            "top_2_accuracy": sk.top_k_accuracy_score(labels, x, k=2),
        }
    )


def test_average_precision_with_ties_and_weights():
    y, weights = rng.integers(0, 2, ROWS), rng.integers(0, 4, ROWS) * rng.random(ROWS)
    x = np.round(rng.normal(size=(ROWS, 1)) + y[:, None])
    objective = of_inputs(x, y, "binary_cross_entropy", ["average_precision"], element_weights=data_like("w", weights))
    found = scores(objective, {"x": x, "y": y, "w": weights})["average_precision"]
    assert found == pytest.approx(sk.average_precision_score(y, x, sample_weight=weights))


def test_classes_that_never_occur_are_left_out_of_the_average():
    y = rng.integers(0, 3, ROWS)
    x = rng.normal(size=(ROWS, 5)) - [0, 0, 99, 0, 99]
    found = measure(x, y, "categorical_cross_entropy", ["precision", "recall", "f1"])
    assert found == pytest.approx(ratios(y, x.argmax(1), average="macro"))


def test_several_labels_for_a_row():
    y = rng.integers(0, 2, (ROWS, 3)).astype(float)
    x = rng.normal(size=(ROWS, 3)) + y
    assert measure(x, y, "binary_cross_entropy", CLASS_METRICS) == pytest.approx(
        {
            "accuracy": 1 - sk.hamming_loss(y, x > 0),
            **ratios(y, x > 0, average="macro"),
            "specificity": mean_specificity(y, x > 0),
            "auc": sk.roc_auc_score(y, x),
            "average_precision": sk.average_precision_score(y, x),
        }
    )


@pytest.mark.parametrize(("spelling", "width"), [("binary_cross_entropy", 1), ("categorical_cross_entropy", 4)])
def test_confusion_matrix(spelling, width):
    x, y = rng.normal(size=(ROWS, width)), rng.integers(0, max(width, 2), ROWS)
    objective = of_inputs(x, y, spelling)
    predicted = x.argmax(1) if width > 1 else x[:, 0] > 0
    found = objective.confusion(run(objective.evaluation(confusion=True), {"x": x, "y": y}, batch_size=16))
    np.testing.assert_array_equal(found["out"].matrix(), sk.confusion_matrix(y, predicted))


def test_regression_in_the_targets_own_units():
    y = rng.normal(size=(ROWS, 3)) * [1, 2, 0]
    x, scale, offset = y + rng.normal(size=(ROWS, 3)), np.array([2.0, 300.0, 1.0]), np.array([5.0, -1e4, 7.0])
    pair = y * scale + offset, x * scale + offset
    found = measure(x, y, "huber", ["mae", "mse", "rmse", "r2"], scale=scale)
    assert found == pytest.approx(
        {
            "mae": sk.mean_absolute_error(*pair),
            "mse": sk.mean_squared_error(*pair),
            "rmse": sk.mean_squared_error(*pair) ** 0.5,
            "r2": sk.r2_score(*pair),
        }
    )
