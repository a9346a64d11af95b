import json
import shutil
from pathlib import Path
from urllib.request import url2pathname

import jsonschema
import pytest
import yaml

from graphc_compiler.spec import load_spec
from graphc_runtime.data.datasets import table_path
from support.commands import graphc


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(table_path("penguins"), "birds.csv")
    return tmp_path


def test_the_spec_trains_well_as_it_is(folder):
    (folder / "specs").mkdir()
    written = graphc("init", "birds.csv", "--target", "Species", "-o", "specs/birds.yaml")
    assert (written.status, "split:" in written.stderr) == (0, False)
    checked = graphc("check", "specs/birds.yaml")
    assert (checked.status, "warning" in checked.stderr) == (0, False)
    result = graphc("train", "specs/birds.yaml", "--set", "data.test=0.2", "--json").json
    assert result["validation"]["rows"] > 0
    assert result["test"]["accuracy"] > 0.95
    assert graphc("check", result["model"]).stdout == "birds.safetensors: ok\n"


def test_it_goes_to_stdout_and_keeps_what_was_set(folder):
    result = graphc("init", "birds.csv", "--target", "body_mass_g", "--set", "data.ignore=[year]")
    (folder / "spec.yaml").write_text(result.stdout)
    spec = load_spec("spec.yaml")
    assert (spec.data["task"], spec.data["ignore"], "early_stopping" in spec.train) == ("regression", ["year"], True)


@pytest.mark.parametrize("name", ["no", "1e3", "a: b # c", ">50K", "é\x1b[2J", "$price", "x\u2028y"])
def test_any_column_name_survives(folder, name):
    (folder / "odd.csv").write_text(f'"{name}z","{name}"\n1,2\n2,3\n3,5\n', encoding="utf-8")
    assert graphc("init", "odd.csv", "--target", name, "-o", "odd.yaml").status == 0
    assert load_spec("odd.yaml").data["target"] == name


def test_a_likely_marker_of_missing_values_is_pointed_out(folder):
    (folder / "gaps.csv").write_text("x,y\n1,2\n-999,3\n3,5\n4,6\n")
    result = graphc("init", "gaps.csv", "--target", "y")
    assert "# missing: [-999]" in result.stdout
    assert "-999 may mark a missing value in x" in result.stderr


def test_its_first_line_leads_editors_to_a_schema_that_accepts_it():
    spec = graphc("init", "birds.csv", "--target", "sex").stdout
    url = spec.splitlines()[0].removeprefix("# yaml-language-server: $schema=file://")
    jsonschema.validate(yaml.safe_load(spec), json.loads(Path(url2pathname(url)).read_bytes()))


def test_nothing_is_overwritten_unasked(folder):
    (folder / "spec.yaml").write_text("mine")
    assert graphc("init", "birds.csv", "--target", "sex", "-o", "spec.yaml").status == 1
    assert (folder / "spec.yaml").read_text() == "mine"
    assert graphc("init", "birds.csv", "--target", "sex", "-o", "birds.csv", "--force").status == 1
    assert graphc("init", "birds.csv", "--target", "sex", "-o", "spec.yaml", "--force").status == 0


def test_a_table_in_the_package_is_taken_by_name(folder):
    assert graphc("init", "iris", "--target", "species", "-o", "spec.yaml").status == 0
    assert "  dataset: iris\n" in (folder / "spec.yaml").read_text()
    assert graphc("check", "spec.yaml").status == 0


@pytest.mark.parametrize(
    ("name", "task", "other"), [("label", "classification", "regression"), ("stars", "regression", "classification")]
)
def test_the_name_of_a_few_whole_numbers_tells_the_task(folder, name, task, other):
    (folder / "few.csv").write_text(f"x,{name}\n" + "".join(f"{row / 7},{row % 3}\n" for row in range(40)))
    result = graphc("init", "few.csv", "--target", name)
    assert yaml.safe_load(result.stdout)["data"]["task"] == task
    assert f"--set data.task={other}" in result.stderr


def test_a_forecast_follows_a_trend_beyond_its_training(folder):
    (folder / "trend.csv").write_text("y\n" + "".join(f"{row + 10 * (row % 4)}\n" for row in range(200)))
    assert graphc("init", "trend.csv", "--target", "y", "--set", "data.window=4", "-o", "spec.yaml").status == 0
    assert (
        graphc("train", "spec.yaml", "--set", "data.test=0.2", "--json").json["test"]["rmse"] < 5
    )  # repeating the last value: 17


@pytest.mark.parametrize("name", ["birds.csv", "birds.yaml"])
def test_predictions_replace_neither_the_training_data_nor_the_spec(folder, name):
    graphc("init", "birds.csv", "--target", "species", "-o", "birds.yaml")
    graphc("train", "birds.yaml", "--set", "train.epochs=1")
    before = (folder / name).read_bytes()
    refused = graphc("predict", "birds.safetensors", "penguins", "-o", name)
    assert (refused.status, name in refused.stderr, (folder / name).read_bytes()) == (1, True, before)
