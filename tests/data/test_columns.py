"""What each column is taken for, and the encoding that it gets."""

import numpy as np
import pandas as pd
import pytest
import yaml

import graphc as gc
from graphc_runtime.data import Calendar, Category, Number, Words, prepare
from graphc_runtime.data.containers import parse_number
from support.commands import graphc
from support.models import fit
from support.tables import from_init, signature, trained_from_init

ROWS = 240
RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=ROWS)
DAYS = pd.Timestamp("2023-01-01") + pd.to_timedelta(RNG.integers(0, 100, ROWS), "D")


def fitted(cells, name="c", model=None, **section):
    frame = pd.DataFrame({name: np.resize(cells, ROWS), "a": NOISE, "b": NOISE**2, "y": NOISE**3})
    return prepare({"target": "y", **section}, model or signature(), x=frame).preprocessing


def encoded(preprocessing, **cells):
    return preprocessing.encode(pd.DataFrame(cells).assign(a=0, b=0)).inputs["x"]


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("c", ["01185", "07145", "80331"], Category),
        ("customer_id", [7, 1002, 513, 88], Category),
        ("StoreID", [7, 1002, 513, 88], Category),
        ("zip", [90210, 10001], Category),
        ("c", ["0", "1", "2", "3+"], Category),
        ("c", ["2", "4", "more"], Category),
        ("c", ["SKU 12", "SKU 40"], Category),
        ("c", ["1st", "2nd", "3rd"], Category),
        ("c", ["2019-20", "2020-21", "2018-19"], Category),
        ("c", ["0.5", "007.25", "10"], Number),
        ("paid", [7, 1002, 513, 88], Number),
        ("day", np.arange(1, ROWS + 1), Number),
        ("depth_m", np.arange(ROWS), Number),
        ("Time (s)", np.arange(ROWS), Number),
        ("passenger", np.arange(1, ROWS + 1), None),
        ("X", np.arange(1, ROWS + 1), None),
        ("order_id", np.arange(ROWS) * 7 + 2**61, None),
    ],
)
def test_what_a_column_is_taken_for(name, cells, kind):
    assert {each.column: type(each) for each in fitted(cells, name).encoders}.get(name) is kind


def test_the_spec_can_say_that_codes_are_numbers():
    assert type(fitted(["01", "07", "12"], numeric=["c"]).encoders[0]) is Number


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["74 bhp", "103.5 bhp", "null bhp", "90"], [74, 103.5, np.nan, 90]),
        (["1,2 kg", "0,75 kg"], [1.2, 0.75]),
        (["1 year", "2 years"], [1, 2]),
        (["21°C", "-3°C"], [21, -3]),
        (["18.9 km/l", "20 km/l"], [18.9, 20]),
        (["USD 1,200.50", "USD -3", "-USD 4"], [1200.5, -3, -4]),
        (["1.200,50 EUR", "(3,25) EUR"], [1200.5, -3.25]),
        (["CHF 1'200.50", "CHF 8"], [1200.5, 8]),
        (["R$ 5.50", "R$ 7"], [5.5, 7]),
        ([" $ 1,200.50 ", " $ (3.00)", " $ -   "], [1200.5, -3, 0]),
        (["1 days 02:00:00", "0 days 00:00:01.5"], [93_600, 1.5]),
    ],
)
def test_amounts_are_numbers(cells, numbers):
    preprocessing = fitted(cells, normalize="none")
    expected = np.nan_to_num(numbers, nan=preprocessing.encoders[0].fill)
    np.testing.assert_allclose(encoded(preprocessing, c=cells)[:, 0], expected)


@pytest.mark.parametrize("cell", ["-", "--", "$", "()", "$ ()", "(3", "12 34 kg"])
def test_not_amounts(cell):
    assert parse_number(cell) is None


def test_another_unit_is_named():
    with pytest.raises(gc.GraphcError, match=r"row 1, column `c`: `55 kW` is not a number in `bhp`"):
        encoded(fitted(["74 bhp", "90 bhp"]), c=["70 bhp", "55 kW"])


def test_a_target_can_have_a_unit():
    frame = pd.DataFrame({"x": NOISE, "y": [f"EUR {100 + value:.2f}" for value in NOISE]})
    [target] = prepare({"target": "y"}, signature(), x=frame).preprocessing.targets.values()
    assert (target.task, target.offset[0]) == ("regression", pytest.approx(100, abs=0.3))


