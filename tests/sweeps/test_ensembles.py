import csv
import io
import pickle
from pathlib import Path

import numpy as np
import pytest

import graphc as gc
from support.commands import graphc
from support.models import bits, blobs, classifier, fit, line, plane, write_blobs

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
X, Y = blobs()


def ensemble(model, *data, **keys):
    return gc.sweep(model, *data, seeds=3, epochs=2, progress=False, **keys).best


def table(text):
    return {name: np.array(values) for name, *values in zip(*csv.reader(io.StringIO(text)), strict=True)}


def test_members_are_fits_with_consecutive_seeds():
    for seed, member in enumerate(ensemble(classifier(seed=4), X, Y).members, 4):
        fit(alone := classifier(seed), X, Y, epochs=2)
        assert bits(member) == bits(alone)


def test_a_classifier_averages_probabilities(tmp_path):
    ensemble(classifier(), X, Y).save(tmp_path / "all.safetensors")
    model = pickle.loads(pickle.dumps(gc.load(tmp_path / "all.safetensors")))
    each = np.array([member.predict(X) for member in model.members])
    mean = each.mean(0)
    for _ in range(2):
        np.testing.assert_allclose(model.predict(X), mean, atol=1e-6)
    np.testing.assert_allclose(model.predict_probabilities(X), mean, atol=1e-6)
    np.testing.assert_allclose(model.spread(X), each.std(0, ddof=1), atol=1e-6)
    np.testing.assert_array_equal(model.predict_labels(X), mean.argmax(1))
    expected = {"loss": -np.log(mean[range(len(Y)), Y]).mean(), "accuracy": (mean.argmax(1) == Y).mean()}
    assert model.evaluate(X, Y) == pytest.approx(expected, rel=1e-5)
    assert model.predict(X[:0]).shape == (0, 3)


def test_logits_are_those_of_the_mean_probability():
    x, y = plane()
    model = ensemble(line(), x, y > 0, loss="binary_cross_entropy")
    mean = np.mean([1 / (1 + np.exp(-member.predict(x))) for member in model.members], axis=0)
    np.testing.assert_allclose(model.predict(x), np.log(mean / (1 - mean)), atol=1e-4)


def test_a_regression_and_its_spread_are_in_the_datas_units(tmp_path):
    x, y = plane()
    data, path = tmp_path / "plane.csv", tmp_path / "all.safetensors"
    np.savetxt(data, np.c_[x, 1000 * y + 5000], delimiter=",", header="a,b,y", comments="")
    (model := ensemble(line(), data, "y")).save(path)
    each = np.array([member.predict(data)[:, 0] for member in model.members])
    written = table(graphc("predict", path, data, "--loss").stdout)
    assert list(written) == ["prediction", "spread", "loss"]
    np.testing.assert_allclose(written["prediction"].astype(float), each.mean(0), atol=0.01)
    np.testing.assert_allclose(written["spread"].astype(float), each.std(0, ddof=1), atol=0.01)
    scores = graphc("evaluate", path, data, "--json").json
    errors = each - (1000 * y + 5000)
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean(errors.mean(0) ** 2)), rel=1e-4)
    assert scores["spread"]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2, axis=1)).std(ddof=1), rel=1e-3)
    assert graphc("inspect", path, "--json").json["members"] == scores["members"] == 3


@pytest.mark.parametrize("use", [lambda m: fit(m, X, Y), lambda m: m.params, lambda m: m.value_and_grad(X, Y)])
def test_what_needs_one_set_of_weights_says_so(use):
    with pytest.raises(gc.GraphcError, match="an ensemble of 3"):
        use(ensemble(classifier(), X, Y))


def test_a_single_model_has_no_spread():
    with pytest.raises(gc.GraphcError, match="only an ensemble"):
        classifier().spread(X)


def test_predicting_many_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sources = [write_blobs(Path(f"part{seed}.csv"), seed=seed) for seed in range(3)]
    ensemble(classifier(), sources[0], "kind").save("m.safetensors")
    Path("bad.csv").write_text("a,b\n1,2\n")
    outcome = graphc("predict", "m.safetensors", "bad.csv", *sources, "-o", "out")
    assert outcome.status == 1
    assert "bad.csv lacks 2 columns" in outcome.stderr
    assert sorted(Path("out").iterdir()) == [Path("out", source) for source in sources]
    for source in sources:
        assert Path("out", source).read_text() == graphc("predict", "m.safetensors", source).stdout
    assert "spread_bee" in table(Path("out/part0.csv").read_text())

    assert graphc("predict", "m.safetensors", *sources).status == 2
    assert "would replace part0.csv" in graphc("predict", "m.safetensors", *sources, "-o", ".").stderr
    assert "would both be" in graphc("predict", "m.safetensors", "part0.csv", "out/part0.csv", "-o", "new").stderr
    assert "names a folder" in graphc("predict", "m.safetensors", *sources, "-o", "all.csv").stderr
