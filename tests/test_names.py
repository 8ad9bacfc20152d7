"""Whatever has names is matched by name, and a blank of any container is a blank."""

import errno
import pickle
import zipfile
from decimal import Decimal
from uuid import UUID

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import sklearn
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph

import labelgraph as lg
from labelgraph.model_selection import LabelKFold, stability_curve
from tests.samples import blobs, weights

X, Y, TRUTH = blobs(90, 3, 5, spread=2.5)
NAMES = np.array(["ant", "bee", "cow", None], dtype=object)
FRAME = pd.DataFrame(X, [f"r{at}" for at in range(90)], [*"abcd"])
LABELS = pd.Series(NAMES[Y], FRAME.index)
EXPECTED = lg.Harmonic().fit(X, Y).label_distributions_
CONTAINERS = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "pyarrow": lambda frame: pa.table(frame.reset_index(drop=True)),
    "records": lambda frame: frame.to_records(index=False),
}

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("container", CONTAINERS)
def test_shuffling_all_that_has_names_changes_no_result(container, seed):
    rng, contain = np.random.default_rng(seed), CONTAINERS[container]

    def shuffled(data):
        data = data.sample(frac=1, random_state=rng)
        return data.sample(frac=1, axis=1, random_state=rng) if data.ndim == 2 else data

    def model(order):
        prior, widths = pd.Series([1, 2, 4], NAMES[:3]), pd.Series([1, 2, 1, 3.0], FRAME.columns)
        return lg.Harmonic(lg.KNNGraph(bandwidth=order(widths)), class_prior=order(prior))

    expected, rows = model(pd.Series.to_numpy).fit(FRAME, NAMES[Y]), shuffled(FRAME)
    y = shuffled(LABELS) if container == "pandas" else LABELS[rows.index].tolist()
    found = model(shuffled).fit(contain(rows), y)
    places = FRAME.index.get_indexer(rows.index)
    assert_allclose(found.label_distributions_, expected.label_distributions_[places], atol=1e-7)
    for other in CONTAINERS.values():
        new = shuffled(FRAME + 0.2)
        wanted = expected.predict_proba(new[FRAME.columns])
        assert_allclose(found.predict_proba(other(new)), wanted, atol=1e-7)
    truth, weight = pd.Series(NAMES[TRUTH], FRAME.index), pd.Series(range(90), FRAME.index)
    assert found.score(new, shuffled(truth), shuffled(weight)) == pytest.approx(
        expected.score(FRAME + 0.2, truth.to_numpy(), weight.to_numpy())
    )

    W = pd.DataFrame(weights(X).toarray(), FRAME.index, FRAME.index)
    expected = lg.Harmonic("precomputed").fit(W.to_numpy(), Y).label_distributions_
    matrix = shuffled(W)
    found = lg.Harmonic("precomputed").fit(matrix, shuffled(LABELS))
    assert_allclose(found.label_distributions_, expected[W.index.get_indexer(matrix.index)], 1e-6)
    edges = W.stack().rename_axis(["source", "target"]).rename("weight").reset_index()
    nodes = shuffled(LABELS).index
    graph = lg.Graph.from_edges(contain(shuffled(edges[edges["weight"] > 0])), nodes)
    found = lg.Harmonic(graph).fit(rows, shuffled(LABELS.dropna()))
    assert_allclose(found.label_distributions_, expected[places], atol=1e-7)


def test_numbers_as_names_are_names_too(tmp_path):
    lg.save(lg.Harmonic().fit(frame := pd.DataFrame(X), Y), tmp_path / "model")
    assert_allclose(lg.load(tmp_path / "model").predict_proba(frame[[2, 0, 3, 1]]), EXPECTED)


def test_a_missing_column_is_named_in_every_container():
    model = lg.Harmonic().fit(pl.from_pandas(FRAME), Y)
    for contain in CONTAINERS.values():
        with pytest.raises(ValueError, match="no column 'c'"):
            model.predict(contain(FRAME.rename(columns={"c": "e"})))


def test_a_series_may_list_only_the_labelled_rows():
    assert_allclose(lg.Harmonic().fit(FRAME, LABELS.dropna()[::-1]).label_distributions_, EXPECTED)
    with pytest.raises(ValueError, match="index of y has 'other'"):
        lg.Harmonic().fit(FRAME, pd.concat([LABELS.dropna(), pd.Series({"other": "ant"})]))


