import base64
import csv
import io
import sys

import numpy as np
import pytest
from PIL import Image

import graphc as gc
from graphc.visual.images import as_images
from graphc.visual.importance import permutation_importance
from graphc_runtime.data import InputEncoding
from support.commands import graphc
from support.models import blobs, classifier, fit, line, plane

SCRIPT, TAG, TEMPLATE = "<script>alert(1)</script>", '"><img src=x onerror=alert(2)>', "{{ 7 * 7 }} $x^$ 体重"
LABELS = sorted([SCRIPT, TAG, TEMPLATE])
COLUMNS = [*LABELS, "noise"]


def write_table(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def cells(page, selector):
    return [row.locator("th, td").all_text_contents() for row in page.locator(selector).all()]


def show(page, path):
    page.goto(path.as_uri())
    assert page.locator("script").count() == 0
    assert page.locator("img").evaluate_all("images => images.every(image => image.naturalWidth > 0)")


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """A classifier whose every name is hostile. Its first row has no target, and line 9 is plainly mislabelled."""
    folder, (x, y) = tmp_path_factory.mktemp("table"), blobs(200)
    x[7], y[7] = [9, 0, 0, 0], 1
    rows = [[*row, LABELS[label] if number else ""] for number, (row, label) in enumerate(zip(x, y, strict=True))]
    data = write_table(folder / "<b>rows.csv", [*COLUMNS, "</title>"], rows)
    model = classifier()
    fit(model, data, "</title>", validation=0.2, epochs=20, optimizer=gc.Adam(0.01))
    model.save(folder / "model.safetensors")
    return folder / "model.safetensors", data, y


def test_a_table_classifier_in_a_browser(page, table, tmp_path):
    path, data, y = table
    assert graphc("report", path, data, "-o", tmp_path / "report.html", "--set", "name=</title><i>").status == 0
    show(page, tmp_path / "report.html")
    assert page.locator("h1").text_content() == "</title><i>"
    assert page.locator("#scores h2").text_content() == "Scores on <b>rows.csv"

    predicted = gc.load(path).predict(data).argmax(1)
    counts = np.bincount(3 * y[1:] + predicted[1:], minlength=9).reshape(3, 3)
    recalls = counts.diagonal() / counts.sum(1)
    expected = [[LABELS[i], *map(str, counts[i]), f"{recalls[i]:.1%}"] for i in range(3)]
    assert cells(page, ".matrix tbody tr") == expected
    assert cells(page, ".matrix tfoot tr") == [["Precision", *(f"{p:.1%}" for p in counts.diagonal() / counts.sum(0))]]

    ranking = [row[0] for row in cells(page, ".bars tr")]
    assert (sorted(ranking[:3]), ranking[3]) == (LABELS, "noise")
    worst = dict(zip(*cells(page, "#worst tr")[:2], strict=True))
    assert (worst["Where"], worst["Actual"], float(worst[COLUMNS[0]])) == ("line 9", LABELS[1], 9)
    assert worst["Predicted"].startswith(LABELS[0])

    assert page.locator("#curves figcaption").all_text_contents() == ["loss", "accuracy"]
    assert page.locator(".graph .node").count() == page.locator(".layers tbody tr").count() == 6
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_regression_is_told_in_its_own_units(page, tmp_path):
    x, y = plane(6000)
    y, model = 1000 * y + 50_000, line()
    y[4321] = 90_000
    data = write_table(tmp_path / "homes.csv", ["a", "b", "price"], np.column_stack([x, y]))
    fit(model, data, "price", optimizer=gc.SGD(0.01))
    model.report(tmp_path / "report.html", data)
    show(page, tmp_path / "report.html")
    assert page.locator(".regression img").count() == 3
    assert "a random 5,000 of 6,000" in page.locator(".regression p").text_content()
    where, _, actual, predicted, *_ = cells(page, "#worst tbody tr")[0]
    assert (where, actual, predicted) == ("line 4323", "90,000", f"{model.predict(data)[4321, 0]:,.0f}")


def test_a_series_names_the_line_of_the_row_that_was_predicted(page, tmp_path):
    rows = [[f"2024-01-{day:02}", 500 if day == 30 else day] for day in range(30, 0, -1)]
    data = write_table(tmp_path / "days.csv", ["day", "sales"], rows)
    model = gc.Model(gc.Input("x", shape=[2]) >> gc.Dense(1), data={"window": 2, "target": "sales"})
    fit(model, data, epochs=1)
    model.report(tmp_path / "report.html", data)
    show(page, tmp_path / "report.html")
    assert cells(page, "#worst tbody tr")[0][::2] == ["line 2", "500"]


def test_the_worst_images_are_shown_and_many_classes_are_listed(page, tmp_path):
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, 256, (80, 8, 8), np.uint8), np.arange(80) % 40
    model = gc.Model(gc.Input("x", shape=[64]) >> gc.Dense(40, activation="softmax"))
    fit(model, x, y, epochs=1)
    model.report(tmp_path / "report.html", x, y)
    show(page, tmp_path / "report.html")
    worst = model.predict(x)[np.arange(80), y].argmin()
    figure = page.locator(".gallery figure").first
    assert f"index {worst}," in figure.text_content()
    picture = base64.b64decode(figure.locator("img").get_attribute("src").partition(",")[2])
    np.testing.assert_array_equal(Image.open(io.BytesIO(picture)), x[worst])
    assert page.locator(".confusion h2").text_content() == "Commonest mistakes"
    assert page.locator("#importance").count() == 0


