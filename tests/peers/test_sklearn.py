import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import graphc as gc
from graphc.sklearn import GraphClassifier, GraphRegressor
from graphc_runtime.data.datasets import table_path
from support.models import line

SPECS = Path(__file__).parents[2] / "specs"
X, Y = load_iris(return_X_y=True)


REPEATS_DIFFER = {"check_sample_weight_equivalence_on_dense_data": "repeated rows fall into other batches"}


@parametrize_with_checks([GraphClassifier(), GraphRegressor()], expected_failed_checks=lambda _: REPEATS_DIFFER)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_a_search_over_a_pipeline_gives_the_same_in_other_processes():
    pipeline = make_pipeline(MinMaxScaler(), GraphClassifier(hidden_layer_sizes=8))
    grid = {"graphclassifier__learning_rate": np.array([1e-6, 1e-2])}
    alone, shared = (GridSearchCV(pipeline, grid, cv=3, n_jobs=jobs, error_score="raise").fit(X, Y) for jobs in (1, 2))
    assert alone.best_params_ == {"graphclassifier__learning_rate": 1e-2} and alone.best_score_ > 0.93
    assert list(shared.cv_results_["mean_test_score"]) == list(alone.cv_results_["mean_test_score"])


def test_a_spec_brings_its_train_section_and_parameters_override_it():
    labels = np.array(["setosa", "versicolor", "virginica"])[Y]
    fitted = GraphClassifier(SPECS / "iris.yaml", epochs=2, learning_rate=0.2).fit(X, labels)
    train = fitted.model_.spec.train
    assert (train["epochs"], train["steps_per_epoch"], train["optimizer"]) == (2, 500, {"sgd": {"learning_rate": 0.2}})
    assert pickle.loads(pickle.dumps(fitted)).score(X, labels) > 0.95


def test_units_for_classes_that_never_occur_get_no_column():
    probabilities = GraphClassifier(SPECS / "iris.yaml", epochs=1).fit(X[:100], Y[:100]).predict_proba(X)
    assert probabilities.shape == (150, 2)
    np.testing.assert_allclose(probabilities.sum(1), 1, rtol=1e-6)


def test_the_builder_with_one_logit_and_early_stopping():
    net = gc.Input("x") >> gc.Dense("auto")
    estimator = GraphClassifier(net, loss="binary_cross_entropy", optimizer=gc.SGD(0.5), early_stopping=True)
    fitted = clone(estimator).fit(X, Y == 0)
    assert fitted.model_.params["dense_0"]["kernel"].shape == (4, 1) and "val_loss" in fitted.history_
    assert fitted.predict_proba(X).shape == (150, 2) and fitted.score(X, Y == 0) == 1


def test_overrides_reach_a_specs_variables():
    spec = {"vars": {"width": 2}, "nodes": ["input", {"dense": "$width"}, {"dense": "auto"}]}
    fitted = GraphRegressor(spec, overrides={"vars.width": np.int64(5)}, epochs=0).fit(X, Y)
    assert fitted.model_.params["dense_0"]["kernel"].shape == (4, 5)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_may_hold_categories_and_gaps(library):
    table = pd.read_csv(table_path("penguins")).dropna(subset="body_mass_g").rename(columns={"sex": "target"})
    mass = table.pop("body_mass_g")
    birds = library.DataFrame(table.astype(object).where(table.notna(), None).to_dict("list"))
    fitted = GraphRegressor(hidden_layer_sizes=(), learning_rate=0.01).fit(birds, mass)
    assert fitted.score(birds, mass) > 0.85
    assert fitted.model_.params["y"]["kernel"].shape == (13, 1)  # three are for the column named `target`
    assert list(fitted.feature_names_in_) == list(birds.columns)


def test_a_model_file_is_no_spec(tmp_path):
    line().save(tmp_path / "line.safetensors")
    with pytest.raises(gc.GraphcError, match="a trained model, not a spec"):
        GraphRegressor(tmp_path / "line.safetensors").fit(X, Y)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (GraphRegressor(SPECS / "two_outputs.yaml"), "cannot have several"),
        (GraphRegressor(activation="rellu"), "relu"),
        (GraphRegressor(batch_size=0), "batch_size"),
        (GraphRegressor(learning_rate=-1), "learning_rate"),
    ],
)
def test_a_bad_parameter_is_named(estimator, message):
    with pytest.raises(gc.GraphcError, match=message):
        estimator.fit(X, Y)


def test_the_default_network_follows_a_date_and_names_what_it_leaves_out():
    frame = pd.DataFrame({"date": pd.date_range("2020", periods=300), "name": [f"n{n}" for n in range(300)]})
    with pytest.warns(gc.GraphcWarning, match="left out .*: name"):
        estimator = GraphRegressor(epochs=30).fit(frame, np.arange(300.0))
    assert estimator.score(frame, np.arange(300.0)) > 0.95