ORDER = np.random.default_rng(0).permutation(90)
NUMBERED = lg.Graph.from_edges(np.argwhere(weights(X).toarray()))


@pytest.mark.parametrize(
    ("graph", "rows", "y", "advice"),
    [
        (None, pd.DataFrame(X, ORDER), pd.Series(Y), r"y.reindex\(X.index\).*y.to_numpy"),
        (None, pd.DataFrame(X), pd.Series(Y, ORDER), r"y.reindex\(X.index\).*y.to_numpy"),
        (None, pd.DataFrame(X), LABELS, r"has 'r0'.*y.to_numpy"),
        (None, FRAME, LABELS.rename({"r7": "r07"})[::-1], "has 'r07', but that of X does not"),
        (None, FRAME.rename({"r7": "r6"}), LABELS.rename({"r7": "r6"})[::-1], "repeats 'r6'"),
        (NUMBERED, None, pd.Series(Y, ORDER), r"y.sort_index\(\).*y.to_numpy"),
        (NUMBERED, pd.DataFrame(X, ORDER), Y, r"X.sort_index\(\).*X.to_numpy"),
        (lg.Graph.from_edges([(0, 1)], ORDER), None, pd.Series(Y), r"y.reindex\(graph.nodes"),
        (lg.Graph.from_edges([("r0", "r1")], FRAME.index), X, LABELS[::-1], "X has no ids"),
        ("precomputed", pd.DataFrame(np.eye(90), columns=ORDER), Y, r"X\[X.index\]"),
        (
            "precomputed",
            pd.DataFrame(np.eye(90), FRAME.index, FRAME.rename({"r7": "r07"}).index[::-1]),
            Y,
            "no column for 'r7'",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_names_that_cannot_be_matched_never_fall_back_on_position(graph, rows, y, advice):
    with pytest.raises(ValueError, match=advice):
        lg.Harmonic(graph).fit(rows, y)


def test_values_with_no_names_keep_their_positions():
    for rows, y in ((FRAME, pd.Series(Y)), (X, pd.Series(Y, ORDER)), (pd.DataFrame(X, ORDER), Y)):
        assert_allclose(lg.Harmonic().fit(rows, y).label_distributions_, EXPECTED)


def test_updates_weights_and_groups_follow_the_names_of_y_where_x_has_none():
    model = lg.Harmonic().fit(X, LABELS)
    assert model.results().index.equals(LABELS.index)
    assert_allclose(model.update(LABELS[::-1]).label_distributions_, EXPECTED, atol=1e-7)
    truth, weight = pd.Series(NAMES[TRUTH], FRAME.index), pd.Series(range(90), FRAME.index)
    assert model.score(X, truth, weight[::-1]) == model.score(X, truth, np.arange(90))
    with pytest.raises(ValueError, match="sample_weight has no value"):
        model.score(X, truth, weight[1:])
    shuffled = pd.Series(Y).iloc[ORDER]
    with pytest.raises(ValueError, match="different orders"):
        lg.Harmonic().fit(pd.DataFrame(X), Y).update(shuffled)
    with pytest.raises(ValueError, match="X and groups have the same index in different orders"):
        lg.GraphClassifier().fit(pd.DataFrame(X), Y, shuffled)


def test_a_series_may_list_only_the_labelled_rows_of_a_numbered_graph():
    found = lg.Harmonic(NUMBERED).fit(None, pd.Series(Y)[Y >= 0][::-1])
    assert_array_equal(found.scores_, lg.Harmonic(NUMBERED).fit(None, Y).scores_)


def test_a_builders_graph_knows_the_ids_of_its_rows():
    graph, expected = lg.KNNGraph().fit(FRAME).to_graph(), lg.Harmonic().fit(FRAME, Y)
    for rows in (None, FRAME.iloc[ORDER]):
        model = lg.Harmonic(graph).fit(rows, LABELS.iloc[ORDER])
        assert_allclose(model.label_distributions_, EXPECTED[ORDER], atol=1e-7)
        assert_allclose(model.predict_proba(FRAME + 1), expected.predict_proba(FRAME + 1), 1e-6)
    assert lg.KNNGraph().fit(FRAME.rename({"r7": "r6"})).to_graph().nodes is None


DAYS = pd.date_range("2024-03-01", periods=90)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([(at // 9, f"c{at}") for at in range(90)], tupleize_cols=False),
        pd.MultiIndex.from_arrays([DAYS.tz_localize("Asia/Tokyo"), ORDER], names=["day", "n"]),
        DAYS.tz_localize("Europe/Oslo"),
        DAYS.to_period("D"),
        DAYS - DAYS[0],
        pd.Index(DAYS.date),
        pd.IntervalIndex.from_breaks(range(91)),
        pd.CategoricalIndex(FRAME.index, FRAME.index[::-1], ordered=True),
        pd.Index(2**62 + ORDER, "Int64"),
        pd.Index(FRAME.index, "string"),
        pd.Index([UUID(int=at) for at in range(90)]),
        pd.Index([bytes([at, 255]) for at in range(90)]),
        pd.Index([1.5, "a", Decimal("0.1"), frozenset([1]), *range(5, 91)]),
    ],
    ids=lambda index: f"{type(index).__name__} {index.dtype}",
)
def test_ids_keep_their_type_in_a_file(index, tmp_path):
    lg.save(lg.Harmonic().fit(FRAME.set_axis(index), Y), tmp_path / "model")
    model = lg.load(tmp_path / "model")
    pd.testing.assert_index_equal(model.results().index, index)
    assert model.graph_.to_graph().nodes.tolist() == index.tolist()
    model.update(pd.Series(Y, index)[::-1])
    assert_allclose(model.label_distributions_, EXPECTED, atol=1e-7)


def test_model_selection_matches_by_name_or_says_why_not():
    backwards = LABELS[::-1]
    curves = (stability_curve(lg.Harmonic(), FRAME, y, n_labels=[9]) for y in (LABELS, backwards))
    pd.testing.assert_frame_equal(*(curve.table for curve in curves))
    with pytest.raises(ValueError, match=r"y.reindex\(X.index\)"):
        list(LabelKFold().split(FRAME, backwards))


def test_a_prior_from_value_counts_is_the_dict_even_after_saving(tmp_path):
    prior = pd.Series(["cow"] * 6 + ["ant"] * 3 + ["bee"]).value_counts(normalize=True)
    expected = lg.Harmonic(class_prior=[3, 1, 6]).fit(X, NAMES[Y]).label_distributions_
    lg.save(lg.Harmonic(class_prior=prior), tmp_path / "model")
    assert_allclose(lg.load(tmp_path / "model").fit(X, NAMES[Y]).label_distributions_, expected)
    with pytest.raises(ValueError, match="class_prior must name exactly 'ant'"):
        lg.Harmonic(class_prior=prior.rename(str.upper)).fit(X, NAMES[Y])


@pytest.mark.parametrize(
    "y",
    [
        pa.array(NAMES[Y]).dictionary_encode(),
        pa.chunked_array([NAMES[Y][:40], NAMES[Y][40:]]).dictionary_encode(),
        pa.table({"kind": pa.array(NAMES[Y]).dictionary_encode()}),
        pd.Series(pa.array(NAMES[Y]).dictionary_encode().to_pandas()),
        pd.Series(pd.arrays.ArrowExtensionArray(pa.array(NAMES[Y]).dictionary_encode())),
        pl.Series(NAMES[Y].tolist(), dtype=pl.Categorical),
        pl.Series(NAMES[Y].tolist(), dtype=pl.Enum(["cow", "bee", "ant"])),
        pl.Series("kind", NAMES[Y].tolist(), dtype=pl.Categorical).to_frame(),
        pa.table([NAMES[Y]], schema=pa.schema([pa.field("kind", pa.string(), nullable=False)])),
        NAMES[Y].astype(np.dtypes.StringDType(na_object=None)),
    ],
    ids=lambda y: type(y).__name__,
)
def test_the_nulls_of_every_container_are_blanks(y, tmp_path):
    lg.save(lg.Harmonic().fit(X, y), tmp_path / "model")
    model = lg.load(tmp_path / "model")
    assert model.classes_.tolist() == ["ant", "bee", "cow"]
    assert_allclose(model.label_distributions_, EXPECTED)


@pytest.mark.parametrize("column", [pa.array, pl.Series])
def test_long_integers_beside_a_null_stay_apart(column):
    y = column([None if code < 0 else 2**62 + code for code in Y.tolist()])
    assert lg.Harmonic().fit(X, y).classes_.tolist() == [2**62, 2**62 + 1, 2**62 + 2]


@pytest.mark.parametrize(
    ("rows", "y", "cause"),
    [
        (nx.path_graph(90), Y, r"Graph\(network\)"),
        (np.argwhere(weights(X).toarray()), Y, r"Graph.from_edges"),
        ([("a", "b"), ("b", "c")], Y, r"Graph.from_edges"),
        (X, pd.Series([[code, 7] * (code >= 0) for code in Y.tolist()]), "a row takes one label"),
        (X, pl.Series([[code, 7] for code in Y.tolist()]), "a row takes one label"),
        (X, pd.Series([(code, 1) for code in TRUTH]), "a row takes one label"),
        (X, 0.7 * np.eye(3)[Y] + 0.1, "one label for each row"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_data_of_another_shape_names_what_takes_it(rows, y, cause):
    with pytest.raises(ValueError, match=cause):
        lg.Harmonic().fit(rows, y)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_distances_may_be_rounded_below_zero_or_an_np_matrix():
    exact = cdist(X, X)
    expected = lg.Harmonic("precomputed_distances").fit(exact, Y).label_distributions_
    rounded = exact - 1e-7 * np.eye(90)
    for matrix in (rounded, np.asmatrix(rounded)):
        found = lg.Harmonic("precomputed_distances").fit(matrix, Y)
        assert_array_equal(found.label_distributions_, expected)
    assert rounded.min() < 0


def test_a_dense_graph_of_neighbours_is_told_from_equal_rows():
    graph, model = kneighbors_graph(X, 10, mode="distance"), lg.Harmonic("precomputed_distances")
    with pytest.raises(ValueError, match="If a zero means no edge"):
        model.fit(graph.toarray(), Y)
    assert np.mean(model.fit(sp.csr_array(graph.toarray()), Y).transduction_ == TRUTH) > 0.8
    copies = np.where(Y[:, None] < 0, X[0], X)
    assert model.fit(cdist(copies, copies), Y).reached_.all()


@pytest.mark.parametrize("kind", [lg.Harmonic, lg.GraphClassifier])
def test_rows_that_were_shuffled_in_place_are_noticed(kind, tmp_path):
    rows = X.copy()
    model = kind().fit(rows, Y)
    copy, expected = pickle.loads(pickle.dumps(model)), model.predict(X + 0.1)
    np.random.default_rng(0).shuffle(rows)
    for use in (model.predict, lambda _: model.update(Y), lambda _: lg.save(model, tmp_path / "m")):
        with pytest.raises(ValueError, match="changed in place"):
            use(X + 0.1)
    assert_array_equal(copy.predict(X + 0.1), expected)


@pytest.mark.parametrize("contain", [np.array, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("width", [4, 2**15])
def test_a_single_value_that_was_edited_is_noticed(contain, width, tmp_path):
    rows = contain(np.tile(X, width // 4).astype("f4"))
    model, new = lg.Harmonic().fit(rows, Y), rows[[1]] * 1.01
    rows[1, 2] *= 1.001
    for use in (model.predict, lambda _: lg.save(model, tmp_path / "model")):
        with pytest.raises(ValueError, match="changed in place"):
            use(new)


@pytest.mark.parametrize("change", ["update", "fit"])
def test_a_prediction_during_a_change_of_the_classes_sees_one_fit(change):
    model, other = lg.Harmonic().fit(X, NAMES[Y]), np.array(["yak", "owl", "elk", None])[Y]
    expected = model.predict(X + 0.1)

    class SlowRows:
        """The model changes while its call is reading these rows."""

        shape, has_changed = X.shape, False

        def __array__(self, dtype=None, copy=None):
            if not self.has_changed:
                self.has_changed = True
                model.update(other) if change == "update" else model.fit(X[:, :2], other)
            return X + 0.1

    assert_array_equal(model.predict(SlowRows()), expected)
    assert model.classes_.tolist() == ["elk", "owl", "yak"]


def test_what_is_read_during_a_refit_is_the_old_fit_and_does_not_outlive_it():
    model, seen = lg.Harmonic().fit(X, Y), []

    class Watched(lg.KNNGraph):
        def get_params(self, deep=True):
            seen.append((model.classes_.tolist(), model.predict(X).tolist()))
            return super().get_params(deep)

    model.graph = Watched()
    model.fit(X[:, :2], NAMES[Y])
    assert seen[-1] == ([0, 1, 2], EXPECTED.argmax(axis=1).tolist())
    assert model.classes_.tolist() == ["ant", "bee", "cow"]


@pytest.mark.parametrize("error", [MemoryError(), OSError(errno.EIO, "Input/output error")])
def test_a_failure_of_the_machine_is_not_called_damage(error, tmp_path, monkeypatch):
    def fail(*_):
        raise error

    lg.save(lg.Harmonic().fit(X, Y), tmp_path / "model")
    monkeypatch.setattr(zipfile.ZipExtFile, "read", fail)
    with pytest.raises(type(error)):
        lg.load(tmp_path / "model")


def test_scikit_learns_settings_break_nothing(tmp_path):
    with sklearn.config_context(transform_output="pandas", enable_metadata_routing=True):
        model = lg.Harmonic().set_fit_request(checkpoint=True).fit(FRAME, Y)
        axes = lg.plot.prediction_map(model, ax=Figure().subplots())
        lg.save(model, tmp_path / "model")
        encoded = lg.TableEncoder().fit_transform(FRAME.assign(town=["Oslo", "Rome"] * 45))
    assert [len(dots.get_offsets()) for dots in axes.collections] == [75, 15]
    assert_allclose(lg.load(tmp_path / "model").label_distributions_, EXPECTED)
    assert list(encoded) == [*"abcd", "town=oslo", "town=rome"]


KNOWN = LABELS.dropna()[::-1].to_dict()


def test_a_dict_gives_the_labels_by_id():
    model = lg.Harmonic().fit(FRAME, KNOWN)
    assert_allclose(model.label_distributions_, EXPECTED)
    assert model.score(FRAME, KNOWN) == 1
    assert model.update(KNOWN | {"r80": "dog"}).results()["prediction"]["r80"] == "dog"
    more = FRAME[:2].set_axis(["s0", "s1"]) + 0.1
    assert model.add_rows(more, {"s1": "elk"}).results()["prediction"]["s1"] == "elk"
    with pytest.raises(ValueError, match="The index of y has 'r99'"):
        model.fit(FRAME, KNOWN | {"r99": "ant"})
    widths = lg.GraphRegressor(effort="low").fit(FRAME, {"r7": 1.5, "r2": 4.0, "r30": 2.5})
    assert widths.transduction_[[7, 2, 30]].tolist() == [1.5, 4.0, 2.5]


def test_a_dict_gives_the_labels_of_a_networks_nodes():
    graph = lg.Graph.from_edges([("n0", "n1"), ("n1", "n2"), ("n2", "n3")])
    found = lg.Harmonic(graph).fit(None, {"n3": "b", "n0": "a"}).results()["prediction"]
    assert found.to_dict() == {"n0": "a", "n1": "a", "n2": "b", "n3": "b"}


@pytest.mark.parametrize("order", [range(90), range(89, -1, -1)])
@pytest.mark.parametrize("count", [12, 90])
def test_the_keys_0_1_2_of_a_dict_are_ids_and_not_its_order(order, count):
    known = {row: NAMES[TRUTH[row]] for row in order if row < count}
    for frame in (pd.DataFrame(X), pd.DataFrame(X).sample(frac=1, random_state=0)):
        found = lg.Harmonic().fit(frame, known).results()["prediction"]
        assert found[list(known)].to_dict() == known


def test_suspects_and_explanations_give_ids_beside_positions():
    model = lg.GraphClassifier(effort="low").fit(FRAME, LABELS)
    for table in (model.suspect_labels(), model.explain(40)):
        assert list(table)[:2] == ["row", "id"]
        assert table["id"].tolist() == [f"r{row}" for row in table["row"]]
    assert "id" not in lg.Harmonic().fit(X, Y).explain(40)
    with pytest.raises(ValueError, match=r"position below 90.*got 'r17'.*get_loc"):
        model.explain("r17")
