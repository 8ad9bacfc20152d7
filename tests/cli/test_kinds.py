"""Mixed tables, text, networks and cells, from files."""

import json
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import labelgraph as lg
from labelgraph.model_selection import draw_labels
from tests.samples import blobs, mixed_table, weights

NAMES = np.array(["ant", "bee", "cow", None], dtype=object)


@pytest.mark.parametrize("kind", ["csv", "xlsx", "parquet"])
def test_a_mixed_file_gives_what_python_gives_for_its_frame(kind, command):
    frame, truth = mixed_table(120)
    frame, y = (
        frame.drop(columns=[] if kind == "parquet" else "vector"),
        draw_labels(truth, total=30),
    )
    frame["income"] = frame["income"].round(2)
    write = getattr(frame.assign(kind=NAMES[y]), f"to_{kind.replace('xlsx', 'excel')}")
    write(f"in.{kind}", index=False)
    line = f"fit in.{kind} --label kind --output out.csv --set effort=low"
    status, log = command(f"{line} --model m.lgz --summary s.json --accept 0.9")
    assert status == 0
    assert f"Column 'age' is empty in {frame['age'].isna().sum()} rows" in log
    assert "Column 'town': a feature for each of 5 categories" in log
    model = lg.GraphClassifier(effort="low").fit(frame, NAMES[y])
    expected = model.results(accept=0.9)
    pd.testing.assert_frame_equal(pd.read_csv("out.csv")[list(expected)], expected, atol=1e-4)
    treated = pd.DataFrame(json.loads(Path("s.json").read_text())["columns"])
    assert treated["kind"].tolist() == model.encoder_.columns_["kind"].tolist()
    assert_array_equal(lg.load("m.lgz").predict(frame), model.transduction_)

    new = mixed_table(20, seed=1)[0][list(frame)].replace({"town": {"Oslo": "Bern"}})
    new.iloc[:, ::-1].to_parquet("new.parquet")
    status, log = command("predict m.lgz new.parquet --output new.csv --probabilities")
    assert (status, "column 'town' has a category that the fit did not see" in log) == (0, True)
    found = pd.read_csv("new.csv")
    assert_allclose(found.filter(like="probability"), model.predict_proba(new), atol=1e-4)
    assert set(expected) <= set(found)


def test_text_alone_is_tf_idf_for_any_method(predictions):
    frame, truth = mixed_table(120)
    y = NAMES[draw_labels(truth, total=10)]
    texts = frame["remark"].fillna("the day")
    pd.DataFrame({"remark": texts, "kind": y}).to_csv("in.csv", index=False)
    expected = lg.Harmonic().fit(lg.TableEncoder().fit_transform(texts), y).transduction_
    assert predictions("in.csv --label kind --text remark")["prediction"].tolist() == list(expected)
    assert np.mean(expected == NAMES[truth]) > 0.9


def test_the_tables_own_labels_never_become_a_feature(table, predictions):
    table.to_csv("clean.csv", index=False)
    clean = predictions("clean.csv --label kind")
    table.assign(kind=clean["prediction"]).to_csv("in.csv", index=False)
    table[["kind"]].to_csv("y.csv", index=False)
    for flag in ("", "--label kind"):
        assert predictions(f"in.csv --labels y.csv --ignore kind {flag}").equals(clean)
        assert set(predictions(f"in.csv --labels y.csv --model m.lgz {flag}")["labeled"]) == {
            "True"
        }
        assert "kind" not in lg.load("m.lgz").feature_names_in_


def test_groups_are_held_out_together(table, command, refusal):
    groups = np.arange(90) % 7
    table.assign(site=groups).to_csv("in.csv", index=False)
    line = "fit in.csv --label kind --groups site --output o.csv"
    assert command(f"{line} --set effort=low --model m.lgz")[0] == 0
    expected = lg.GraphClassifier(effort="low").fit(table.iloc[:, :3], table["kind"], groups=groups)
    assert_allclose(lg.load("m.lgz").leave_one_out().scores, expected.leave_one_out().scores)
    assert "--groups is for GraphClassifier" in refusal(f"{line} --method PGP")


