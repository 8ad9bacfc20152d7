"""`report` and `info`, on models from the command line, from Python and from earlier releases."""

import json
import re
import shutil
import stat
from contextlib import chdir
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import labelgraph as lg
from labelgraph import plot
from labelgraph.cli.main import run
from labelgraph.io.settings import BUILDERS, classifiers
from tests.samples import blobs

FROZEN = Path(__file__).parents[1] / "io"
FIT = "fit in.csv --label kind --id tag --ignore secret --output out.csv"
LOW = "--set effort=low"


@pytest.fixture(scope="module", autouse=True)
def _small_maps():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plot, "_LAID_OUT_ROWS", 5)
        yield


@pytest.fixture(scope="module")
def fits(tmp_path_factory):
    """A table, and a folder with its fits. The first row is an ant that is labelled as a bee."""
    X, _, truth = blobs(150, 3, 5, n_features=2, spread=9)
    order = np.argsort(truth != 0, kind="stable")
    X, truth = X[order], np.array(["ant", "bee", "cow"])[truth[order]]
    frame = pd.DataFrame({"tag": [f"{at:04}" for at in range(150)], "width": X[:, 0].round(2)})
    frame = frame.assign(height=X[:, 1].round(2), soil=np.where(truth == "ant", "Clay", "Sand"))
    frame = frame.assign(secret=[f"private-{at}" for at in range(150)])
    frame["kind"] = np.where(np.random.default_rng(0).random(150) < 0.4, truth, "")
    frame.loc[0, "kind"] = "bee"
    with chdir(folder := tmp_path_factory.mktemp("fits")):
        frame.to_csv("in.csv", index=False)
        outputs = "--model auto.lgz --report fit.html --summary s.json --distill small.lgz"
        assert run(f"{FIT} {LOW} {outputs}".split()) == 0
        assert run(f"{FIT} --method Harmonic --model m.lgz".split()) == 0
    return frame, folder


@pytest.fixture
def animals(fits, command):
    """The table. The test gets its own copy of the folder, where `m.lgz` is a quick method."""
    shutil.copytree(fits[1], ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("out.csv"))
    return fits[0]


def listed(title, path="m.html"):
    """The first table of a section, with each row's values as a dict."""
    page = Path(path).read_text()
    start = page.index("<table>", page.index(f"{title}</h2>"))
    head, *rows = ElementTree.fromstring(page[start : page.index("</table>", start) + 8])

    def text(element):
        return "".join(element.itertext()).strip()

    def content(entry):
        return dict(map(text, pair) for pair in entry.findall("div/span")) or text(entry)

    return pd.DataFrame([[*map(content, row)] for row in rows], columns=[*map(content, head)])


def figures(path="m.html"):
    """The main figures, by their titles. They and a picture come before any section."""
    opening = Path(path).read_text().partition("<section>")[0]
    assert opening.count("<img") == 1
    return dict(re.findall(r"<span>(.*?)</span> <b>(.*?)</b>", opening))


def test_the_page_opens_with_the_figures_of_the_summary(animals):
    summary, model = json.loads(Path("s.json").read_text()), lg.load("auto.lgz")
    is_open = (animals["kind"] == "").to_numpy()
    assert summary["n_accepted"] == model.results()["accepted"][is_open].sum()
    assert figures("fit.html") == {
        "Estimated accuracy": f"{model.estimated_accuracy_:.1%}",
        "Without a model": f"{animals['kind'][~is_open].value_counts(normalize=True).max():.1%}",
        "Rows to accept": str(summary["n_accepted"]),
        "Labels to check": str(sum(model.suspect_labels()["suspicion"] > 0.5)),
    }
    page = Path("fit.html").read_text()
    links = re.findall(r'<a href="#(.*?)">(.*?)</a>', page)
    assert links == re.findall(r'<h2 id="(.*?)">(.*?)</h2>', page) != []


def test_the_report_shows_a_wrong_label_with_its_id_and_values(animals, succeed):
    shuffled = animals.sample(frac=1, random_state=0, ignore_index=True)
    shuffled.to_csv("shuffled.csv", index=False)
    succeed("report auto.lgz --output m.html")
    succeed("report m.lgz --output with.html shuffled.csv")
    moved = shuffled.index[shuffled["tag"] == "0000"][0] + 1
    for path, row, soil in ("fit", 1, "Clay"), ("m", 1, "clay"), ("with", moved, "Clay"):
        first = listed("Labels to check", f"{path}.html").iloc[0]
        assert first[["Row", "tag", "Given label"]].tolist() == [str(row), "0000", "bee"]
        assert first["Values"]["soil"] == soil
        for _, one in listed("Rows to label next", f"{path}.html").iterrows():
            own = animals.set_index("tag").loc[one["tag"]]
            assert (own["kind"], float(one["Values"]["width"])) == ("", own["width"])
        assert "private" not in Path(f"{path}.html").read_text()
    summary, n_bees = json.loads(Path("s.json").read_text()), sum(animals["kind"] == "bee")
    assert ["bee", "ant", f"1 of {n_bees} labels"] in listed("are confused").to_numpy().tolist()
    mistake = {"label": "bee", "held_out_prediction": "ant", "count": 1, "labels": n_bees}
    assert mistake in summary["confusions"]
    shares = listed("their shares").set_index("Class")["Share"].to_dict()
    assert shares == {one["class"]: f"{one['share']:.1%}" for one in summary["shares"]}


