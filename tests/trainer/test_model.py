import copy
import io
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import graphc as gc
from support.models import CLASSIFIER, bits, blobs, classifier, fit, line, plane, write_blobs, write_spec


def by_hand(model, x):
    first, second = model.params["dense_0"], model.params["dense_1"]
    powers = np.exp(np.maximum(x @ first["kernel"] + first["bias"], 0) @ second["kernel"] + second["bias"])
    return powers / powers.sum(1, keepdims=True)


def test_predict_and_evaluate_agree_with_numpy():
    model, (x, y) = classifier(), blobs()
    fit(model, x, y, epochs=3)
    expected = by_hand(model, x)
    for _ in range(2):  # the second call takes the quick way
        np.testing.assert_allclose(model.predict(x), expected, rtol=1e-4)
    np.testing.assert_array_equal(model.predict_labels(x), expected.argmax(1))
    scores = {"loss": -np.log(expected[np.arange(100), y]).mean(), "accuracy": (expected.argmax(1) == y).mean()}
    assert model.evaluate(x, y) == pytest.approx(scores, rel=1e-5)
    assert model.evaluate(x, np.eye(3)[y]) == pytest.approx(scores, rel=1e-5)


def test_a_spec_and_the_builder_train_to_the_same_bits(tmp_path):
    built, loaded = classifier(seed=3), gc.load(write_spec(tmp_path, CLASSIFIER, train={"seed": 3}))
    assert fit(built, *blobs()) == fit(loaded, *blobs())
    assert bits(built) == bits(loaded)


def test_value_and_grad_matches_the_closed_form():
    model, (x, y) = line(), plane()
    error = x @ model.params["dense_0"]["kernel"] - y[:, None]
    loss, grads = model.value_and_grad(x, y, loss="mean_squared_error")
    assert loss == pytest.approx((error**2).mean(), rel=1e-5)
    np.testing.assert_allclose(grads["dense_0"]["kernel"], 2 * x.T @ error / 100, rtol=1e-4)
    np.testing.assert_allclose(grads["dense_0"]["bias"], 2 * error.mean(0), rtol=1e-4)


def test_assigned_and_written_parameters_reach_every_program():
    model, x = line(), np.float32([[1, 10]])
    model.predict(x)
    model.params["dense_0"]["kernel"] = [[1], [2]]
    assert model.predict(x) == 21
    model.params["dense_0"]["bias"][0] = 100
    assert model.predict(x) == 121
    model.params["dense_0"]["kernel"] *= 2
    assert model.evaluate(x, [140])["loss"] == 4


@pytest.mark.parametrize(
    ("value", "message"), [([[1, 2]], "transpose"), (0, "shape"), ([[1], [np.nan]], "NaN"), ("text", "real numbers")]
)
def test_an_unfit_parameter_is_refused_and_changes_nothing(value, message):
    model = line()
    before = bits(model)
    with pytest.raises(gc.GraphcError, match=message):
        model.params["dense_0"] = {"bias": [1], "kernel": value}
    assert bits(model) == before


def test_an_unknown_parameter_lists_the_known():
    with pytest.raises(KeyError, match="it has dense_0"):
        line().params["dense"]


def test_a_flat_target_does_not_broadcast_against_a_column():
    model = line()
    model.params["dense_0"] = {"kernel": [[1], [0]], "bias": [0]}
    assert model.evaluate(np.float32([[1, 0], [2, 0], [3, 0]]), np.float32([1, 2, 3]))["loss"] == 0


@pytest.mark.parametrize("ending", [None, "softmax"])
def test_cross_entropy_sees_exactly_one_softmax(ending):
    model = gc.Model(gc.Input("x", shape=[3]) >> gc.Dense(3, activation=ending))
    model.params["dense_0"]["kernel"] = np.eye(3)
    loss = model.evaluate([[10, 0, 0]], [0], loss="categorical_cross_entropy")["loss"]
    assert loss == pytest.approx(9.08e-5, rel=1e-2)