@pytest.mark.parametrize(
    ("labels", "section", "classes"),
    [
        (["EU", "NA", "AS", ""], {}, ("AS", "EU", "NA")),
        (["EMEA", "NA", "APAC"], {}, ("APAC", "EMEA", "NA")),
        (["EU", "NA", "AS"], {"missing": ["NA"]}, ("AS", "EU")),
        (["YES", "NA", "NO"], {}, ("NO", "YES")),
        (["cat", "NA", "dog"], {}, ("cat", "dog")),
        (["cat", "null", "?", "", "x"], {"usual_missing": False, "missing": ["x"]}, ("?", "cat", "null")),
    ],
)
def test_a_marker_can_be_a_class(labels, section, classes):
    frame = pd.DataFrame({"x": NOISE, "y": np.resize(labels, ROWS)})
    preprocessing = prepare({"target": "y", **section}, signature(), x=frame).preprocessing
    assert preprocessing.targets["out"].classes == classes
    assert len(preprocessing.encode(frame[frame.y.isin(classes)], targets=True)) == frame.y.isin(classes).sum()


def test_north_america_is_not_a_missing_cell():
    rows = encoded(fitted(["EU", "NA", "AS", ""]), c=["NA", ""])
    assert rows[:, :4].tolist() == [[0, 0, 0, 1], [1, 0, 0, 0]]


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H.%M.%S", "%b %d %Y", "%d%b%Y", "%Y年%m月%d日", "%A, %B %d, %Y"],
)
def test_dates_mean_the_same_however_they_are_written(form):
    iso, other = fitted(DAYS.strftime("%Y-%m-%d")), fitted(DAYS.strftime(form))
    assert other.inputs == iso.inputs
    assert Calendar("c", ("week",)) in iso.inputs["x"].encoders
    day = pd.DatetimeIndex(["2023-02-01"])  # alone, it could be read either way
    np.testing.assert_array_equal(encoded(other, c=day.strftime(form)), encoded(iso, c=day))


def test_dates_that_could_be_read_either_way_need_a_setting():
    cells = ["01/02/2023", "05/03/2023", "11/04/2023", "02/09/2023"]
    with pytest.raises(gc.GraphcError, match=r"could put the day or the month first\nhelp: set `data.date_order`"):
        fitted(cells)
    latest = fitted(cells, date_order="month_first").encoders[0]
    assert latest.spelled(latest.trained[1]) == "2023-11-04"


def test_a_cell_that_is_no_date_is_named():
    with pytest.raises(gc.GraphcError, match="row 3, column `c`: `2023-02-30` is not a date"):
        fitted([*DAYS[:3].strftime("%F"), "2023-02-30", *DAYS[4:].strftime("%F")])


def test_a_spec_written_by_hand_keeps_its_width_and_its_line():
    frame = pd.DataFrame({"gappy": np.where(NOISE > 1, np.nan, np.exp(3 * NOISE)), "city": np.arange(ROWS) % 50})
    frame = frame.assign(city="c" + frame.city.astype(str), when=pd.date_range("2020", periods=ROWS), y=NOISE)
    encoding = prepare({"target": "y"}, signature(), x=frame).preprocessing.inputs["x"]
    assert (encoding.shape, encoding.encoders[0].curve, encoding.encoders[0].limits) == ((51,), None, None)
    assert fitted(["2023-01-01", "2023-01-02"], model=signature(shape=(4,))).inputs["x"].shape == (4,)


def test_init_follows_a_trend_and_the_week(tmp_path):
    frame = pd.DataFrame({"sold": DAYS, "y": DAYS.dayofyear + 30 * (DAYS.weekday > 4) + NOISE})
    predicted = trained_from_init(tmp_path, frame, "y").predict({"sold": ["2023-04-11", "2023-04-15"]})
    np.testing.assert_allclose(predicted.ravel(), [101, 135], atol=10)


def test_init_learns_what_a_missing_cell_means(tmp_path):
    x = np.where(RNG.random(ROWS) < 0.3, np.nan, NOISE.round())
    model = trained_from_init(tmp_path, pd.DataFrame({"x": x, "y": np.isnan(x)}), "y")
    assert model.predict_labels({"x": [None, 0]}).tolist() == [True, False]