def test_columns_are_hidden_and_shown_as_asked(animals, succeed):
    succeed("report m.lgz --ignore Soil")
    assert list(listed("Labels to check")["Values"][0]) == ["width", "height"]
    succeed("report m.lgz in.csv --ignore Soil --show secret")
    values = listed("Labels to check")["Values"][0]
    assert (list(values), values["secret"]) == (["secret", "width", "height"], "private-0")


def test_the_table_is_matched_as_for_an_update(animals, succeed, refusal):
    pd.concat([animals[:1].assign(tag="new"), animals]).to_csv("grown.csv", index=False)
    assert "leaves out 1 of" in succeed("report m.lgz grown.csv")
    assert listed("Labels to check").loc[0, ["Row", "tag"]].tolist() == ["2", "0000"]
    animals.assign(width=animals["width"].mask(animals.index == 3, 99)).to_csv("in.csv")
    assert "Line 5 of the table is not as it was" in refusal("report m.lgz in.csv")
    assert "Give the table" in refusal("report m.lgz --show secret")


def test_the_report_is_an_output_like_any_other(animals, succeed, refusal):
    for private, public in ("m.lgz", "in.csv"), ("in.csv", "m.lgz"):
        Path(private).chmod(0o600)
        Path(public).chmod(0o644)
        Path("m.html").touch()
        Path("m.html").chmod(0o644)
        succeed("report m.lgz in.csv")
        assert stat.S_IMODE(Path("m.html").stat().st_mode) == 0o600
    Path("m.html").write_text("<html>My own page</html>")
    assert "is left as it is" in refusal("report m.lgz")
    assert Path("m.html").read_text() == "<html>My own page</html>"
    for name in ("m.lgz", "in.csv"):
        assert "named twice" in refusal(f"report m.lgz in.csv --force --output {name}")


def test_a_model_from_python_shows_its_index_and_what_it_holds(succeed):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"pay": rng.integers(0, 5, 60) ** 7}, [f"p{at}" for at in range(60)])
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 60), "D")
    frame["age"] = np.where(rng.random(60) < 0.3, np.nan, rng.integers(20, 70, 60))
    lg.save(lg.Harmonic().fit(frame, [0, 1] * 4 + [-1] * 52), "m.lgz")
    succeed("report m.lgz")
    found = listed("Rows to label next").set_index("id")["Values"]
    assert len(found) == 20
    for name, values in found.items():
        pay, day, age = frame.loc[name]
        expected = {"pay": str(pay), "day": str(day.date()), "age": f"{age:.0f}"}
        assert values == {key: one for key, one in expected.items() if one != "nan"}


def test_a_text_shows_its_words_and_a_wide_matrix_its_largest_values(succeed):
    texts = pd.DataFrame({"body": [f"my parcel {at} is late again today" for at in range(120)]})
    lg.save(lg.Harmonic().fit(texts, [0, 1] * 2 + [-1] * 116), "m.lgz")
    succeed("report m.lgz")
    assert "parcel" in listed("Rows to label next")["Values"][0]["words of body"].split(", ")
    X = sp.random_array((40, 500), density=0.2, rng=0, format="csr")
    lg.save(lg.Harmonic().fit(X, [0, 1] * 2 + [-1] * 36), "m.lgz")
    succeed("report m.lgz")
    first = listed("Rows to label next").iloc[0]
    largest = X[[int(first["Row"]) - 1]].argmax()
    assert first["Values"]["largest values"].startswith(f"column {largest + 1}=")


def test_a_regressor_lists_the_value_that_it_misses_most(animals, succeed):
    size = (2 * animals["width"]).where(animals.index % 2 == 0).mask(animals.index == 4, 500)
    animals.assign(kind=size).to_csv("in.csv", index=False)
    succeed(f"{FIT} {LOW} --method GraphRegressor --report m.html")
    assert listed("Values to check").loc[0, ["tag", "Given value"]].tolist() == ["0004", "500"]
    assert (listed("Rows to label next")["Row"].astype(int) % 2 == 0).all()
    assert figures()["Without a model"] == f"{size.std(ddof=0):.4g}"
    assert figures()["Rows predicted"] == "75"


