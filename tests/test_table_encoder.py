"""Tables of numbers, categories, dates, text and gaps."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import normalize
from sklearn.utils.estimator_checks import parametrize_with_checks

import labelgraph as lg
from labelgraph.model_selection import LabelKFold, draw_labels, hidden_label_scorer
from tests.samples import blobs, mixed_table

CONTAINERS = {
    "pandas": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "categorical": lambda frame: frame.astype({"town": "category"}),
    "polars": pl.from_pandas,
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
    "pyarrow": pa.table,
}


@parametrize_with_checks([lg.TableEncoder()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("container", CONTAINERS)
def test_neither_the_container_nor_any_order_matters(container):
    frame, rng = mixed_table()[0], np.random.default_rng(0)
    expected = lg.TableEncoder().fit_transform(frame)
    rows, columns = rng.permutation(len(frame)), rng.permutation(frame.shape[1])
    shuffled = CONTAINERS[container](frame.iloc[rows, columns].reset_index(drop=True))
    encoder = lg.TableEncoder().fit(shuffled)
    assert_allclose(encoder.transform(shuffled), expected[rows], atol=1e-5)
    assert_allclose(encoder.transform(frame.assign(extra="x")), expected, atol=1e-5)


def test_it_says_what_was_done_to_each_column():
    frame = mixed_table()[0]
    frame = frame.assign(tag=[f"p{at}" for at in range(200)], n=range(200), void=None, skip=1)
    with pytest.warns(UserWarning, match="'tag', 'n' looks like row ids"):
        encoder = lg.TableEncoder(ignore="skip").fit(frame)
    report = encoder.columns_.set_index("column")
    kinds = ["number", "number", "category", "number", "date", "text", "vector", *["unused"] * 4]
    assert report["kind"].tolist() == kinds
    assert report["gaps"][:7].tolist() == frame.isna().sum()[:7].tolist()
    assert f"median, {frame['age'].median():g}" in report["treatment"]["age"]
    features = encoder.transform(frame.iloc[:, :7])
    assert features.shape[1] == report["features"].sum() == len(encoder.get_feature_names_out())
    with pytest.raises(ValueError, match="no column 'town'"):
        encoder.transform(frame.drop(columns="town"))


def test_numbers_alone_keep_their_units_and_gaps_get_the_median():
    X = np.array([[1, 10], [np.nan, 30], [4, 50], [9, 70]], np.float32)
    found = lg.TableEncoder().fit_transform(X)
    assert_allclose(found, [[1, 0, 10], [4, np.std([1, 4, 9]), 30], [4, 0, 50], [9, 0, 70]], 1e-6)


def test_units_do_not_matter_and_an_outlier_does_not_flatten_the_rest():
    frame = mixed_table()[0][["income", "town"]]
    encoder = lg.TableEncoder()
    expected = encoder.fit_transform(frame)
    moved = frame.assign(income=frame["income"] * 1e6 - 5)
    assert_allclose(encoder.fit_transform(moved), expected, atol=1e-5)
    frame.loc[0, "income"] = 1e12
    assert encoder.fit_transform(frame)[1:, 0].std() > 0.3


def test_spellings_are_one_category_and_a_new_one_is_equally_far_from_all():
    frame = pd.DataFrame({"town": ["São Paulo", "sa\u0303o  paulo ", "Rome", None, ""]})
    encoder = lg.TableEncoder().fit(frame)
    assert encoder.get_feature_names_out().tolist() == ["town=", "town=rome", "town=são paulo"]
    assert_array_equal(encoder.transform(frame).argmax(axis=1), [2, 2, 1, 0, 0])
    assert not encoder.transform(pd.DataFrame({"town": ["Lima"]})).any()
    with pytest.warns(UserWarning, match="In 30 rows, column 'town' has a category that the fit"):
        encoder.transform(pd.DataFrame({"town": ["Roma"] * 30}))


def test_the_words_of_a_text_are_scikit_learns_tf_idf():
    texts = mixed_table()[0]["remark"].dropna().unique().tolist()
    peer = TfidfVectorizer(sublinear_tf=True, min_df=2, token_pattern=r"\w+")
    found = (encoder := lg.TableEncoder()).fit_transform(texts)
    is_word = ["~" not in name for name in encoder.get_feature_names_out()]
    assert_allclose(
        normalize(found[:, is_word]).toarray(), peer.fit_transform(texts).toarray(), atol=1e-6
    )


def test_an_embedding_keeps_its_shape():
    vectors = np.random.default_rng(0).normal(size=(30, 4)) * [1, 5, 25, 0]
    frame = pd.DataFrame({"vector": list(vectors)})
    assert_array_equal(lg.TableEncoder().fit_transform(frame), vectors)
    ratios = pdist(lg.TableEncoder().fit_transform(frame.assign(a=0))) / pdist(vectors)
    assert_allclose(ratios, ratios[0], rtol=1e-5)


def test_every_spelling_of_a_date_is_the_same_day():
    days = pd.date_range("2021-01-01", periods=40, freq="23D").to_series().reset_index(drop=True)
    encoder = lg.TableEncoder().fit(days.to_frame("day"))
    expected = pd.DataFrame(encoder.transform(days.to_frame("day")))
    expected.columns = encoder.get_feature_names_out()
    weekly = expected.filter(like="week").round(4).groupby(days.dt.dayofweek).nunique()
    assert weekly.shape == (7, 2) and (weekly == 1).all(axis=None)
    zoned = days.dt.tz_localize("Asia/Tokyo")
    for spelled in (
        days.dt.date,
        days.astype(str),
        days.dt.strftime("%Y/%m/%d"),
        zoned,
        zoned.astype(str),
        days.dt.to_period("D"),
    ):
        assert_array_equal(lg.TableEncoder().fit_transform(spelled.to_frame("day")), expected)
    others = pd.DataFrame({"a": days.diff(), "b": [dt.time(at % 24) for at in range(40)]})
    assert lg.TableEncoder().fit(others).columns_["kind"].tolist() == ["duration"] * 2


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1.5", "2", "heavy", "NA"], "Row 2, column 'x': 'heavy' is not a finite number"),
        ([1.5, 2, np.inf, 3], "Row 2, column 'x': 'inf'"),
        (["1,5", "2,25", "3", "4,5"], "Row 0, column 'x': '1,5' is not a plain number"),
        (["2024-01-31", "2024-02-01", "soon", None], "'soon' is not a date"),
        ([[1, 2], [3, 4], [5], None], "Row 2, column 'x': the list has 1 numbers"),
    ],
)
def test_a_cell_of_another_kind_is_located(cells, cause):
    with pytest.raises(ValueError, match=cause):
        lg.TableEncoder().fit(pd.DataFrame({"x": cells, "town": "Rome"}))


@pytest.mark.parametrize("informative", ["income", "town", "remark", "vector", "seen"])
def test_the_classifier_finds_the_column_that_matters(informative):
    frame, truth = mixed_table(300, informative=[informative])
    model = lg.GraphClassifier(effort="low").fit(frame, draw_labels(truth, per_class=25))
    assert np.mean(model.transduction_ == truth) > 0.85


def test_a_model_of_a_table_is_saved_and_speaks_of_the_users_columns(tmp_path):
    (frame, truth), (new, answer) = mixed_table(), mixed_table(60, seed=1)
    y = draw_labels(truth, per_class=15)
    model = lg.GraphClassifier().fit(pl.from_pandas(frame), y)
    assert model.feature_names_in_.tolist() == list(frame)
    assert model.n_features_in_ == len(model.feature_importances_) == 7
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert "3 of numbers, 1 of categories, 1 of dates, 1 of text, 1 of lists" in model.summary()
    assert model.score(new, answer) > 0.9
    assert_array_equal(model.predict(frame), model.transduction_)
    lg.save(model, tmp_path / "model"), lg.save(model.encoder_, tmp_path / "encoder")
    for again in (lg.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(again.predict_proba(new.iloc[:, ::-1]), model.predict_proba(new))
    assert (lg.load(tmp_path / "encoder").transform(new) != model.encoder_.transform(new)).nnz == 0
    quick, folds = lg.GraphClassifier(effort="low"), LabelKFold(2)
    assert cross_val_score(quick, frame, y, cv=folds, scoring=hidden_label_scorer).min() > 0.8


def test_a_frame_of_numbers_is_not_encoded_and_nan_is_a_gap():
    X, y, truth = blobs(150, spread=4)
    model = lg.GraphClassifier(effort="low").fit(pd.DataFrame(X).astype({0: object}), y)
    plain = lg.GraphClassifier(effort="low").fit(X, y)
    assert model.encoder_ is None
    assert_allclose(model.label_distributions_, plain.label_distributions_, atol=1e-12)
    holed, filled = X.copy(), X.copy()
    holed[::10, 1], filled[::10, 1] = np.nan, np.median(X[:, 1])
    assert_array_equal(plain.predict(holed), plain.predict(filled))
    for table in (holed, sp.csr_array(holed)):
        model = lg.GraphClassifier(effort="low").fit(table, y)
        assert np.mean(model.transduction_ == truth) > 0.9
        assert_array_equal(model.predict(table), model.transduction_)
    assert np.isnan(holed).sum() == 15