@pytest.fixture
def network(command):
    """Writes the nodes' file, and returns the nodes and the edges."""
    X, y, _ = blobs(80, 3, 4, spread=3)
    nodes = pd.DataFrame(X.round(3)).add_prefix("x").assign(id=[f"{7 * n:03}" for n in range(80)])
    nodes.assign(kind=NAMES[y]).to_csv("nodes.csv", index=False)
    links, ids = sp.triu(weights(X)).tocoo(), nodes["id"].to_numpy()
    edges = {"source": ids[links.row], "target": ids[links.col], "weight": links.data.round(3)}
    return nodes.assign(kind=NAMES[y]).set_index("id"), pd.DataFrame(edges)


EDGE_FILES = {
    "named": lambda edges: edges.iloc[::-1, ::-1].to_csv(index=False),
    "no header": lambda edges: edges.to_csv(index=False, header=False, sep=" "),
    "remarks": lambda edges: "# A network\n# From To\n" + EDGE_FILES["no header"](edges),
    "other names": lambda edges: edges.set_axis([*"uvw"], axis=1).to_csv(index=False, sep="\t"),
    "an index and more": lambda edges: edges.assign(year=2024).to_csv(sep=";"),
    "Excel's line": lambda edges: "sep=;\n" + edges.to_csv(index=False, sep=";"),
}


@pytest.mark.parametrize("form", EDGE_FILES)
def test_edges_are_matched_by_id(form, network, predictions):
    nodes, edges = network
    expected = lg.Harmonic(lg.Graph.from_edges(edges, nodes.index)).fit(None, nodes["kind"])
    Path("edges.txt").write_text(EDGE_FILES[form](edges))
    nodes[["kind"]].to_csv("bare.csv")
    found = predictions("bare.csv --id id --label kind --edges edges.txt")
    assert_allclose(found["confidence"].astype(float), expected.label_distributions_.max(axis=1))


def test_edges_and_features_go_to_the_classifier_together(network, command):
    nodes, edges = network
    edges.to_parquet("edges.parquet")
    line = "fit nodes.csv --id id --label kind --edges edges.parquet --set effort=low"
    assert command(f"{line} --output out.csv --model m.lgz")[0] == 0
    expected = lg.GraphClassifier(lg.Graph.from_edges(edges, nodes.index), effort="low")
    expected.fit(nodes.drop(columns="kind"), nodes["kind"])
    assert_allclose(lg.load("m.lgz").label_distributions_, expected.label_distributions_)
    Path("more.csv").write_text(f"id,label\n{nodes.index[nodes['kind'].isna()][0]},ant\n")
    assert command("update m.lgz nodes.csv --labels more.csv --output out.csv")[0] == 0
    assert pd.read_csv("out.csv")["labeled"].sum() == 13


def test_faults_of_an_edge_list_are_named(network, refusal, predictions):
    edges, line = network[1], "fit nodes.csv --id id --label kind --output o.csv"
    for faulty, cause in (
        (edges.astype({"source": int}), "It has ids such as '000'"),
        (edges.assign(weight=[1, -2, *edges["weight"][2:]]), "Line 3, column 'weight': '-2.0'"),
        (edges[["source"]], "has the columns source, target"),
        (edges[["target", "weight"]], "has the columns source, target"),
        (edges[:0], "no edges"),
        (edges.assign(target=[None, *edges["target"][1:]]), "Line 2 has a missing end"),
    ):
        faulty.to_csv("edges.csv", index=False)
        assert cause in refusal(f"{line} --edges edges.csv")
    assert "use --edges" in refusal(f"{line} --graph edges.csv")
    assert "--id" in refusal(line.replace("--id", "--ignore"), "--edges", "edges.csv")
    sp.save_npz("graph.npz", lg.Graph.from_edges(edges, network[0].index).weights)
    predictions("nodes.csv --id id --label kind --graph graph.npz")
    assert "not the table's features" in predictions.log


