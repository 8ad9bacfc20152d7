"""What a column is taken for, however it is typed or written."""

import datetime as dt
import pickle
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import labelgraph as lg
from tests.samples import BUILDERS, METHODS, blobs, each

X, Y, TRUTH = blobs(60, spread=5)
NUMBERS = pd.DataFrame(X, columns=list("abcd"))
SHUFFLE = np.random.default_rng(0).permutation(60)


def encoded(cells, **kinds):
    return lg.TableEncoder(**kinds).fit_transform(pd.DataFrame({"x": cells}))


def kind_of(cells, name="x"):
    frame = pd.DataFrame({"a": 0.5 * np.arange(len(cells)), name: cells})
    return lg.TableEncoder().fit(frame).columns_["kind"][1]


@pytest.mark.parametrize(
    ("name", "ids"),
    [("n", range(60)), ("ticket", 500 + SHUFFLE), ("userId", SHUFFLE**2), (4, range(60, 0, -1))],
)
def test_ids_among_numbers_are_left_out(name, ids):
    frame = pd.concat([pd.DataFrame(X), pd.Series(ids, name=name)], axis=1)
    with pytest.warns(UserWarning, match=f"{name!r} looks like row ids"):
        assert_array_equal(lg.TableEncoder().fit_transform(frame), X)
    assert_array_equal(lg.TableEncoder(numeric=[name]).fit_transform(frame), frame)


def test_numbers_that_only_resemble_ids_are_features():
    assert kind_of(range(1960, 2020), "year") == kind_of(SHUFFLE**2, "price") == "number"
    for table in (NUMBERS.rank(), pd.DataFrame({"n": range(60)}), np.c_[X, np.arange(60)]):
        assert_array_equal(lg.TableEncoder().fit_transform(table), table)


def test_a_model_holds_no_cell_of_a_column_that_was_left_out(tmp_path):
    frame = NUMBERS.assign(key=[f"secret{at}z" for at in SHUFFLE], same="secret")
    with pytest.warns(UserWarning, match="'key' looks like row ids"):
        lg.save(lg.TableEncoder().fit(frame), tmp_path / "encoder")
    with zipfile.ZipFile(tmp_path / "encoder") as archive:
        assert not any(b"secret" in archive.read(name) for name in archive.namelist())


@pytest.mark.parametrize("codes", [[3, 10, 200], ["3", "10", "200"], [0.5, 1.0, 7.5]])
def test_a_categorical_is_categories(codes):
    features = encoded(pd.Categorical(np.array(codes)[TRUTH]))
    assert_array_equal(features @ features.T, TRUTH[:, None] == TRUTH)


TOPICS = {
    "emoji": ("", "ok so", ["😀 🥳", "😢 💀", "🇳🇴 🇧🇷"]),
    "Thai": ("", "และ ของ ที่", ["แมว หมา", "ฝน ลม", "เงิน ทอง"]),
    "Khmer": ("", "និង នៃ", ["ឆ្មា ឆ្កែ", "ភ្លៀង ខ្យល់", "លុយ មាស"]),
    "Japanese": ("", "これ です", ["ねこ いぬ", "雨 風", "マネー ゴールド"]),
    # These words differ only in their vowel signs.
    "Hindi": (" ", "और का है", ["दिल मिल", "दाल माल", "दोल मोल"]),
}


@pytest.mark.parametrize("script", TOPICS)
def test_text_in_any_script(script):
    (joint, common, topics), rng = TOPICS[script], np.random.default_rng(0)
    rows = [[*rng.choice(topics[k].split(), 4), *rng.choice(common.split(), 3)] for k in TRUTH]
    features = encoded([joint.join(rng.permutation(row)) for row in rows])
    likeness = (features @ features.T).toarray() - 2 * np.eye(60)
    assert_array_equal(TRUTH[likeness.argmax(axis=1)], TRUTH)


@pytest.mark.parametrize(
    "write",
    [
        lambda row: str(row.tolist()),
        lambda row: str(list(row)),
        lambda row: str(tuple(row.tolist())),
        lambda row: np.array2string(row, max_line_width=20),
        lambda row: repr(row.astype("f4")),
        lambda row: " ".join(map(str, row)),
        lambda row: "{" + ",".join(map(str, row)) + "}",
    ],
)
def test_an_embedding_that_was_written_as_text(write):
    found = encoded([None, *map(write, X[1:])])
    assert_allclose(found, [X[1:].mean(axis=0), *X[1:]], atol=1e-6)


def test_an_embedding_that_numpy_cut_short_is_refused():
    with pytest.raises(ValueError, match="Row 0, column 'x': the list was cut short"):
        encoded([str(np.resize(row, 2000)) for row in X])