def test_init_embeds_many_categories_and_lets_a_column_be_corrected(tmp_path):
    town = np.arange(ROWS) % 40
    frame = pd.DataFrame({"town": [f"t{n}" for n in town], "floor": np.arange(ROWS) % 3, "y": town % 5 * 10 + NOISE})
    model = trained_from_init(tmp_path, frame, "y")
    assert model.members[0].params["embedding_0"]["kernel"].shape == (41, 16)
    assert model.evaluate(frame)["r2"] > 0.95
    data = yaml.safe_load((tmp_path / "spec.yaml").read_text())["data"]
    assert (data["numeric"], data["categorical"]) == (["floor"], ["town"])
    corrected = graphc("train", tmp_path / "spec.yaml", "--set", "data.categorical=[floor]", "-o", tmp_path / "model")
    assert "floor (3)" in corrected.stderr


@pytest.mark.parametrize("column", ["age", "y"])
def test_a_wild_cell_in_training_spoils_nothing(tmp_path, column):
    frame = pd.DataFrame({"age": 45 + 10 * NOISE, "b": NOISE[::-1], "y": 100 + 5 * NOISE})
    spoiled = frame.assign(**{column: frame[column].mask(frame.index == 7, 999_999)})
    assert trained_from_init(tmp_path, spoiled, "y").evaluate(frame)["r2"] > 0.95


def test_a_wild_cell_in_new_data_is_named_and_init_stays_in_range(tmp_path):
    frame, new = pd.DataFrame({"age": 45 + 10 * NOISE, "y": 100 + 5 * NOISE}), {"age": [40, 999_999]}
    by_hand = gc.Model(gc.Input() >> gc.Dense(1))
    fit(by_hand, frame, "y")
    with pytest.warns(gc.GraphcWarning, match="column `age` has 1 row .* such as 999999 in row 1"):
        by_hand.predict(new)
    with pytest.warns(gc.GraphcWarning, match="such as 999999 in row 1; clipped"):
        assert trained_from_init(tmp_path, frame, "y").predict(new)[1] < 130


def test_further_training_makes_room_for_later_values():
    first = fitted(np.arange(2010, 2020), normalize="robust")
    later = pd.DataFrame({"c": np.resize(np.arange(2020, 2030), ROWS), "a": NOISE, "b": NOISE**2, "y": NOISE})
    second = prepare({"target": "y", "normalize": "robust"}, signature(), x=later, fitted=first).preprocessing
    rows = encoded(second, c=[2012, 2028, 2029])[:, 0]
    assert (rows[0], rows[1] < rows[2]) == (encoded(first, c=[2012])[0, 0], True)


@pytest.mark.parametrize("sign", [1, -1])
def test_init_sees_into_a_long_tail(tmp_path, sign):
    size, other = np.random.default_rng(1).normal(size=(2, 1200))
    frame = pd.DataFrame({"income": sign * np.exp(8 + 3 * size), "b": other, "y": size + other > 0})
    assert trained_from_init(tmp_path, frame, "y", "test=0.2").evaluate()["accuracy"] > 0.93


@pytest.mark.parametrize(
    ("good", "bad", "filler", "space"),
    [
        ("दिल", "दाल", ["और", "यह", "है", "मेरा"], " "),
        ("上海", "海上", ["今天", "我们", "晚上", "海鲜"], ""),
        ("ดี", "ดู", ["วันนี้", "มาก", "ร้าน", "เดิน"], ""),
        ("👍", "👎", ["the", "film", "was"], " "),
        ("!", "?", ["the", "film", "was"], " "),
    ],
)
def test_every_script_and_symbol_gives_tokens(tmp_path, good, bad, filler, space):
    y = np.arange(ROWS) % 2
    texts = [space.join([*RNG.choice(filler, 6), [bad, good][label]]) for label in y]
    model = trained_from_init(tmp_path, pd.DataFrame({"msg": texts, "y": y}), "y", "test=0.2")
    assert model.evaluate()["accuracy"] > 0.9


def test_a_text_that_starts_with_a_combining_mark_is_its_own_row():
    preprocessing = fitted(["\u0301a b", "c"], text=["c"], model=signature(dtype="float32"))
    assert isinstance(preprocessing.encoders[0], Words)
    assert encoded(preprocessing, c=["c", "\u0301a b", "c"])[:, :-2].sum(1).tolist() == [1, 3, 1]


