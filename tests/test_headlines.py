"""The README repeats figures of the manual, and states no other."""

import re
import shutil

import pytest

from benchmarks.headlines import ROOT, SECTION, renewed, table_of

README = (ROOT / "README.md").read_text()


def test_the_readme_has_the_figures_of_the_manual():
    assert renewed(ROOT) == README, "Run `python -m benchmarks.headlines`."


def test_the_readme_has_no_figure_outside_its_headlines():
    prose = re.sub(r"(?s)```.*?```", "", SECTION.sub("", README))
    assert re.findall(r"\d ?(?:%|×|±|times|seconds|minutes|points|bytes|GB)", prose) == []


@pytest.mark.parametrize(
    ("page", "section", "line", "column"),
    [("accuracy.md", "panel", -1, 1), ("performance.md", "fits", 1, 2)],
)
def test_a_new_figure_in_the_manual_makes_the_readme_stale(page, section, line, column, tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "README.md", tmp_path)
    path = tmp_path / "docs" / page
    entry = table_of(path, section)[line][column]
    path.write_text(path.read_text().replace(entry, f"9{entry}"))
    figure = entry.partition("±")[0]
    assert f"| 9{figure} |" in renewed(tmp_path)
    assert f"| 9{figure} |" not in README


def test_the_lead_is_over_the_best_peer_of_each_set(tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "README.md", tmp_path)
    table = """<!-- panel -->
|  | GraphClassifier | One | Other |
| wine | **1.0±0.1** | 2.0±0.1 SVM | 10.0±0.1 Laplace |
| iris | 5.0±0.1 | 9.0±0.1 LDA | **4.0±0.1** Poisson |
| Mean | **3.0±0.1** | 5.5±0.1 | 7.0±0.1 |
<!-- end -->"""
    path = tmp_path / "docs" / "accuracy.md"
    path.write_text(table + path.read_text())
    assert "tables of numbers | 3.0 | 3.0 |" in renewed(tmp_path)