MOMENTS = pd.Series(pd.date_range("2021-01-01", periods=60, freq="401h"))


@pytest.mark.parametrize(
    "form",
    [
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y, %H:%M:%S",
        "%d-%b-%y %H:%M",
        "%A, %B %d, %Y at %I:%M%p",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%Y-%m-%dT%H:%M:%S.000+02:00",
        "%Y年%m月%d日 %H:%M",
    ],
)
def test_a_date_that_has_one_reading(form):
    assert_array_equal(encoded(MOMENTS.dt.strftime(form)), encoded(MOMENTS))


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["01/02/2024", "03/04/2024"], "day first, or the month first.*dayfirst=True"),
        (["24/01/15", "24/02/28"], "day first, or the year first"),
        (["25/12/2023", "26/12/2023", "12/27/2023"], "Row 2.*'12/27/2023' is not a date"),
        (["$5", "$6", "€7"], "Row 2.*'€7' is among numbers whose unit is '\\$'"),
    ],
)
def test_a_column_that_has_two_readings(cells, cause):
    with pytest.raises(ValueError, match=cause):
        encoded(cells)


def test_new_rows_are_read_as_those_of_the_fit_were(tmp_path):
    frame = pd.DataFrame({"day": MOMENTS.dt.strftime("%d/%m/%Y"), "mass": "2 kg"})
    frame["mass"] = [f"{at / 2} kg" for at in SHUFFLE]
    lg.save(encoder := lg.TableEncoder().fit(frame), tmp_path / "encoder")
    written = pd.DataFrame({"day": ["01/02/2022"], "mass": ["3 kg"]})
    typed = pd.DataFrame({"day": [dt.date(2022, 2, 1)], "mass": [3]})
    assert_array_equal(lg.load(tmp_path / "encoder").transform(written), encoder.transform(typed))
    with pytest.raises(ValueError, match="'3 lb' is among numbers whose unit is 'kg'"):
        encoder.transform(written.assign(mass="3 lb"))


@pytest.mark.parametrize("typed", [False, True])
def test_a_date_that_stands_for_no_end_is_a_gap(typed):
    days = np.where(SHUFFLE < 40, "9999-12-31", MOMENTS.dt.strftime("%Y-%m-%d"))
    found = encoded(days.astype("datetime64[s]") if typed else days)
    assert_array_equal(found, encoded(MOMENTS.dt.normalize().mask(SHUFFLE < 40)))


def test_durations_and_amounts_that_were_written_as_text():
    spans = pd.Series(pd.to_timedelta(SHUFFLE * 5000 - 9000, "s"))
    assert_array_equal(encoded(spans.astype(str)), encoded(spans))
    assert_array_equal(encoded(MOMENTS.dt.strftime("%I:%M %p")), encoded(MOMENTS.dt.time))
    assert encoded(["$1,200.50", "-$3", "($4)", "7"]).ravel().tolist() == [1200.5, -3, -4, 7]
    assert encoded(["5%", "7.5 %"]).ravel().tolist() == [5, 7.5]
    assert encoded(["3G", "5G"], numeric="x").ravel().tolist() == [3, 5]
    assert kind_of(["$5", "$20", "free"] * 3) == "category"
    assert kind_of(["3G", "4G", "5G"]) == kind_of(["1st", "2nd", "3rd"]) == "category"


def test_the_fields_of_a_struct_are_columns():
    inner = pl.struct("c", "d").alias("far")
    nested = pl.from_pandas(NUMBERS).select("a", near=pl.struct("b", inner))
    encoder = lg.TableEncoder().fit(nested)
    assert encoder.columns_["column"].tolist() == ["a", "near.b", "near.far.c", "near.far.d"]
    assert_array_equal(encoder.transform(nested.to_arrow()), X)
    assert_array_equal(lg.TableEncoder(ignore="near").fit_transform(nested), X[:, :1])


def test_the_gaps_of_sparse_columns_are_gaps():
    holed = (NUMBERS + 50).mask(X > 5)
    expected = lg.TableEncoder().fit_transform(holed)
    assert_array_equal(lg.TableEncoder().fit_transform(holed.astype("Sparse[float]")), expected)


@pytest.mark.parametrize(("name", "finding"), [("Total", "is called"), ("Summe", "holds the sums")])
def test_a_row_of_totals_is_refused(name, finding):
    frame = NUMBERS.rename(index="r{}".format)
    frame.loc[name] = frame.sum()
    for table in (frame, frame.reset_index()):
        with pytest.raises(ValueError, match=f"the last, {finding}"):
            lg.GraphClassifier().fit(table, [*Y, -1])
    assert kind_of(["total", "partial", "total"]) == "category"