@pytest.mark.parametrize(("no", "yes"), [(0, 1), ("no", "yes"), (False, True), (1, 2), ("nein", "ja"), (-1, 1)])
def test_several_labels_each_get_a_sigmoid(tmp_path, no, yes):
    frame = pd.DataFrame({"a": NOISE, "b": NOISE[::-1]})
    frame = frame.assign(p=np.where(frame.a > 0, yes, no), q=np.where(frame.b > 0, yes, no))
    model, new = trained_from_init(tmp_path, frame, ["p", "q"], epochs=30), pd.DataFrame({"a": [2, -2], "b": [2, -2]})
    assert model.predict_labels(new).tolist() == [[yes, yes], [no, no]]
    assert (model.predict(new) > 0.5).tolist() == [[True, True], [False, False]]
    model.save(tmp_path / "model")
    new.to_csv(tmp_path / "new.csv", index=False)
    assert graphc("predict", tmp_path / "model", tmp_path / "new.csv").stdout.split()[1].startswith(f"{yes},{yes},")


def test_labels_that_overlap_get_sigmoids_by_default_and_refuse_a_softmax():
    x, y = np.stack([NOISE, NOISE[::-1]], 1), np.stack([NOISE > 0, NOISE[::-1] > 0], 1)
    plain = gc.Model(gc.Input() >> gc.Dense("auto"), data={"task": "classification"})
    fit(plain, x, y, optimizer=gc.Adam(0.1))
    assert plain.predict_probabilities(np.float32([[2, 2]])).min() > 0.9
    with pytest.raises(gc.GraphcError, match="ends in a softmax, which picks one label"):
        fit(gc.Model(gc.Input() >> gc.Dense("auto", activation="softmax")), x, y)


@pytest.mark.parametrize(
    ("values", "units", "task"),
    [
        ((9.99, 19.99), 1, "regression"),
        ((9.99, 19.99), None, "regression"),
        ((100, 250), 1, "regression"),
        ((0, 1), 1, "classification"),
        ((2, 4), 1, "classification"),
        ((9.99, 19.99), 2, "classification"),
    ],
)
def test_two_prices_are_a_quantity(values, units, task):
    frame = pd.DataFrame({"x": NOISE, "y": np.resize(values, ROWS)})
    assert prepare({"target": "y"}, signature(units=units), x=frame).preprocessing.targets["out"].task == task


@pytest.mark.parametrize("labels", [(1, 2, 3), (10, 20), (-1, 0, 1), (2**60, 2**60 + 1), (0, 1, 2)])
def test_an_arrays_labels_are_its_classes(labels):
    y = np.resize(labels, ROWS)
    model = gc.Model(gc.Input() >> gc.Dense("auto", activation="softmax"))
    fit(model, np.eye(3)[np.arange(ROWS) % len(labels)], y, optimizer=gc.Adam(0.1))
    assert (model.classes, model.predict_labels(np.eye(3)[: len(labels)]).tolist()) == (labels, list(labels))


@pytest.mark.parametrize("as_table", [False, True])
def test_assigned_weights_keep_the_meaning_of_their_inputs(as_table):
    x = RNG.integers(0, 256, (ROWS, 2), np.uint8)
    model, y = gc.Model(gc.Input(shape=[2]) >> gc.Dense(1)), x @ [1.0, -2.0] + 100
    model.params["dense_0"] = {"kernel": [[1], [-2]], "bias": [100]}
    x = pd.DataFrame(x, columns=["a", "b"]) if as_table else x
    fit(model, x, y, optimizer=gc.SGD(0), epochs=1)
    np.testing.assert_allclose(model.predict(x).ravel(), y)


def test_weights_that_were_only_looked_at_have_no_meaning_yet():
    model = gc.Model(gc.Input(shape=[2]) >> gc.Dense(1))
    kernel = model.params["dense_0"]["kernel"].copy()
    fit(model, x := RNG.integers(0, 256, (ROWS, 2), np.uint8), NOISE, optimizer=gc.SGD(0), epochs=1)
    np.testing.assert_allclose(model.predict(x), x / 255 @ kernel, atol=1e-5)


