import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest

import graphc as gc
from graphc.visual.surface import loss_surface
from support.models import bits, blobs, classifier, fit, line, plane

KERNEL = ["dense_0.kernel[0, 0]", "dense_0.kernel[1,0]"]


def test_curves_pair_each_score_with_its_validation():
    model = classifier()
    history = fit(model, *blobs(), validation=0.2, epochs=4, early_stopping=True, record=["dense_0.bias"])
    panels = history.plot().axes
    assert [axes.get_title() for axes in panels] == ["loss", "accuracy"]
    training, validation, kept = panels[0].lines
    assert list(training.get_xdata()) == [1, 2, 3, 4]
    assert (list(training.get_ydata()), list(validation.get_ydata())) == (history["loss"], history["val_loss"])
    assert kept.get_xdata()[0] == history.best_epoch
    (only,) = pickle.loads(pickle.dumps(model)).history.plot("val_accuracy").axes
    assert only.lines[0].get_label() == "validation"
    with pytest.raises(gc.GraphcError, match="no score `auc`; it has loss, "):
        history.plot("auc")
    with pytest.raises(gc.GraphcError, match="call `fit` first"):
        classifier().history.plot()


@pytest.mark.parametrize("values", [[0.0], [1.0, float("nan")], [-1.0, -500.0], [1e9, 1e-9]])
def test_odd_names_and_values_can_be_drawn(values, tmp_path):
    gc.History({"loss": values, r"$\frac$": values}).plot().savefig(tmp_path / "curves.png")
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_the_surface_is_the_loss_and_the_path_is_the_record():
    (x, y), model = plane(), line()
    history = fit(model, x, y, optimizer=gc.SGD(0.05), record=["dense_0.kernel"])
    before, bias = bits(model), model.params["dense_0"]["bias"][0]
    surface = loss_surface(model._state, x, y, KERNEL)
    a, b = (values[..., None] for values in np.meshgrid(*surface.grid))
    np.testing.assert_allclose(surface.losses, np.mean((a * x[:, 0] + b * x[:, 1] + bias - y) ** 2, -1), 1e-3, 1e-6)

    axes = model.plot_loss_surface(x, y, over=KERNEL, limits=[(-3, 3), (-2, 2)]).axes[0]
    np.testing.assert_array_equal(axes.lines[0].get_xydata(), np.array(history["dense_0.kernel"])[..., 0])
    assert (axes.get_xlim(), axes.get_ylabel()) == ((-3, 3), "dense_0.kernel[1, 0]")
    assert bits(model) == before


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "two different numbers"),
        ({"over": [KERNEL[0]] * 2}, "two different numbers"),
        ({"over": ["dense_0.kernel", "dense_0.bias"]}, r"not one number of a weight of shape \(2, 1\)"),
        ({"over": ["dense_0.kernel[2, 0]", "dense_0.bias"]}, "not one number"),
        ({"over": ["kernel", "dense_0.bias"]}, "no weight `kernel`"),
        ({"over": KERNEL, "histories": [{"loss": [1]}]}, r"record=\['dense_0.kernel'\]"),
        ({"over": KERNEL, "limits": (0, 1)}, "a low and a high value"),
        ({"over": KERNEL, "limits": [(1e30, 1e31)] * 2}, "overflows"),
    ],
)
def test_mistakes_in_asking_for_a_surface(keywords, message):
    with pytest.raises(gc.GraphcError, match=message):
        line().plot_loss_surface(*plane(), **keywords)


def test_the_example_stalls_on_raw_data_and_converges_on_standardised(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(Path(__file__).parents[2] / "examples" / "loss_surface.py")
    raw, standardised = (map(int, text.split()[-5:-2:2]) for text in capsys.readouterr().out.splitlines()[:2])
    best, worst = standardised
    assert best == worst < 0.8 * max(raw)
    assert (tmp_path / "loss_surface.png").exists()


def test_activations_are_each_nodes_values():
    model, x = classifier(), blobs()[0]
    hidden = x @ model.params["dense_0"]["kernel"] + model.params["dense_0"]["bias"]
    np.testing.assert_allclose(model.activations(x, "dense_0", activated=False), hidden, atol=1e-5)
    for node in ("dense_0", "relu_0", "dropout_0"):
        np.testing.assert_allclose(model.activations(x, node), np.maximum(hidden, 0), atol=1e-5)
    np.testing.assert_allclose(model.activations(x, "softmax_0"), model.predict(x), atol=1e-6)
    np.testing.assert_array_equal(model.activations(x, "x"), x)
    assert model.activations(x[:0], "relu_0").shape == (0, 8)
    with pytest.raises(gc.GraphcError, match="no node `relu0`; did you mean `relu_0`"):
        model.activations(x, "relu0")
