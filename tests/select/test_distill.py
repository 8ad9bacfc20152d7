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


def without_weights(path):
    """Among so many floating-point numbers, any three letters may turn up by chance."""
    with zipfile.ZipFile(path) as archive:
        members = map(archive.read, archive.namelist())
        return b"".join(one for one in members if b"'descr': '<f" not in one[:64])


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


def held_by_a_small_model(columns, path, **options):
    """The file of a small model of 600 rows, which must still follow `dose` and any `note`."""
    truth = np.arange(600) // 60 % 2
    dose = truth + np.random.default_rng(0).normal(size=600) / 10
    frame = pd.DataFrame({"dose": dose} | columns)
    if "note" in frame:
        truth += 2 * frame["note"].str.contains("fee").to_numpy()
    y = np.where(np.arange(600) % 7 < 3, truth, -1)
    lg.save(lg.GraphClassifier(effort="low").fit(frame, y, **options).distill(), path)
    assert lg.load(path).score(frame, truth) > 0.95
    return without_weights(path).lower()


@pytest.mark.parametrize("rows_each", [8, 20])
def test_people_with_several_rows_are_not_named(rows_each, tmp_path):
    who = np.arange(600) // rows_each
    words = np.random.default_rng(0).choice(TOPICS["billing"].split(), (600, 4))
    columns = {
        "member": [f"zq{at}" for at in np.where(who < 60 // rows_each, 0, who)],
        "mail": np.where(who == 9, "kim@home.example", ""),
        "ward": np.tile(["north", "south", "east"], 200),
        "note": [
            f"{' '.join(some)} {'xylander' * int(at == 11)}"
            for some, at in zip(words, who, strict=True)
        ],
    }
    held = held_by_a_small_model(columns, tmp_path / "small.lgz")
    assert [one for one in (b"zq0", b"zq12", b"kim@", b"xyl", b"nde") if one in held] == []
    assert all(one in held for one in (b"north", b"refund"))


def test_what_only_one_group_has_is_not_kept(tmp_path):
    groups = np.arange(600) // 60
    words = np.random.default_rng(0).choice(TOPICS["billing"].split(), (600, 5))
    texts = [
        " ".join(some) + " xylander" * int(at == 3) for some, at in zip(words, groups, strict=True)
    ]
    columns = {"member": [f"zq{at}" for at in groups], "note": texts}
    held = held_by_a_small_model(columns, tmp_path / "small.lgz", groups=groups)
    assert (b"zq3" in held, b"xyl" in held, b"refund" in held) == (False, False, True)
    y = ["fee" in text if at % 3 else None for at, text in enumerate(texts)]
    lg.save(lg.GraphClassifier(effort="low").fit(texts, y, groups=groups).distill(), tmp_path / "b")
    held = without_weights(tmp_path / "b")
    assert (b"xyl" in held, b"refund" in held) == (False, True)


@pytest.mark.parametrize("more", [{}, {"ward": np.tile(["north", "south"], 300)}])
def test_no_rows_number_or_key_is_kept(more, tmp_path):
    pay = np.append(np.random.default_rng(1).normal(50_000, 9000, 599), np.nan)
    records = [{"shoes": at % 9} for at in range(600)]
    records[5] |= {"kim_secret": 3.5, "lee_secret": "yes" if more else 1}
    columns = {
        "pay": pay,
        "bonus": np.where(np.arange(600) == 7, 7654.321, np.nan),
        "more": records,
    }
    held = held_by_a_small_model(columns | more, tmp_path / "small.lgz")
    assert b"secret" not in held
    assert b"more.shoes" in held
    for value in (*pay[:-1], 7654.321):
        assert f"{value:.4f}"[:8].encode() not in held
        assert np.float64(value).tobytes() not in held


def test_a_matrix_gives_away_neither_its_middle_row_nor_an_extreme_one(tmp_path):
    X, truth = make_circles(401, noise=0.05, factor=0.5, random_state=0)
    X = np.column_stack([X, np.where(np.arange(401) == 300, 401e6, 0)])
    model = lg.GraphClassifier(effort="low").fit(X, [*truth[:30], *[None] * 371])
    lg.save(model.distill(), tmp_path / "small.lgz")
    with np.load(tmp_path / "small.lgz") as arrays:
        held = np.concatenate([arrays[name].ravel() for name in arrays if name.isdigit()])
    assert not np.isin(X[X != 0], held).any()
    assert np.abs(held).max() < 1000


def test_an_edited_table_is_refused():
    X, truth = make_circles(200, noise=0.05, random_state=0)
    model = lg.GraphClassifier(effort="low").fit(X, [*truth[:20], *[None] * 180])
    X *= 10
    with pytest.raises(ValueError, match="changed in place"):
        model.distill()