@pytest.mark.parametrize("rows", [3, ROWS])
def test_an_array_on_another_scale_is_named(rows):
    pixels = RNG.integers(1, 256, (ROWS, 2), np.uint8)
    shares, on_shares, on_bytes = np.float32(pixels / 255), *(gc.Model(gc.Input() >> gc.Dense(1)) for _ in "ab")
    for model, x in ((on_shares, shares), (on_bytes, np.float32(pixels))):
        fit(model, x if model is on_shares else pixels, NOISE, epochs=1)
        for _ in range(2):  # the second call takes the fast path
            model.predict(x[:rows])
    with pytest.warns(gc.GraphcWarning, match=r"has 2\d\d in row \d+, far outside the range of training"):
        on_shares.predict(np.float32(pixels[:rows]))
    with pytest.warns(gc.GraphcWarning, match="no value above 1, but the model was trained on bytes"):
        on_bytes.predict(shares[:rows])


def test_python_and_the_command_agree_on_a_target_with_a_large_offset(tmp_path):
    frame = pd.DataFrame({"x": NOISE, "t": 1_700_000_000 + (600 * NOISE).round()})
    model = trained_from_init(tmp_path, frame, "t", epochs=5)
    model.save(tmp_path / "model")
    written = graphc("predict", tmp_path / "model", tmp_path / "data.csv").stdout.split()[1:]
    np.testing.assert_allclose(model.predict(frame).ravel(), list(map(float, written)), rtol=0, atol=0.01)


def test_init_names_every_column(tmp_path):
    notes = [f"the parcel number {n} came very late" for n in range(ROWS)]
    frame = pd.DataFrame({"id": range(ROWS), "power": "74 bhp", "when": DAYS, "note": notes, "kind": "a", "y": NOISE})
    from_init(tmp_path, frame.assign(power=np.resize(["74 bhp", "90 bhp"], ROWS)), "y")
    spec = (tmp_path / "spec.yaml").read_text()
    for found in ("power (in bhp)", "when (trend, week)", "kind (1)", "text: [note]", "id (an identifier)"):
        assert found in spec


@pytest.mark.parametrize(("first", "last"), [(1945, 2005), (1962, 1971), (1920, 1965), (1995, 2024), (2020, 2030)])
def test_two_digit_years_get_the_century_of_their_column(first, last):
    days = pd.date_range(str(first), str(last), periods=ROWS).normalize()
    preprocessing = fitted(days.strftime("%d-%b-%y"), dates=["c"])
    for day in days[[0, -1]]:
        short, full = (encoded(preprocessing, c=[day.strftime(form)]) for form in ("%d-%b-%y", "%F"))
        np.testing.assert_array_equal(short, full)


def test_init_reads_numbers_that_spell_dates(tmp_path):
    from_init(tmp_path, pd.DataFrame({"date": DAYS.strftime("%Y%m%d"), "run_time": 2e8 + NOISE, "y": NOISE}), "y")
    assert yaml.safe_load((tmp_path / "spec.yaml").read_text())["data"]["dates"] == ["date"]


@pytest.mark.parametrize("cells", [["$5", "€7", "¥300"], ["5 USD", "6 USD", "7 EUR"], ["$5"] * 99 + ["£5"]])
def test_mixed_currencies_are_refused(cells):
    with pytest.raises(gc.GraphcError, match="the column's unit"):
        fitted(cells)


def test_new_data_must_keep_the_currency_but_may_change_its_spaces():
    dollars, power = fitted(["$200", "$400"]), fitted(["100\xa0bhp", "140 bhp"])
    assert np.ptp(encoded(dollars, c=["$300", "300", "300 USD"]), axis=0).max() == 0
    assert np.ptp(encoded(power, c=["120\xa0bhp", "120 bhp"]), axis=0).max() == 0
    with pytest.raises(gc.GraphcError, match=r"`¥300` is not a number in `\$`"):
        encoded(dollars, c=["¥300"])


@pytest.mark.parametrize(
    ("labels", "classes"), [(["Yes", "Yes", "yes", "YES", "No", "No", "no"], ("No", "Yes")), (["a", "A"], ("A", "a"))]
)
def test_spellings_of_a_word_are_one_class(labels, classes):
    data = prepare({"target": "y"}, signature(), x=pd.DataFrame({"a": NOISE, "y": np.resize(labels, ROWS)}))
    assert data.preprocessing.targets["out"].classes == classes
    assert ("yes as Yes" in "".join(data.summary)) == ("yes" in labels)
