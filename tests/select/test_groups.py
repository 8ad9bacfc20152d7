"""Tables of several groups of columns: texts, long lists of numbers, and plain columns."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import labelgraph as lg
from labelgraph.cli.main import run

TEXTS, IDLE = ["title", "body"], ["channel", "day"]
N_FITTED, N_LABELS = 500, 150


def tickets(n=700, seed=0):
    """The words and the team each show the class, with errors of their own."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(3, size=n)
    words = np.array(["".join(rng.choice(list("abcdefghijklmnop"), 5)) for _ in range(60)])

    def texts(length):
        topical = 10 * truth[:, None] + rng.integers(10, size=(n, length))
        others = rng.integers(60, size=(n, length))
        chosen = np.where(rng.random((n, length)) < 0.25, topical, others)
        return [" ".join(row) for row in words[chosen]]

    teams = np.where(rng.random(n) < 0.65, truth, rng.integers(3, size=n))
    columns = {
        "title": texts(4),
        "body": texts(8),
        "team": np.array(["red", "green", "blue"])[teams],
        "channel": rng.choice(["mail", "web", "phone"], n),
        "day": np.datetime64("2024-01-01") + rng.integers(400, size=n),
    }
    return pd.DataFrame(columns), truth


X, TRUTH = tickets()
OLD, NEW = X[:N_FITTED], X[N_FITTED:]
Y = np.where(np.arange(N_FITTED) < N_LABELS, TRUTH[:N_FITTED], -1)


def fitted(table, y=Y, **more):
    return lg.GraphClassifier(effort="low").fit(table, y, **more)


def accuracy(model):
    return np.mean(np.r_[model.transduction_, model.predict(NEW)][N_LABELS:] == TRUTH[N_LABELS:])


def weights(model):
    return model.candidates_.groupby("group")["weight"].sum()


@pytest.fixture(scope="module")
def whole():
    return fitted(OLD)


@pytest.mark.parametrize("kind", [lg.Harmonic, lg.GraphClassifier])
def test_a_title_and_a_body_are_read_as_one_text(kind):
    one = (X["title"] + " " + X["body"]).to_frame("text")
    apart, joined = kind().fit(OLD[TEXTS[::-1]], Y), kind().fit(one[:N_FITTED], Y)
    assert_allclose(apart.label_distributions_, joined.label_distributions_)
    assert_allclose(apart.predict_proba(NEW), joined.predict_proba(one[N_FITTED:]))


@pytest.mark.filterwarnings("ignore:The small model agrees")
def test_idle_columns_change_nothing_whatever_new_rows_hold_in_them():
    alone, beside = fitted(OLD[TEXTS]), fitted(OLD[TEXTS + IDLE])
    assert weights(beside)["the other columns"] == 0
    assert_allclose(beside.label_distributions_, alone.label_distributions_)
    later = NEW.assign(day=NEW["day"] + pd.Timedelta(days=5000))
    pd.testing.assert_frame_equal(beside.results(later), alone.results(NEW))
    assert beside.distill().predict(NEW[TEXTS]).shape == (len(NEW),)


def test_an_idle_text_or_embedding_costs_nothing():
    noise = list(np.random.default_rng(0).normal(size=(N_FITTED, 256)))
    table = OLD[["team"]].assign(body=tickets(N_FITTED, seed=1)[0]["body"], vector=noise)
    assert weights(model := fitted(table))["the other columns"] > 0.9
    assert np.mean(model.transduction_ == fitted(OLD[["team"]]).transduction_) > 0.98


def test_the_evidence_of_two_groups_adds_up(whole):
    best_part = max(accuracy(fitted(OLD[own])) for own in (TEXTS, ["team", *IDLE]))
    assert accuracy(whole) > best_part + 0.04
    assert abs(whole.estimated_accuracy_ - accuracy(whole)) < 0.07
    assert weights(whole).sum() == pytest.approx(1)
    for group, weight in weights(whole).items():
        assert weight > 0.25
        assert f"{weight:.0%}  {group}\n" in whole.summary()


