"""A held-out row is one that the model has never trained on, nor on a copy of, nor on another of its group."""

import itertools
import pickle
import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphc as gc
from graphc_runtime.data import Fold, prepare
from graphc_runtime.data.splits import seen
from support.commands import graphc
from support.models import bits, fit, line, plane, write_spec
from support.tables import signature, trained_from_init

MEMORIZER = ["input", {"dense": {"units": 128, "activation": "relu"}}, {"dense": "auto"}, "softmax"]
OLD_FILES = Path(__file__).parents[1] / "fixtures/version_1"


def noise(rows, seed=0, columns=10):
    """Random labels, which only memory can predict."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("f").assign(y=rng.choice(["a", "b"], rows))


def parts(frame, model=None, fold=None, earlier=None, **section):
    """The data set of a frame, and the part of the frame in each of its splits."""
    before = {"fitted": earlier.preprocessing, "seen": earlier.seen} if earlier else {}
    data = prepare({"target": "y", **section}, model or signature(), x=frame, fold=fold, **before)
    splits = {name: getattr(data, name) for name in ("train", "validation", "test", "fold")}
    return data, {name: frame.iloc[split.row_numbers()] for name, split in splits.items() if split}


def shared(one, other):
    return len(one.merge(other.drop_duplicates()))


@pytest.fixture
def memorized(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    noise(300).to_csv("data.csv", index=False)
    data, train = {"train": "data.csv", "target": "y", "test": 0.2}, {"epochs": 80, "optimizer": {"adam": 0.01}}
    scores = graphc("train", write_spec(tmp_path, MEMORIZER, data=data, train=train), "--json").json
    assert scores["train"]["accuracy"] > 0.98
    return scores["test"]


CHANGES = {
    "appended": lambda frame: pd.concat([frame, noise(100, seed=1)]),
    "sorted": lambda frame: frame.sort_values("f3"),
    "saved again": lambda frame: frame[frame.columns[::-1]].assign(f0=frame.f0.astype("float32"))[::-1],
}


@pytest.mark.parametrize("change", CHANGES)
def test_evaluate_finds_the_test_rows_in_a_file_that_has_changed(memorized, change):
    CHANGES[change](pd.read_csv("data.csv")).to_csv("data.csv", index=False)
    model = pickle.loads(pickle.dumps(gc.load("net.safetensors")))
    assert model.evaluate()["loss"] == pytest.approx(memorized["loss"], rel=1e-5)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("start", [["net.safetensors"], ["net.yaml", "--set", "train.init_from=net.safetensors"]])
def test_further_training_holds_out_no_row_that_was_trained_on(memorized, change, start):
    CHANGES[change](pd.read_csv("data.csv")).to_csv("data.csv", index=False)
    scores = graphc("train", *start, "--set", "data.seed=7", "-o", "next.safetensors", "--json").json
    assert scores["test"]["accuracy"] < 0.68
    assert scores["test"]["rows"] == (80 if change == "appended" else 60)


def test_no_rows_are_held_out_once_all_were_trained_on():
    model, (x, y) = line(), plane()
    fit(model, x, y)
    with pytest.warns(gc.GraphcWarning, match="no validation rows: the model has already trained"):
        assert "val_loss" not in fit(model, x[::-1], y[::-1], validation=0.2)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.data())
def test_no_sequence_of_fits_holds_out_a_row_that_one_of_them_trained_on(drawn):
    everything, trained, earlier = noise(120, columns=3), noise(0, columns=3), None
    for _ in range(3):
        rows = np.random.default_rng(drawn.draw(st.integers(0, 99))).integers(0, 120, drawn.draw(st.integers(60, 150)))
        section = {
            "test": drawn.draw(st.sampled_from([0, 0.2, 5])),
            "validation": drawn.draw(st.sampled_from([0, 0.1])),
            "seed": drawn.draw(st.integers(0, 3)),
        }
        with warnings.catch_warnings(action="ignore", category=gc.GraphcWarning):
            earlier, found = parts(everything.iloc[rows], earlier=earlier, **section)
        assert sum(map(len, found.values())) == len(rows)
        trained = pd.concat([trained, found.pop("train")])
        assert not any(shared(part, trained) for part in found.values())


def test_a_record_that_is_cut_short_errs_on_the_safe_side(monkeypatch):
    monkeypatch.setattr(seen, "MOST_KEYS", 100)
    first, before = parts(noise(1000), test=0.05)
    _, after = parts(pd.concat([noise(1000), noise(1000, seed=1)]), earlier=first, test=0.05, seed=1)
    assert len(first.seen.to_json()["trained"]) < 2000
    assert (shared(after["test"], before["train"]), len(after["test"]) > 50) == (0, True)


def test_the_same_data_is_split_as_it_was():
    first, before = parts(noise(200), test=0.2, validation=0.1)
    _, after = parts(noise(200), earlier=first, test=0.2, validation=0.1)
    assert all(after[name].equals(part) for name, part in before.items())


@pytest.mark.parametrize("fold", [None, Fold(1, 4)])
@pytest.mark.parametrize(
    "rows",
    [
        pd.concat([noise(100)] * 4).assign(id=range(400)),
        pd.concat([noise(300).assign(y="a"), *[noise(9, seed=1).assign(y="b")] * 30]),
        pd.concat([noise(100, columns=1).assign(f0=lambda rows: [f"text {n}" for n in rows.index])] * 3),
    ],
    ids=["with an identifier", "oversampled", "text"],
)
def test_copies_stay_on_one_side(rows, fold):
    text = {"text": ["f0"]} if "f1" not in rows else {}
    _, found = parts(rows, fold=fold, test=0.2, validation=0.1, **text)
    contents = [part.drop(columns="id", errors="ignore") for part in found.values()]
    assert not any(shared(one, other) for one, other in itertools.combinations(contents, 2))
    assert 0.1 < len(found["test"]) / len(rows) < 0.3


def test_copies_in_arrays_stay_on_one_side():
    x = np.tile(np.random.default_rng(0).integers(0, 256, (50, 16), np.uint8), (3, 1))
    data = prepare({"test": 0.2}, signature(), x=x, y=np.arange(150) % 2)
    assert not set(data.train.rows % 50) & set(data.test.rows % 50)


@pytest.mark.parametrize("sizes", [(3, 4), (5, 5, 4), (60,)])
def test_repeats_that_chance_explains_are_left_alone(sizes):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({f"c{n}": rng.integers(0, size, 1000) for n, size in enumerate(sizes)})
    _, found = parts(rows.assign(y=rows.c0 % 2), test=0.2)
    assert (len(found["test"]), shared(found["test"], found["train"]) > 190) == (200, True)


def test_an_ordered_split_leaves_copies_alone():
    _, found = parts(pd.concat([noise(50)] * 2, ignore_index=True), test=10, split="ordered")
    assert found["test"].index.tolist() == list(range(90, 100))


@pytest.mark.parametrize("fold", [None, *(Fold(number, 3) for number in range(3))])
@pytest.mark.parametrize("split", ["shuffled", "ordered"])
def test_a_group_stays_on_one_side_and_is_no_feature(fold, split):
    rows = noise(300).assign(patient=np.random.default_rng(0).zipf(1.5, 300) % 40)
    data, found = parts(rows, fold=fold, group="patient", test=0.2, validation=0.1, split=split)
    assert not any(set(a.patient) & set(b.patient) for a, b in itertools.combinations(found.values(), 2))
    assert (len(found), "patient" in data.preprocessing.columns) == (3 + bool(fold), False)


def test_new_rows_of_a_group_that_was_trained_on_are_not_held_out():
    rows = noise(400).assign(patient=np.arange(400) % 40)
    first, before = parts(rows[:200], group="patient", test=0.2)
    _, after = parts(rows, earlier=first, group="patient", test=0.2, seed=5)
    assert set(after["test"].patient) == set(before["test"].patient)


def test_an_array_can_hold_the_groups_the_times_and_the_weights():
    x, y = plane(60)
    arrays = {"features": x, "y": y, "site": np.arange(60) % 6, "when": -np.arange(60), "w": np.arange(60.0)}
    section = {"group": "site", "time": "when", "weight": "w", "split": "ordered", "test": 10}
    data = prepare(section, signature(), x=arrays)
    assert (set(data.test.rows % 6), len(data.train) + len(data.test)) == ({1}, 59)


def test_too_few_groups_are_named():
    with pytest.raises(gc.GraphcError, match="only 2 groups, too few for 3 folds"):
        parts(noise(40).assign(site=[1, 2] * 20), fold=Fold(0, 3), group="site")


@pytest.mark.parametrize("spell", [lambda days: days.strftime("%d/%m/%Y"), lambda days: days.dayofyear])
def test_the_latest_rows_are_held_out(spell):
    days = pd.Timestamp("2023-01-01") + pd.to_timedelta(np.random.default_rng(0).integers(0, 50, 200), "D")
    rows = noise(200).assign(when=spell(days)).set_axis(days)
    _, found = parts(rows.reset_index(drop=True), time="when", split="ordered", test=0.2, validation=0.2)
    train, validation, test = (days[part.index] for part in found.values())
    assert train.max() < validation.min() <= validation.max() < test.min()


def rare_positives(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(3009, 5)) + 0.8 * (np.arange(3009) < 9)[:, None] * [1, 1, 1, 1, 0]
    return pd.DataFrame(x).add_prefix("f").assign(y=(np.arange(3009) < 9).astype(int))


@pytest.mark.parametrize("fold", [None, Fold(0, 3)])
def test_validation_holds_a_rare_class(fold):
    _, found = parts(rare_positives(0), fold=fold, validation=0.02)
    assert found["validation"].y.sum() == 1
    assert fold or len(found["validation"]) == 60


def test_validation_that_lacks_a_class_chooses_no_epoch(tmp_path):
    model = trained_from_init(tmp_path, rare_positives(0), "y", "split=ordered", epochs=4)
    assert (model.history.best_epoch, len(model.history["val_loss"])) == (None, 4)


def test_the_starting_weights_compete_as_epoch_0(tmp_path):
    model = line()
    fit(model, *plane(), optimizer=gc.SGD(0.1), epochs=50)
    good = bits(model)
    history = fit(model, *plane(seed=1), optimizer=gc.Adam(0.5), validation=0.2, early_stopping=True, epochs=3)
    assert (history.best_epoch, bits(model)) == (0, good)
    model.save(tmp_path / "kept.safetensors")
    assert graphc("inspect", tmp_path / "kept.safetensors", "--json").json["best_epoch"] == 0


def test_random_weights_do_not_compete():
    history = fit(line(), *plane(), optimizer=gc.Adam(30), validation=0.2, early_stopping=True, epochs=2)
    assert history.best_epoch > 0


@pytest.mark.parametrize("change", ["none", "appended", "sorted"])
def test_a_model_of_version_1_finds_its_rows_or_says_that_it_cannot(tmp_path, change):
    shutil.copytree(OLD_FILES / "table", tmp_path, dirs_exist_ok=True)
    rows, model = pd.read_csv(tmp_path / "rows.csv", dtype=str), gc.load(tmp_path / "model.safetensors")
    changed = {"none": rows, "appended": pd.concat([rows, rows[:7].assign(area="70")]), "sorted": rows[::-1]}[change]
    changed.to_csv(tmp_path / "rows.csv", index=False)
    if change == "sorted":
        with pytest.raises(gc.GraphcError, match="kept no record of its rows"):
            model.evaluate(part="validation")
    else:
        assert model.evaluate(part="validation")["loss"] == pytest.approx(model.history["val_loss"][-1], rel=1e-4)


@pytest.mark.parametrize("large", [[50_000] * 2, [50_000] * 15, 50_000 + 999 * np.arange(8)])
def test_large_targets_that_are_repeated_or_many_are_data(large):
    rows = noise(2000).assign(y=lambda rows: 100 + rows.f0)
    rows.loc[: len(large) - 1, "y"] = large
    assert sum(map(len, parts(rows, normalize="robust", validation=0.1)[1].values())) == 2000


@pytest.mark.parametrize(("row", "trained", "can_choose"), [(0, 179, True), (199, 180, False)])
def test_a_slip_in_a_target_is_not_learned_but_is_scored(row, trained, can_choose):
    rows = noise(200).assign(y=lambda rows: rows.f0.mask(rows.index == row, 99_999))
    data, _ = parts(rows, normalize="robust", validation=20, split="ordered")
    assert (len(data.train), len(data.validation), data.validation_can_choose) == (trained, 20, can_choose)
    assert ("to keep it" in "".join(data.summary)) == can_choose


@pytest.mark.parametrize("part", ["validation", "test"])
def test_held_out_data_that_repeats_training_rows_gets_a_warning(part):
    held = {part: pd.concat([noise(200)[:30], noise(70, seed=1)])}
    with pytest.warns(gc.GraphcWarning, match=f"30 of the 100 {part} rows are copies"):
        first, _ = parts(noise(200), **held)
    with pytest.warns(gc.GraphcWarning, match="30 of the 100"):
        parts(noise(200, seed=2), earlier=first, **held)


@pytest.mark.filterwarnings("error")
def test_held_out_rows_that_repeat_by_chance_get_none():
    rows = (noise(900, columns=5).drop(columns="y") > 0).astype(int).assign(y=lambda rows: rows.f0)
    prepare({"target": "y", "test": rows[600:]}, signature(), x=rows[:600])


@pytest.mark.parametrize("books", [np.arange(300) // 100, np.random.default_rng(0).permutation(300)])
def test_copies_that_differ_in_one_column_stay_on_one_side(books):
    data, found = parts(pd.concat([noise(100)] * 3).assign(batch=books), test=0.2)
    assert not set(found["train"].f0) & set(found["test"].f0)
    assert "200 rows that repeat another but for batch" in "".join(data.summary)


def test_init_proposes_a_group_and_notes_a_marker_in_the_target(tmp_path):
    rows = noise(200).assign(patient_id=np.arange(200) // 4, y=lambda rows: rows.f0.mask(rows.index < 9, -999))
    rows.to_csv(tmp_path / "data.csv", index=False)
    said = graphc("init", tmp_path / "data.csv", "--target", "y").stderr
    assert ("data.group=patient_id" in said, "-999 may mark a missing value in y" in said) == (True, True)


@pytest.mark.parametrize(("positives", "can_choose"), [(40, False), (300, True)])
def test_a_few_positives_choose_no_epoch(positives, can_choose):
    data, _ = parts(noise(1200).assign(y=np.arange(1200) < positives), validation=0.05)
    assert data.validation_can_choose == can_choose
