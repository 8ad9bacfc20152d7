"""Files of labels and of edges, as people and other libraries write them."""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import labelgraph as lg

REFUSED = "fit in.csv --id tag --method Harmonic --output out.csv --labels"


@pytest.fixture
def labels(table, command):
    tagged = table.assign(tag=[f"t{at}" for at in range(90)])
    tagged.drop(columns="kind").to_csv("in.csv", index=False)
    return tagged[["tag", "kind"]]


@pytest.fixture
def expected(table):
    return lg.Harmonic().fit(table.iloc[:, :3], table["kind"]).transduction_.tolist()


def text(frame):
    return frame.to_csv(index=False)


def listed(labels):
    return "".join(f"{kind}\n" for kind in labels["kind"])


READ = {
    "a separator after each line": lambda y: text(y[::-1]).replace("\n", ",\n"),
    "the same in one column": lambda y: f"kind\n{listed(y)}".replace("\n", ";\n"),
    "remarks above": lambda y: "# Exported on Friday, by hand\n\n" + text(y[::-1]),
    "remarks above one column": lambda y: f"Survey\n\nlabel\n{listed(y)}",
    "a column of notes": lambda y: text(y[::-1].rename(columns={"kind": "Label"}).assign(by="me")),
    "ids under another name": lambda y: text(y.set_axis(["name", "label"], axis=1)),
    "row numbers in order": lambda y: y[["kind"]].to_csv(),
}


@pytest.mark.parametrize("form", READ)
def test_a_file_of_labels_is_read(form, labels, expected, predictions):
    Path("y.csv").write_text(READ[form](labels))
    assert predictions("in.csv --id tag --labels y.csv")["prediction"].tolist() == expected


def renamed(labels):
    return text(labels.set_axis(["name", "label"], axis=1))


UNCLEAR = {
    "two columns": (lambda y: text(y.assign(by="me")), "'kind', 'by'"),
    "a title above one column": (lambda y: f"Survey\nkind\n{listed(y)}", "header 'Survey'"),
    "a fence": (lambda y: f"```\n{text(y)}```\n", "```"),
    "sorted row numbers": (lambda y: y[["kind"]][::-1].to_csv(), "numbered in another order"),
    "a mistyped id": (lambda y: text(y[::-1]).replace("t17,", "tl7,"), "'tl7'"),
    "the same under another name": (lambda y: renamed(y[::-1]).replace("t17,", "tl7,"), "'tl7'"),
    "ids of something else": (lambda y: renamed(y.assign(tag="x" + y["tag"])), "'xt0'"),
}


@pytest.mark.parametrize("form", UNCLEAR)
def test_an_unclear_file_of_labels_is_refused_with_its_cause(form, labels, refusal):
    write, cause = UNCLEAR[form]
    Path("y.csv").write_text(write(labels))
    assert cause in refusal(REFUSED, "y.csv")


@pytest.mark.parametrize(("place", "line"), [(0, "kind"), (0, ""), (30, "")])
def test_a_stray_line_never_shifts_a_list_of_labels(place, line, labels, refusal):
    lines = labels["kind"].tolist()
    Path("y.txt").write_text("\n".join([*lines[:place], line, *lines[place:], ""]))
    assert "91 labels" in refusal(REFUSED, "y.txt")


def test_empty_lines_after_a_full_list_are_no_rows(labels, expected, predictions):
    Path("y.txt").write_text("\n".join(expected) + "\n\n\n")
    assert predictions("in.csv --id tag --labels y.txt")["prediction"].tolist() == expected


def test_a_workbooks_labels_are_found_by_their_columns(labels, expected, predictions, refusal):
    def save(**tabs):
        with pd.ExcelWriter("y.xlsx") as book:
            for title, frame in tabs.items():
                frame.to_excel(book, sheet_name=title, index=False, startrow=1)

    about = pd.DataFrame({"Column": ["tag", "label"], "Meaning": ["The row", "Its class"]})
    sheet = labels.rename(columns={"kind": "label"})[::-1]
    save(About=about, Mine=sheet)
    assert predictions("in.csv --id tag --labels y.xlsx")["prediction"].tolist() == expected
    save(About=about, Monday=sheet[:40], Tuesday=sheet[40:])
    assert "'Monday', 'Tuesday'" in refusal(REFUSED, "y.xlsx")
    save(About=pd.DataFrame({"Remarks": ["ant", "bee"]}))
    assert "2 labels, but there are 90 rows" in refusal(REFUSED, "y.xlsx")


def test_mistyped_labels_are_found_among_thousands_of_classes():
    from labelgraph.io.label_text import point_out_slips

    letters = np.random.default_rng(0).choice([*"abcdefghijklmnopqrstuvwxyz"], (4990, 12))
    labels, said = [*map("".join, letters), *["grasshopper"] * 3, "grashopper"], []
    point_out_slips(np.array(labels, object), (), said.append, said.append)
    assert len(said) == 1
    assert "'grashopper', with 1 of the labels, looks like 'grasshopper'" in said[0]


