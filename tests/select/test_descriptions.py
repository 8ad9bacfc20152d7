"""A start from descriptions of the classes, and their help while labels are few."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris

import labelgraph as lg
from labelgraph.model_selection import draw_labels

TOPICS = {
    "billing": ["charge", "refund", "invoice", "payment", "price", "receipt", "money", "bill"],
    "delivery": ["parcel", "late", "courier", "tracking", "box", "arrive", "shipping", "post"],
    "login": ["password", "account", "locked", "reset", "email", "username", "code", "access"],
}
FILLERS = [
    "please",
    "help",
    "with",
    "my",
    "the",
    "thanks",
    "today",
    "again",
    "hello",
    "about",
    "why",
    "still",
]
SAID = {"billing": "a charge or a refund", "delivery": ["late_parcel", "box"], "login": "password"}
SWAPPED = dict(zip(SAID, [SAID["login"], SAID["billing"], SAID["delivery"]], strict=True))


def tickets(n=300, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.choice(list(TOPICS), n, p=[0.5, 0.3, 0.2]).astype(object)
    texts = [" ".join([*rng.choice(TOPICS[one], 4), *rng.choice(FILLERS, 3)]) for one in truth]
    return pd.DataFrame({"body": texts}), truth


def some_labels(truth, count, classes=TOPICS):
    y = np.full(len(truth), None)
    for name in classes:
        y[np.flatnonzero(truth == name)[:count]] = name
    return y


def fit(X, y=None, descriptions=SAID, **options):
    return lg.GraphClassifier(effort="low").fit(X, y, descriptions=descriptions, **options)


def test_descriptions_alone_classify_but_give_no_estimate_and_accept_nothing():
    X, truth = tickets()
    model, (new, new_truth) = fit(X), tickets(50, seed=1)
    assert np.mean(model.transduction_ == truth) > 0.95
    assert model.score(new, new_truth) > 0.95
    assert model.accuracy_interval_ == (0, 1)
    assert not model.results(accept=0.5)["accepted"].any()
    assert not model.results(X, accept=0.5)["accepted"].any()
    assert "300 rows, 0 labels, 3 classes." in model.summary()
    assert "cannot be estimated: there is no label yet" in model.summary()
    assert model.class_report()["labels"].tolist() == [0, 0, 0]
    assert len(model.suspect_labels()) == len(model.explain(0)) == 0
    assert len(model.leave_one_out().indices) == 0


def test_words_that_every_row_has_and_the_descriptions_lack_do_not_matter():
    rng, truth = np.random.default_rng(0), tickets()[1]
    X = [f"about my {' '.join(rng.choice(TOPICS[one][:6], 5))} thanks" for one in truth]
    assert np.mean(fit(X).transduction_ == truth) > 0.95


def test_the_loop_goes_on_from_a_saved_start(tmp_path):
    X, truth = tickets()
    lg.save(first := fit(X), tmp_path / "model.lgz")
    model, y = lg.load(tmp_path / "model.lgz"), np.full(len(truth), None)
    pd.testing.assert_frame_equal(model.results(), first.results())
    for count in (1, 3, 30):
        rows = model.suggest_labels(count)
        y[rows] = truth[rows]
        assert np.mean(model.update(y).transduction_ == truth) > 0.95
        assert_array_equal(model.leave_one_out().indices, np.flatnonzero(pd.notna(y)))
    assert model.accuracy_interval_[0] > 0.5
    assert_allclose(model.label_distributions_, fit(X, y).label_distributions_)


def test_a_described_class_needs_no_label_but_is_not_accepted_without_one():
    X, truth = tickets()
    model = fit(X, some_labels(truth, 30, ["billing", "delivery"]), {"login": "password reset"})
    results = model.results(accept=0.8)
    assert np.mean(results["prediction"][truth == "login"] == "login") > 0.85
    assert np.mean(results["prediction"] == truth) > 0.9
    assert not results["accepted"][results["prediction"] == "login"].any()
    assert results["accepted"].sum() > 140
    assert model.accuracy_interval_[0] < 0.85
    assert "only a description of 'login', so no such prediction is accepted" in model.summary()


@pytest.mark.parametrize("count", [1, 2, 5])
def test_labels_overrule_misleading_descriptions(count):
    X, truth = tickets()
    y = some_labels(truth, count)
    model = fit(X, y, SWAPPED)
    assert_allclose(model.label_distributions_, fit(X, y, None).label_distributions_)
    assert f"The descriptions alone get 0 of {3 * count} labels right." in model.summary()


def test_in_a_mixed_table_they_describe_the_text():
    X, truth = tickets()
    X = X.assign(age=np.random.default_rng(0).normal(40, 9, len(X)), plan=["a", "b"] * 150)
    assert np.mean(fit(X).transduction_ == truth) > 0.9


@pytest.mark.parametrize("form", ["matrix", "gaps", "lists"])
def test_vectors_describe_numbers(form):
    X, truth = load_iris(return_X_y=True)
    said = {0: [5, 3.4, 1.5, 0.2], 1: [[6, 2.8, 4, 1.3], [5.8, 2.7, 4.4, 1.4]], 2: X[120]}
    X[7, 1] = np.nan if form == "gaps" else X[7, 1]
    model = fit(pd.DataFrame({"sizes": list(X)}) if form == "lists" else X, None, said)
    assert np.mean(model.transduction_ == truth) > 0.8
    assert model.classes_.dtype.kind == "i"
    assert np.mean(model.update(draw_labels(truth, per_class=2)).transduction_ == truth) > 0.8


def test_a_description_joins_the_class_that_is_spelled_like_it():
    X, truth = tickets()
    said = {name.upper(): text for name, text in SAID.items()}
    model = fit(X, some_labels(truth, 1, ["billing"]), said)
    assert model.classes_.tolist() == ["DELIVERY", "LOGIN", "billing"]
    codes = pd.Series(some_labels(truth, 2, ["login"])).map({"login": 10})
    model = fit(X, codes, dict(zip(["1", "2", "10"], SAID.values(), strict=True)))
    assert model.classes_.tolist() == [1, 2, 10]
    assert np.mean(model.transduction_[truth == "delivery"] == 2) > 0.9


def test_a_checkpoint_belongs_to_its_descriptions(tmp_path):
    X = tickets()[0]
    assert_array_equal(*(fit(X, checkpoint=tmp_path).transduction_ for _ in range(2)))
    with pytest.raises(ValueError, match="made with other settings"):
        fit(X, None, SWAPPED, checkpoint=tmp_path)


@pytest.mark.parametrize(
    ("descriptions", "message"),
    [
        (["billing", "login"], "must be a dict"),
        ({"billing": "refund"}, "at least two classes"),
        (SAID | {"other": " "}, "'other' is empty"),
        (SAID | {"other": None}, "'other' is empty"),
        (SAID | {"other": "zzzz"}, "No unlabelled row fits the description of 'other'"),
        (SAID | {"other": "password"}, "'login', 'other', or another class has the same"),
        (SAID | {"Login ": "reset"}, "differ only in case or spaces"),
        (SAID | {"other": [1.0, 2.0]}, "mix texts and vectors"),
        ({"a": [1.0], "b": [2.0]}, "give the descriptions as texts"),
    ],
)
@pytest.mark.filterwarnings("ignore:The labels .* are spellings")
def test_unusable_descriptions_are_refused(descriptions, message):
    with pytest.raises(ValueError, match=message):
        fit(tickets(60)[0], None, descriptions)


def test_descriptions_must_fit_the_kind_of_input():
    X = load_iris().data
    with pytest.raises(ValueError, match="no column is read as text"):
        fit(X)
    with pytest.raises(ValueError, match="has 3 numbers, but a row has 4"):
        fit(X, None, {"a": X[0], "b": X[1, :3]})
    with pytest.raises(ValueError, match="a graph alone has none"):
        lg.GraphClassifier("precomputed").fit(np.eye(4), None, descriptions=SAID)
