"""The classes' shares, from labels that are random and from labels that are not."""

import re

import numpy as np
import pytest
from sklearn.datasets import make_blobs

import labelgraph as lg
from labelgraph.model_selection import draw_labels

CENTERS = [[0, 0, 0], [3, 0, 0], [0, 3, 0], [0, 0, 3]]
X, TRUTH = make_blobs([700, 300, 150, 50], centers=CENTERS, random_state=0)
SHARES = np.bincount(TRUTH) / len(TRUTH)


def with_random(y, count, seed, truth=TRUTH):
    rows = np.random.default_rng(seed).choice(np.flatnonzero(y < 0), count, replace=False)
    return np.where(np.isin(np.arange(len(y)), rows), truth, y)


def holds(shares, truth=SHARES):
    return (shares["low"] <= truth) & (truth <= shares["high"])


def test_random_labels_give_shares_that_hold():
    draws = [with_random(np.full(len(X), -1), 120, seed) for seed in range(15)]
    model = lg.GraphClassifier(effort="low").fit(X, draws[0])
    found = [model.update(y).class_shares() for y in draws]
    assert np.mean([holds(one) for one in found]) >= 0.9
    assert found[0]["share"].sum() == pytest.approx(1)
    counted = [np.bincount(y[y >= 0]) / 120 for y in draws]
    error = np.abs([one["share"] - SHARES for one in found]).mean()
    assert error < 0.75 * np.abs(counted - SHARES).mean()
    assert np.mean([one["high"] - one["low"] for one in found]) < 0.1


def equal(model):
    return model.fit(X, y := draw_labels(TRUTH, per_class=20)), y


def suggested(model):
    model.fit(X, y := draw_labels(TRUTH, per_class=3))
    for _ in range(3):
        rows = model.suggest_labels(20)
        y[rows] = TRUTH[rows]
        model.update(y)
    return model, y


def in_groups(model):
    groups = np.argsort(np.argsort(X[:, 0] + X[:, 1])) // 10
    return model.fit(X, y := np.where(groups % 12 == 0, TRUTH, -1), groups), y


def few(model):
    return model.fit(X, y := with_random(np.full(len(X), -1), 12, 0)), y


@pytest.mark.filterwarnings("ignore:The labelled rows lie")
@pytest.mark.parametrize("start", [equal, suggested, in_groups, few])
def test_other_labels_are_refused_with_advice_that_works(start, tmp_path):
    model, y = start(lg.GraphClassifier(effort="low"))
    with pytest.raises(ValueError, match=r"Label \d+ random rows") as refusal:
        model.class_shares()
    count = int(re.search(r"Label (\d+)", str(refusal.value))[1])
    lg.save(model.update(with_random(y, count, 1)), tmp_path / "model.lgz")
    assert holds(lg.load(tmp_path / "model.lgz").class_shares()).all()


def test_added_rows_of_other_shares_widen_the_interval():
    model = lg.GraphClassifier(effort="low").fit(X, with_random(np.full(len(X), -1), 150, 0))
    more, classes = make_blobs([0, 0, 0, 60], centers=CENTERS, random_state=1)
    truth = np.bincount([*TRUTH, *classes]) / (len(X) + 60)
    assert holds(model.add_rows(more).class_shares(), truth).all()
    with pytest.raises(ValueError, match="added later"):
        model.add_rows(np.tile(more, (5, 1)) + 0.01).class_shares()


def test_with_every_label_the_shares_are_exact():
    shares = lg.GraphClassifier(effort="low").fit(X[:200], TRUTH[:200]).class_shares()
    np.testing.assert_allclose(shares.T, [np.bincount(TRUTH[:200]) / 200] * 3)


def sought_out(seed):
    """A class of 6% that the features show weakly, and that has 30% of the labels."""
    rng = np.random.default_rng(seed)
    truth = (rng.random(3000) < 0.06).astype(int)
    rows = np.r_[np.flatnonzero(truth == 1)[:60], np.flatnonzero(truth == 0)[:140]]
    y = np.where(np.isin(np.arange(3000), rows), truth, -1)
    return rng.normal(size=(3000, 5)) + truth[:, None] * [1, 0.5, 0, 0, 0], y, truth


@pytest.mark.parametrize("prior", [None, [0.94, 0.06]])
@pytest.mark.parametrize("seed", range(3))
def test_labels_that_were_sought_out_give_no_wrong_interval(seed, prior):
    rows, y, truth = sought_out(seed)
    model = lg.GraphClassifier(effort="low", class_prior=prior).fit(rows, y)
    try:
        assert holds(model.class_shares(), np.bincount(truth) / len(truth)).all()
    except ValueError as refusal:
        assert "look chosen" in str(refusal)


def test_a_known_prior_corrects_the_precision():
    rows, y, truth = sought_out(0)
    model = lg.GraphClassifier(effort="low", class_prior=[0.94, 0.06]).fit(rows, y)
    is_common = (model.transduction_ == 0) & (y < 0)
    precision = model.class_report()["precision"][0]
    assert precision == pytest.approx(np.mean(truth[is_common] == 0), abs=0.03)


def test_rows_that_are_added_where_few_labels_are_count_against_the_estimate():
    y = with_random(np.full(len(X), -1), 80, 0, np.where(TRUTH == 3, -1, TRUTH))
    model = lg.GraphClassifier(effort="low").fit(X, y)
    low = model.accuracy_interval_[0]
    alike, _ = make_blobs([700, 300, 150, 50], centers=CENTERS, random_state=1)
    assert model.add_rows(alike).accuracy_interval_[0] > low - 0.05
    assert holds(model.class_shares(), SHARES[:3])[1:].all()
    model = lg.GraphClassifier(effort="low").fit(X, y)
    more, classes = make_blobs([100, 100, 100, 900], centers=CENTERS, random_state=1)
    accuracy = np.mean(model.add_rows(more).transduction_ == [*TRUTH, *classes])
    assert model.accuracy_interval_[0] < accuracy < low
    with pytest.raises(ValueError, match="added later"):
        model.class_shares()