@pytest.mark.parametrize(
    ("shape", "least", "expected"),
    [
        ((64,), 0, (8, 8, 1)),
        ((64,), -1, None),
        ((16,), 0, None),
        ((20, 10), 0, None),
        ((9, 12, 3), -1, (9, 12, 3)),
        ((9, 12, 7), 0, None),
    ],
)
def test_what_counts_as_an_image(shape, least, expected):
    images = as_images(InputEncoding("x", shape), np.full((2, *shape), least, np.float32))
    assert (None if images is None else images.shape[1:]) == expected


def test_importance_agrees_with_the_formula_for_a_line():
    x, y = plane(4000)
    frame, model = pytest.importorskip("pandas").DataFrame(x, columns=["a", "b"]), line()
    fit(model, frame, y, optimizer=gc.SGD(0.01))
    state = model._state
    found, rows = permutation_importance(state, state.preprocessing.encode(frame, y))
    # Shuffling a standardized feature adds twice its squared weight to the squared error.
    assert ([each.column for each in found], rows) == (["a", "b"], 4000)
    np.testing.assert_allclose([each.rise for each in found], 2 * model.params["dense_0"]["kernel"][:, 0] ** 2, 0.05)


def test_without_data_or_a_name_it_goes_beside_the_model_and_is_the_same_each_time(table):
    path, pages = table[0], []
    for _ in range(2):
        assert graphc("report", path).status == 0
        pages.append(path.with_name("model.report.html").read_text(encoding="utf-8"))
    assert pages[0] == pages[1]
    assert "Learning curves" in pages[0]
    assert "Worst rows" not in pages[0]


def test_an_untrained_model_has_a_report(tmp_path):
    line().report(tmp_path / "report.html")
    assert "Not trained." in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_failure_loses_nothing(table, tmp_path):
    path, data, _ = table
    before = data.read_bytes()
    assert "end it in .html" in graphc("report", path, data, "-o", data).stderr
    assert data.read_bytes() == before
    (report := tmp_path / "report.html").write_text("old")
    outcome = graphc("report", path, write_table(tmp_path / "other.csv", ["z"], [[1]]), "-o", report)
    assert (outcome.status, report.read_text()) == (1, "old")
    assert "lacks 4 columns" in outcome.stderr


def test_without_the_extra_the_command_to_install_it_is_given(table, monkeypatch):
    monkeypatch.delitem(sys.modules, "graphc.visual.report", raising=False)
    monkeypatch.setitem(sys.modules, "jinja2", None)
    outcome = graphc("report", table[0])
    assert outcome.status == 1
    assert "needs the `jinja2` package" in outcome.stderr
    assert "[plots]" in outcome.stderr