def test_a_page_with_several_targets_names_each(animals, succeed):
    known = animals[["width", "height"]].where(animals["kind"] != "").add_prefix("<i>")
    model = lg.GraphRegressor(effort="low").fit(animals[["width", "height"]], known)
    lg.save(model, "m.lgz")
    succeed("report m.lgz")
    assert listed("Targets")["Target"].tolist() == ["<i>width", "<i>height"]
    assert "Predicted <i>height" in listed("Rows to label next")
    r2 = 1 - ((known - model.held_out_) ** 2).mean() / known.var(ddof=0)
    assert figures()["Lowest R²"] == f"{r2.min():.2f}"


def test_a_page_with_no_estimate_claims_none(table, succeed):
    table.assign(kind=table["kind"].mask(table["kind"].duplicated())).to_csv("in.csv", index=False)
    succeed(f"fit in.csv --label kind --output out.csv {LOW} --report m.html")
    assert figures() == {"Accuracy": "Unknown", "Rows to accept": "0"}


def test_no_name_sends_a_control_character_to_the_terminal(table, command, capsys):
    code = "\x1b[2J\x9b\a\u202e"
    frame = table.assign(kind=table["kind"].replace({"ant": f"ant{code}"}), same=1)
    frame = frame.assign(key=[f"{code}{at}" for at in frame.index], size=frame["width"][::2])
    frame.add_prefix(code).to_csv("in.csv", index=False)
    for label, other, method in ("kind", "size", "Classifier"), ("size", "kind", "Regressor"):
        fit = f"fit in.csv {LOW} --method Graph{method} --output out.csv --model m.lgz".split()
        roles = "--label", code + label, "--ignore", code + other, "--id", f"{code}key"
        assert run([*fit, *roles]) == run(["info", "m.lgz"]) == 0
        text = "".join(capsys.readouterr()) + lg.load("m.lgz").summary()
        assert repr(code + label)[1:-1] in text
        assert text.replace("\n", "").isprintable()


def test_info_describes_a_model_or_the_installation(animals, succeed, refusal, capsys):
    def info(*path):
        assert run(["info", *path]) == 0
        return capsys.readouterr().out

    text, model = info("auto.lgz"), lg.load("auto.lgz")
    for fact in ("GraphClassifier", "effort='low'", "'ant', 'bee', 'cow'", "'tag'", "'soil'"):
        assert fact in text
    assert f"{model.estimated_accuracy_:.1%}" in text
    assert f"{lg.load('small.lgz').agreement_:.1%}" in info("small.lgz")
    assert "threads" in info()
    lg.save(lg.Graph.from_edges([(0, 1), (1, 2)]), "graph.lgz")
    assert "3 rows and 2 edges" in info("graph.lgz")
    succeed("graph in.csv --id tag --output graph.npz")
    assert "150 rows" in info("graph.npz")
    lg.save(lg.TableEncoder().fit(animals[["width", "soil"]]), "encoder.lgz")
    assert "reads: 'width', 'soil'" in info("encoder.lgz")
    lg.save(lg.Harmonic(), "new.lgz")
    for name, cause in {"small": "no rows", "graph": "no labels", "new": "not been fitted"}.items():
        assert cause in info(f"{name}.lgz")
        assert cause in refusal(f"report {name}.lgz")
    assert "not a labelgraph file" in refusal("info in.csv")


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_file_of_an_earlier_release_is_described(version, command, capsys):
    paths = sorted((FROZEN / f"format_{version}").glob("*.lgz"))
    assert len(paths) > 10
    for path in paths:
        model = lg.load(path)
        assert run(["info", str(path)]) == 0, path
        status, log = command("report --output m.html", str(path))
        if hasattr(model, "transduction_"):
            assert status == 0, (path, log)
            assert f"{len(model.reached_):,} rows" in Path("m.html").read_text(), path
        else:
            assert (status, "needs a fitted classifier" in log) == (2, True), path


@pytest.mark.parametrize(("name", "kinds"), [("fit", classifiers()), ("graph", BUILDERS)])
def test_the_help_names_every_method(name, kinds, capsys):
    with pytest.raises(SystemExit):
        run([name, "--help"])
    text = capsys.readouterr().out
    assert [kind for kind in kinds if kind.__name__ not in text] == []


def test_the_model_of_a_folder_shows_the_ids_of_its_sample(animals, succeed, refusal):
    Path("in").mkdir()
    animals.to_parquet("in/part.parquet")
    succeed(f"fit in --label kind --id tag --output out --max-rows 100 --model m.lgz {LOW}")
    succeed("report m.lgz")
    assert listed("Labels to check").loc[0, "tag"] == "0000"
    assert "only a sample" in Path("m.html").read_text()
    assert "Leave out the folder" in refusal("report m.lgz in")