def test_the_factor_learned_from_bytes_applies_to_any_later_dtype():
    x = np.random.default_rng(0).integers(0, 256, (100, 4), np.uint8)
    model = classifier()
    model.predict(x)
    fit(model, x, blobs()[1], epochs=1)
    for given in (x, x.astype(np.float32), x.astype(np.int64), x):
        np.testing.assert_allclose(model.predict(given), by_hand(model, x / 255), rtol=1e-4)


@pytest.mark.parametrize("fault", [np.nan, np.inf, -np.inf])
def test_input_that_is_not_finite_is_refused_even_where_a_relu_would_hide_it(fault):
    model, (x, y) = classifier(), blobs()
    model.predict(x)
    x[7, 2] = fault
    for call in (lambda: model.predict(x), lambda: model.evaluate(x, y), lambda: fit(model, x, y)):
        with pytest.raises(gc.GraphcError, match=r"`x` has .* in row 7"):
            call()


def test_no_rows_give_no_predictions():
    assert classifier().predict(np.zeros((0, 4), np.float32)).shape == (0, 3)


def test_a_model_without_shapes_takes_them_from_its_first_fit():
    model = gc.Model(
        gc.Input("x") >> gc.Dense(8, activation="relu") >> gc.Dropout(0.2) >> gc.Dense("auto", activation="softmax")
    )
    with pytest.raises(gc.GraphcError, match="until it is trained"):
        model.predict(blobs()[0])
    stated = classifier()
    assert fit(model, *blobs()) == fit(stated, *blobs())


def test_a_regression_has_no_labels():
    with pytest.raises(gc.GraphcError, match="numbers, not classes"):
        line().predict_labels(plane()[0])


def test_evaluate_finds_the_specs_own_parts(tmp_path):
    model = gc.load(write_spec(tmp_path, CLASSIFIER, data={"dataset": "iris", "validation": 30}))
    history = fit(model)
    assert model.evaluate(part="validation")["loss"] == pytest.approx(history["val_loss"][-1])
    assert model.classes == ("setosa", "versicolor", "virginica")
    with pytest.raises(gc.GraphcError, match="no `test` part"):
        model.evaluate()
    history = fit(model, validation=50)
    assert model.evaluate(part="validation")["loss"] == pytest.approx(history["val_loss"][-1])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_is_independent_and_trains_on_as_the_original_does(clone):
    model, data = classifier(), blobs()
    fit(model, *data, epochs=2)
    model.predict(data[0])
    twin, before = clone(model), bits(model)
    fit(twin, *data, epochs=2)
    assert bits(model) == before != bits(twin)
    fit(model, *data, epochs=2)
    assert bits(model) == bits(twin)


def test_a_pickle_names_no_class_of_graphc_but_model():
    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(f"{module}.{name}")
            return super().find_class(module, name)

    model, named = classifier(), set()
    keys = {"optimizer": gc.Adam(0.01), "schedule": gc.CosineDecay(), "class_weights": "balanced"}
    fit(model, *blobs(), epochs=2, validation=np.float64(0.2), record=["dense_0.bias"], **keys)
    Noting(io.BytesIO(pickle.dumps(model))).load()
    assert {name for name in named if not name.startswith("numpy")} == {"graphc.model.Model"}