def cells(seed=0):
    X, y, truth = blobs(90, 3, 5, n_features=12, spread=3, seed=seed)
    obs = pd.DataFrame({"kind": pd.Categorical(NAMES[y])}, [f"c{at}" for at in range(90)])
    var = pd.DataFrame(index=[f"g{at}" for at in range(12)])
    return anndata.AnnData(np.exp(X), obs, var, layers={"logs": X}), NAMES[truth]


@pytest.mark.anndata
@pytest.mark.parametrize("fitted_by", ["fit", "annotate"])
def test_a_query_is_read_from_the_fits_layer_and_matched_by_gene(fitted_by, command, refusal):
    (reference, _), (query, _) = cells(), cells(seed=1)
    model = lg.annotate(reference, "kind", lg.Harmonic(), use="logs")
    expected = model.predict_proba(query.layers["logs"])
    lg.save(model, "m.lgz")
    if fitted_by == "fit":
        reference.write_h5ad("in.h5ad")
        command(
            "fit in.h5ad --label kind --use logs --method Harmonic --output o.csv --model m.lgz"
        )
    assert_allclose(lg.load("m.lgz").predict_proba(query[:, ::-1]), expected)
    line = "predict m.lgz query.h5ad --output out.h5ad"
    query[:, ::-1].copy().write_h5ad("query.h5ad")
    assert command(line) == (0, "")
    out = anndata.read_h5ad("out.h5ad")
    assert_allclose(out.obsm["labelgraph_probabilities"], expected)
    assert out.uns["labelgraph_classes"].tolist() == ["ant", "bee", "cow"]
    assert out.obs["labelgraph_prediction"].tolist() == NAMES[expected.argmax(axis=1)].tolist()
    assert_array_equal(out.X, query.X[:, ::-1])

    query[:, :-1].copy().write_h5ad("query.h5ad")
    assert (
        "1 of the model's 12 features, which are filled in from the fitted rows: 'g11'"
        in command(line)[1]
    )
    query.layers["logs"][:, 11] = reference.layers["logs"][:, 11].mean()
    found = anndata.read_h5ad("out.h5ad").obsm["labelgraph_probabilities"]
    assert_allclose(found, model.predict_proba(query))
    query[:, :5].copy().write_h5ad("query.h5ad")
    assert "lack 7 of the model's 12" in refusal(line)
    del query.layers["logs"]
    query.write_h5ad("query.h5ad")
    assert "has no 'logs'. --use must be" in refusal(line)


@pytest.mark.anndata
def test_any_table_can_be_written_as_h5ad(table, command):
    table.assign(tag=[f"t{at}" for at in range(90)]).to_csv("in.csv", index=False)
    for name in ("out.csv", "out.h5ad"):
        assert command(f"fit in.csv --label kind --id tag --method PGP --output {name}")[0] == 0
    obs, expected = anndata.read_h5ad("out.h5ad").obs, pd.read_csv("out.csv")
    assert obs.rename(columns=lambda name: name.removeprefix("labelgraph_")).to_dict("list") == {
        name: pytest.approx(values) for name, values in expected.to_dict("list").items()
    }


def test_minus_one_beside_empty_cells_is_a_class_and_prices_are_none(table, predictions, refusal):
    table.assign(kind=table["kind"].map({"ant": -1, "bee": 0, "crème": 1})).to_csv("in.csv")
    assert predictions("in.csv --label kind")["prediction"].nunique() == 3
    assert predictions("in.csv --label kind --unlabeled=-1")["prediction"].nunique() == 2
    table.assign(kind=pd.Series(np.arange(30) * 17.5)).to_csv("in.csv")
    assert "--method GraphRegressor" in refusal("fit in.csv --label kind --output o.csv")