def in_a_workbook(network, path):
    nx.to_pandas_edgelist(network)[["source", "target", "weight"]].to_excel(
        path, header=False, index=False
    )


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("e.txt", nx.write_edgelist),
        ("e.txt.gz", nx.write_edgelist),
        ("e.csv", lambda network, path: nx.write_edgelist(network, path, delimiter=",")),
        ("e.tsv", lambda network, path: nx.write_edgelist(network, path, delimiter="\t")),
        ("e.txt", nx.write_weighted_edgelist),
        ("e.xlsx", in_a_workbook),
    ],
)
def test_edges_as_networkx_writes_them(name, write, predictions):
    network, kinds = nx.path_graph(12), ["ant", *[None] * 10, "bee"]
    for one, other, attributes in network.edges(data=True):
        attributes.update(since="1999, or so", weight=np.float64(other) if one else 1)
    write(network, name)
    pd.DataFrame({"n": range(12), "kind": kinds}).to_csv("in.csv", index=False)
    found = predictions(f"in.csv --id n --label kind --edges {name}")["confidence"].astype(float)
    model = lg.Harmonic("precomputed").fit(nx.to_scipy_sparse_array(network), kinds)
    assert_allclose(found, model.label_distributions_.max(axis=1))


@pytest.mark.parametrize("axes", [(0, 1), (1, 0)])
def test_an_array_of_edges_lies_either_way(axes, predictions):
    np.save("e.npy", np.transpose([[0, 3], [3, 4], [1, 2], [2, 5]], axes))
    Path("in.csv").write_text("n,kind\n0,ant\n1,bee\n2,\n3,\n4,\n5,\n")
    found = predictions("in.csv --id n --label kind --edges e.npy")["prediction"]
    assert found.tolist() == ["ant", "bee", "bee", "ant", "ant", "bee"]


def test_an_edge_with_no_attributes_has_the_weight_1(predictions):
    Path("in.csv").write_text("n,kind\na,ant\nb,\nc,bee\n")
    found = []
    for edges in ("a b {}\nb c {'weight': 3}\n", "a b 1\n% halfway\nb c 3\n"):
        Path("e.txt").write_text(edges)
        found.append(predictions("in.csv --id n --label kind --edges e.txt --set decision=argmax"))
    assert found[0].equals(found[1])
    assert float(found[0]["confidence"][1]) == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize(
    ("header", "confidence"),
    [
        ({"weight": "weights", "src": "sources", "dst": "targets"}, 0.75),
        ({"Weight": "weights", "citing": "sources", "cited": "targets"}, 0.75),
        ({"V1": "sources", "V2": "targets", "V3": "weights"}, 0.75),
        ({"to": "targets", "year": "years", "from": "sources", "w": "weights"}, 0.75),
        ({"kind": "words", "src": "sources", "dst": "targets"}, 0.5),
        ({"src": "sources", "dst": "targets", "year": "years"}, "Are the numbers in the column"),
        ({"citing": "sources", "cited": "targets", "year": "years"}, "source, target and perhaps"),
        ({"year": "years", "citing": "sources", "cited": "targets"}, "source, target and perhaps"),
    ],
)
def test_python_and_the_command_read_edges_alike(header, confidence, predictions, refusal):
    values = {"sources": ["a", "b"], "targets": ["b", "c"], "weights": [1, 3]}
    values |= {"years": [1999, 2024], "words": ["cites", "quotes"]}
    edges = pd.DataFrame({name: values[role] for name, role in header.items()})
    edges.to_csv("e.csv", index=False)
    Path("in.csv").write_text("n,kind\na,ant\nb,\nc,bee\n")
    line = "in.csv --id n --label kind --edges e.csv"
    if isinstance(confidence, str):
        assert confidence in refusal(f"fit {line} --output o.csv")
        with pytest.raises(ValueError, match=confidence):
            lg.Graph.from_edges(edges)
        return
    found = predictions(f"{line} --set decision=argmax")["confidence"]
    assert float(found[1]) == pytest.approx(confidence, abs=0.01)
    middle = lg.Graph.from_edges(edges, nodes=[*"abc"]).weights.toarray()[1]
    assert middle[2] / middle.sum() == confidence


@pytest.mark.parametrize(
    ("ending", "write"),
    [(".gml", nx.write_gml), (".graphml", nx.write_graphml), (".net", nx.write_pajek)],
)
def test_a_network_in_another_format_is_named(ending, write, refusal):
    write(nx.path_graph(3), f"e{ending}")
    Path("in.csv").write_text("n,kind\n0,ant\n1,\n2,bee\n")
    found = refusal(f"fit in.csv --id n --label kind --edges e{ending} --output o.csv")
    assert f"{ending} is not among the formats that are read" in found


@pytest.mark.parametrize(
    ("edges", "cause"),
    [
        ("a b\nb c 3\na c 2\n", "Line 2 has 3 values, not 2"),
        ("# remark\n\na b 1\n% another\nb c x\n", "Line 5, column 'weight': 'x'"),
        ("Links\na,b\nb,c\n", "Delete any title above them"),
        ("a,b\nb,\n", "Line 2 has a missing end"),
        ("a b\nb\n", "Line 2 has a missing end"),
        ('a,b\n"b,c\na,c\n', "Line 2 has a"),
    ],
)
def test_a_faulty_line_of_edges_is_named(edges, cause, refusal):
    Path("in.csv").write_text("n,kind\na,ant\nb,\nc,bee\n")
    Path("e.txt").write_text(edges)
    assert cause in refusal("fit in.csv --id n --label kind --edges e.txt --output o.csv")