def test_among_many_classes_the_text_keeps_its_weight():
    rng, truth = np.random.default_rng(0), np.arange(600) % 60
    topics = np.where(rng.random((600, 4)) < 0.6, truth[:, None], rng.integers(60, size=(600, 4)))
    words = np.array(["".join(rng.choice(list("abcdefghijklmnop"), 6)) for _ in range(60)])
    teams = np.where(rng.random(600) < 0.6, truth % 5, rng.integers(5, size=600))
    table = pd.DataFrame({"body": [*map(" ".join, words[topics])], "team": pd.Categorical(teams)})
    y = np.where(np.arange(600) < 360, truth, -1)
    alone, beside = (fitted(one, y).transduction_ == truth for one in (table[["body"]], table))
    assert beside.mean() >= alone.mean() > 0.85


def test_a_regressor_adds_the_effects_of_two_groups():
    values = TRUTH + 2.0 * (X["channel"] == "web").to_numpy()
    y, errors = np.where(Y >= 0, values[:N_FITTED], np.nan), []
    for own in (TEXTS, IDLE, TEXTS + IDLE):
        model = lg.GraphRegressor(effort="low").fit(OLD[own], y)
        errors.append(np.std(model.predict(NEW) - values[N_FITTED:]))
    assert errors[2] < 0.85 * min(errors[:2])
    assert model.estimated_error_ == pytest.approx(errors[2], rel=0.2)
    assert_allclose(
        model.predict(NEW[:50]), model.add_rows(NEW[:50]).transduction_[-50:], atol=0.01
    )


def test_a_fitted_text_in_another_team_is_another_row(whole):
    assert_allclose(whole.predict_proba(OLD), whole.label_distributions_, atol=1e-6)
    moved = whole.predict_proba(OLD[:N_LABELS].assign(team=OLD["team"][1 : N_LABELS + 1].values))
    is_moved = (OLD["team"] != OLD["team"].shift(-1))[:N_LABELS]
    assert moved[is_moved].max() < 1


def test_a_row_that_lacks_a_heavy_group_is_not_accepted(whole):
    assert whole.results(NEW, accept=0.8)["accepted"].any()
    for lacking in (NEW.assign(title="", body=""), NEW.assign(team=None)):
        with pytest.warns(UserWarning, match="lack much"):
            assert not whole.results(lacking, accept=0.8)["accepted"].any()


def test_a_saved_model_grows_and_updates_as_a_fresh_fit_would(whole, tmp_path):
    lg.save(whole, tmp_path / "model.lgz")
    model = lg.load(tmp_path / "model.lgz")
    assert_array_equal(model.predict_proba(NEW), whole.predict_proba(NEW))
    more = np.where(np.arange(N_FITTED) < 2 * N_LABELS, TRUTH[:N_FITTED], -1)
    assert_allclose(model.update(more).scores_, fitted(OLD, more).scores_, atol=1e-5)
    expected = model.predict(NEW[:60])
    assert_array_equal(model.add_rows(NEW[:60]).transduction_[N_FITTED:], expected)
    assert np.mean(model.add_rows(NEW[60:]).transduction_ == TRUTH) > 0.85


def test_the_small_model_learns_from_every_group(whole):
    small, *parts = whole.distill(), fitted(OLD[TEXTS]), fitted(OLD[["team"]])
    agreements = [one.score(NEW, whole.predict(NEW)) for one in (small, *parts)]
    assert agreements[0] > max(agreements[1:])


def test_descriptions_speak_of_the_texts_alone():
    said = {at: " ".join(OLD["body"][TRUTH[:N_FITTED] == at][:30]) for at in range(3)}
    alone, beside = (fitted(one, None, descriptions=said) for one in (OLD[TEXTS], OLD))
    assert_array_equal(beside.transduction_, alone.transduction_)
    assert "too few to weigh the groups" in beside.summary()


def test_a_group_that_is_the_same_in_every_row_is_left_out():
    model = fitted(OLD[TEXTS].assign(version=2.0))
    assert "group" not in model.candidates_
    assert "has only one value: 'version'" in model.summary()


def test_the_json_and_the_report_give_the_weights(whole, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    OLD.assign(kind=np.where(Y < 0, None, Y)).to_csv("in.csv", index=False)
    line = (
        "fit in.csv --label kind --set effort=low --output o.csv --summary s.json --report r.html"
    )
    assert run(line.split()) == 0
    listed = json.loads((tmp_path / "s.json").read_text())["column_groups"]
    found = {one["group"]: one["weight"] for one in listed}
    assert found == pytest.approx(weights(whole).to_dict(), abs=0.02)
    assert f"{found['the other columns']:.0%}  the other" in (tmp_path / "r.html").read_text()
