"""The small model: its accuracy, and what its file does not hold."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_circles

import labelgraph as lg

TOPICS = {
    "billing": "refund charge invoice card payment fee",
    "delivery": "parcel courier late address tracking box",
}


def tickets(n, seed):
    """Each has a token, a town and an id of its own. Three share another token."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(list(TOPICS), n)
    tokens = ["".join(rng.choice(list("bcdfghjklmnpqrstvwxz"), 9)) for _ in range(n)]
    tokens[1] = tokens[2] = tokens[0]
    texts = [
        f"please see my {' '.join(rng.choice(TOPICS[topic].split(), 4))} code {token}"
        for topic, token in zip(truth, tokens, strict=True)
    ]
    towns = np.where(np.arange(n) < 4, "zzyzx", rng.choice(["leeds", "york", "bath"], n))
    columns = {"body": texts, "town": towns, "sum": rng.normal(size=n)}
    frame = pd.DataFrame(columns, [f"ticket-{seed}-{at}" for at in range(n)])
    return frame, truth, tokens


def contents(path):
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


@pytest.mark.parametrize("columns", [["body"], ["body", "town", "sum"]])
def test_the_file_holds_nothing_rare(columns, tmp_path):
    frame, truth, tokens = tickets(300, 0)
    model = lg.GraphClassifier(effort="low").fit(frame[columns], [*truth[:30], *[None] * 270])
    lg.save(model, tmp_path / "full.lgz")
    lg.save(model.distill(), tmp_path / "small.lgz")
    full, small = contents(tmp_path / "full.lgz"), contents(tmp_path / "small.lgz")
    rare = [tokens[0][2:6], "ticket-0-7", *["zzyzx"] * ("town" in columns)]
    assert all(one.encode() in full for one in rare)
    for one in (*rare, *tokens, *frame["body"]):
        assert not any(one.encode(kind) in small for kind in ("utf-8", "utf-32-le"))
    new, truth, _ = tickets(200, 1)
    new.iloc[0, 2] = np.nan
    small = lg.load(tmp_path / "small.lgz")
    assert small.score(new[columns[::-1]], truth) >= model.score(new[columns], truth) - 0.01
    np.testing.assert_allclose(small.predict_proba(new[columns]).sum(axis=1), 1, atol=1e-6)


def test_it_follows_curves_and_holds_no_row(tmp_path):
    X, truth = make_circles(1200, noise=0.05, factor=0.5, random_state=0)
    model = lg.GraphClassifier(effort="low").fit(X[:800], [*truth[:20], *[None] * 780])
    lg.save(small := model.distill(), tmp_path / "small.lgz")
    assert small.score(X[800:], truth[800:]) > 0.99
    assert small.agreement_ > 0.99
    assert not any(value.tobytes() in contents(tmp_path / "small.lgz") for value in X[:800:9, 0])
    assert small.predict([[np.nan, np.nan]]) == 1
    with pytest.raises(ValueError, match="features"):
        small.predict(np.ones((2, 3)))
    with pytest.raises(ValueError, match="distill"):
        small.fit(X, truth)


def test_a_graph_alone_is_refused():
    path = lg.Graph.from_edges([(at, at + 1) for at in range(9)])
    model = lg.GraphClassifier(path).fit(None, [0, *[None] * 8, 1])
    with pytest.raises(ValueError, match="needs features"):
        model.distill()