def test_very_many_categories_stay_apart_in_few_features():
    codes = np.r_[np.arange(60_000) // 3, [-1] * 1000]
    tracemalloc.start()
    features = encoded(pd.Categorical(codes))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert features.shape[1] == 33
    assert peak < 1000 * len(codes)
    assert_array_equal(features[:60_000:3], features[1:60_000:3])
    squared = np.square(np.diff(features[::3], axis=0)[:20_000]).sum(axis=1)
    assert (squared.min() > 0.3, squared.mean()) == (True, pytest.approx(2, abs=0.02))


@pytest.mark.parametrize("cells", [X[:, 0], [f"a {at % 7} b {at % 9}" for at in range(60)]])
def test_features_carry_their_index_and_a_part_of_them_does_not(cells):
    features = encoded(pd.Series(cells, SHUFFLE))
    assert_array_equal(pickle.loads(pickle.dumps(features)).row_index, SHUFFLE)
    assert getattr(features[SHUFFLE], "row_index", None) is None


@pytest.mark.parametrize("cells", [X[:, 0], [f"{k} {k}x {k}y n{at}" for at, k in enumerate(TRUTH)]])
def test_a_series_finds_its_rows_through_a_pipeline(cells):
    frame, y = pd.DataFrame({"x": cells}, SHUFFLE + 100), pd.Series(Y, SHUFFLE + 100)
    pipeline = make_pipeline(lg.TableEncoder(), lg.Harmonic())
    expected = pipeline.fit(frame, Y)[-1].transduction_
    assert_array_equal(pipeline.fit(frame, y[y >= 0].sort_index())[-1].transduction_, expected)


MIXED = NUMBERS.assign(n=range(60), shop=pd.Categorical(SHUFFLE % 3))


@each([*METHODS, *BUILDERS[:2]])
@pytest.mark.filterwarnings("ignore:Column 'n' looks like row ids")
def test_every_estimator_reads_a_frame_as_the_encoder_does(kind, tmp_path):
    features = np.asarray(lg.TableEncoder().fit_transform(MIXED))
    lg.save(kind().fit(MIXED, Y), tmp_path / "model")
    found, expected = lg.load(tmp_path / "model"), kind().fit(features, Y)
    if kind in BUILDERS:
        assert_array_equal(found.neighbors_, expected.neighbors_)
    else:
        assert_array_equal(found.predict_proba(MIXED[::-1]), expected.predict_proba(features[::-1]))


@pytest.mark.filterwarnings("ignore:Column 'n' looks like row ids")
def test_the_graph_of_an_encoded_frame_takes_no_raw_rows_by_itself():
    graph = lg.KNNGraph().fit(MIXED).to_graph()
    expected = lg.Harmonic().fit(MIXED, Y).predict_proba(MIXED)
    assert_allclose(lg.Harmonic(graph).fit(MIXED, Y).predict_proba(MIXED), expected)
    with pytest.raises(ValueError, match="shop=0"):
        lg.Harmonic(graph).fit(None, Y).predict(MIXED)


def test_columns_that_are_named_by_other_numbers_are_refused():
    for fitted in (pd.DataFrame(X), pd.DataFrame(X).mask(X > 6)):
        with pytest.raises(ValueError, match="no column 0"):
            lg.Harmonic().fit(fitted, Y).predict(pd.DataFrame(X, columns=[1, 2, 3, 4]))


def test_new_rows_for_a_fit_on_numbers_may_have_gaps_and_no_words():
    model, filled = lg.Harmonic().fit(NUMBERS, Y), NUMBERS.assign(b=NUMBERS["b"].median())
    assert_allclose(model.predict_proba(NUMBERS.assign(b="n/a")), model.predict_proba(filled))
    with pytest.raises(ValueError, match="Row 0, column 'b': 'tall' is not a finite number"):
        model.predict(NUMBERS.assign(b="tall"))


@pytest.mark.filterwarnings("ignore:Column 'x' looks like row ids")
def test_intervals_and_telephone_numbers_are_no_numbers():
    assert kind_of(pd.cut(SHUFFLE, 4).astype(str)) == "category"
    assert kind_of([f"+44 20 79{at % 3}6 {at:04}" for at in SHUFFLE]) == "unused"
    with pytest.raises(ValueError, match="'1 234,5' is not a plain number"):
        kind_of(["1 234,5", "12 000"])


@pytest.mark.parametrize(
    "values",
    [
        ["0", "1", "2", "3+"],
        [*range(1, 23), "X", "Y", "MT"],
        [True, False, "Unknown"],
        ["2.3.10", "2.3.11", "2.4.10", "3.0.1"],
        ["AA", "Aa", "aa"],
        ["AA", "Aa", "aa", "BB", "Bb"],
        ["AaBb", "AABB", "aabb"],
    ],
)
def test_few_values_of_any_form_are_a_category_each(values):
    codes = SHUFFLE % len(values)
    features = encoded(np.array(values, object)[codes])
    assert_array_equal(features @ features.T, codes[:, None] == codes)


def test_case_is_ignored_in_typed_answers_and_in_codes_that_have_one():
    assert encoded(["Y", "y", "N", "n"]).tolist() == [[0, 1], [0, 1], [1, 0], [1, 0]]
    encoder = lg.TableEncoder().fit(["AA", "Aa", "aa", "NY"])
    assert encoder.transform(["aA", "ny", "Aa"]).tolist() == [[0] * 4, [0, 0, 0, 1], [0, 1, 0, 0]]


def test_a_word_among_many_numbers_is_still_refused():
    with pytest.raises(ValueError, match="Row 60, column 'x': 'tall' is not a finite number"):
        encoded([*X[:, 0], "tall"])


@pytest.mark.filterwarnings("ignore:Column .* looks like row ids")
def test_a_name_such_as_number_marks_an_id_only_if_the_values_were_issued():
    rng = np.random.default_rng(0)
    for low, high in (500, 9000), (1000, 9999), (2000, 5_000_000):
        assert kind_of(rng.integers(low, high, 300), "reynolds_number") == "number"
    for ids in rng.integers(10**7, 10**8, 300), 3 * rng.permutation(300), SHUFFLE + 7:
        assert kind_of(ids, "order_number") == "unused"


def test_distinct_words_are_text_if_nothing_else_is_used():
    rng, endings = np.random.default_rng(0), np.array(["ologist", "wright", "monger"])[TRUTH]
    words = ["".join(rng.choice([*"bdklmaeiou"], 4)) + end for end in endings]
    assert np.mean(lg.Harmonic().fit(words, Y).transduction_ == TRUTH) > 0.9
    with pytest.raises(ValueError, match="looks like row ids"):
        encoded([f"A-{at}x" for at in SHUFFLE])


@pytest.mark.parametrize(
    "items",
    [
        [None, *X[1:]],
        [12345, *(f"{k} {k}x {k}y n{at}" for at, k in enumerate(TRUTH[1:]))],
        [[f"a{k}", f"b{k}", f"c{at % 5}"][: 2 + at % 2] for at, k in enumerate(TRUTH)],
        NUMBERS.to_dict("records"),
    ],
)
@pytest.mark.filterwarnings("ignore::labelgraph.UnreachedWarning")
def test_a_list_is_read_as_a_series_is(items):
    found, expected = (lg.Harmonic().fit(one, Y) for one in (items, pd.Series(items)))
    assert_array_equal(found.label_distributions_, expected.label_distributions_)
    assert_array_equal(found.predict_proba(items), expected.predict_proba(pd.Series(items)))


class Picture:
    """Like an image of PIL, it has no text but its description."""


@pytest.mark.parametrize(
    ("cell", "cause"), [(Picture(), "a Picture object"), (b"\xff\xd8\0" * 50, "binary data")]
)
def test_objects_are_not_read_by_how_they_print(cell, cause):
    for given in (NUMBERS.assign(x=[None, *[cell] * 59]), [None, *[cell] * 59]):
        with pytest.raises(ValueError, match=f"Row 1, column .*: it holds {cause}"):
            lg.GraphClassifier().fit(given, Y)
    assert kind_of([b"ant", b"b\xe9e", None, pd.NA, pd.NaT, np.True_] * 3) == "category"


@pytest.mark.parametrize("cell", [None, np.nan, {}, {"far": None}])
@pytest.mark.parametrize("shop", [{}, {"shop": pd.Categorical(SHUFFLE % 2)}])
def test_a_struct_that_no_new_row_has_is_gaps(cell, shop):
    structs = [{"p": p, "far": {"q": q}} for p, q in X[:, :2]]
    frame = NUMBERS.assign(s=structs, **shop)
    model, beside_others = lg.Harmonic().fit(frame, Y), frame.assign(s=[None, *structs[1:]])
    expected = model.predict_proba(beside_others)[:1]
    assert_allclose(model.predict_proba(frame[:1].assign(s=[cell])), expected)


def test_string_views_are_text():
    shops = pa.array(["abc"[k] for k in TRUTH], pa.string_view())
    labels = pa.array([None if k < 0 else f"k{k}" for k in Y], pa.string_view())
    table, expected = pa.table({"shop": shops, "x": X[:, 0]}), [f"k{k}" for k in TRUTH]
    typed = table.to_pandas(types_mapper=pd.ArrowDtype)
    for given, y in (table, labels), (typed, pd.Series(pd.arrays.ArrowExtensionArray(labels))):
        assert lg.Harmonic().fit(given, y).predict(given).tolist() == expected