@pytest.mark.parametrize("epochs", [0, 2])
def test_an_unpickled_model_saves_the_same_bytes(epochs, tmp_path):
    model = classifier()
    fit(model, *blobs(), epochs=epochs, optimizer=gc.Adam(0.01), early_stopping=3, record=["dense_0.bias"])
    model.save(tmp_path / "original")
    pickle.loads(pickle.dumps(model)).save(tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == (tmp_path / "original").read_bytes()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_of_an_untrained_model_finds_its_data_and_lets_fit_choose_the_seed(clone, tmp_path):
    write_blobs(tmp_path / "blobs.csv")
    model = gc.load(write_spec(tmp_path, CLASSIFIER, data={"train": "blobs.csv", "target": "kind"}))
    twin = clone(model)
    assert fit(twin, seed=5, epochs=1) == fit(model, seed=5, epochs=1)
    assert bits(twin) == bits(model)


def test_a_refused_fit_does_not_move_the_optimizer_on():
    model, other, data = classifier(), classifier(), blobs()
    for each in (model, other):
        fit(each, *data, epochs=1)
    with pytest.raises(gc.GraphcError, match="record"):
        fit(model, *blobs(90), record=["nothing"])  # 3 batches a pass, where the first fit took 4 steps
    assert fit(model, *data, epochs=1) == fit(other, *data, epochs=1)


@pytest.mark.parametrize(("theirs", "ours"), [("Linear", "Dense"), ("BatchNormalization", "BatchNorm")])
def test_another_librarys_name_for_a_layer_leads_to_ours(theirs, ours):
    with pytest.raises(AttributeError, match=f"`{ours}`"):
        getattr(gc, theirs)


def test_many_threads_predict_at_once():
    model = classifier()
    batches = [blobs(rows, seed=rows)[0] for rows in range(1, 65)] * 4
    with ThreadPoolExecutor(8) as pool:
        outputs = list(pool.map(model.predict, batches))
    for x, output in zip(batches, outputs, strict=True):
        np.testing.assert_allclose(output, by_hand(model, x), rtol=1e-4)


def test_another_thread_is_refused_while_fit_runs_but_a_callback_is_not():
    model, (x, y), refusals = classifier(), blobs(), []
    model.predict(x)

    def from_another_thread():
        for call in (lambda: model.predict(x), lambda: fit(model, x, y), lambda: copy.deepcopy(model)):
            with pytest.raises(gc.GraphcError, match="being trained") as refusal:
                call()
            refusals.append(refusal)

    def callback(epoch, scores):
        np.testing.assert_allclose(model.predict(x), by_hand(model, x), rtol=1e-4)
        thread = threading.Thread(target=from_another_thread)
        thread.start()
        thread.join()

    fit(model, x, y, epochs=1, callbacks=[callback])
    assert len(refusals) == 3
    np.testing.assert_allclose(model.predict(x), by_hand(model, x), rtol=1e-4)


def test_a_prediction_that_a_fit_overlapped_is_refused():
    model, (x, y) = classifier(), blobs()

    class SlowToRead:
        def __array__(self, *_, **__):
            fit(model, x, y, epochs=1)
            return x

    with pytest.raises(gc.GraphcError, match="being trained"):
        model.predict(SlowToRead())


def test_indices_are_checked_on_the_quick_way_too():
    model = gc.Model(gc.Input(shape=[3], dtype="int32") >> gc.Embedding(4, vocab_size=5) >> gc.Flatten() >> gc.Dense(1))
    first = model.predict(np.int32([[0, 4, 2]]))
    np.testing.assert_array_equal(model.predict(np.int64([[0, 4, 2]])), first)
    for wrong in (5, -1, 2**32):
        with pytest.raises(gc.GraphcError):
            model.predict(np.int64([[0, wrong, 2]]))


def test_targets_given_apart_do_not_replace_a_feature():
    frame = pd.DataFrame(np.random.default_rng(0).random((40, 2)), columns=["a", "Target"])
    model = gc.Model(gc.Input() >> gc.Dense(1))
    model.fit(frame, np.arange(40.0), epochs=1, progress=False)
    assert model.params["dense_0"]["kernel"].shape == (2, 1)


def test_a_part_of_the_data_that_fit_was_given():
    x = np.random.default_rng(0).normal(size=(40, 2))
    y = x[:, 0] * x[:, 1]
    model = gc.Model(gc.Input(shape=[2]) >> gc.Dense(1), data={"test": 10, "split": "ordered"})
    model.fit(x, y, validation=5, epochs=1, progress=False)
    assert model.evaluate(x, y, part="test") == pytest.approx(model.evaluate(x[30:], y[30:]))
    assert model.evaluate(x, y, part="validation")["loss"] == pytest.approx(model.history["val_loss"][-1])
    with pytest.warns(gc.GraphcWarning, match="no longer has 5 of the `test` rows"):
        assert model.evaluate(x[:35], y[:35], part="test") == pytest.approx(model.evaluate(x[30:35], y[30:35]))
    with pytest.raises(gc.GraphcError, match="the very data"):
        model.evaluate(x[:30], y[:30], part="test")
