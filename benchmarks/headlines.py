"""Copies the headline figures from the manual into the README: python -m benchmarks.headlines"""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
SECTION = re.compile(r"(?<=<!-- headlines -->\n).*?(?=<!-- end -->)", re.DOTALL)
OURS = re.compile(r"labelgraph|Harmonic|GraphClassifier|[\d,]+ rows")

# What the README calls each figure, and its table, job and line in docs/performance.md.
SPEEDS = {
    "Label 70,000 images with `Harmonic`": ("fits", "Rows to labels", "Harmonic"),
    "Label them with `GraphClassifier`": ("fits", "Rows to labels", "GraphClassifier"),
    "Find their neighbours": ("searches", "Neighbours of Fashion-MNIST", "labelgraph"),
    "Find the neighbours of 117,659 short texts": (
        "searches",
        "Neighbours of WordNet's TF-IDF",
        "labelgraph",
    ),
    "Label ten million rows with `GraphClassifier`, on two threads": (
        "large",
        "GraphClassifier on Fashion-10M, two threads",
        "10,290,000 rows",
    ),
}
# The same for the tables and rows of docs/accuracy.md.
ERRORS = {
    "Fourteen tables of numbers": ("panel", "Mean"),
    "Nine mixed tables": ("tables", "Mean"),
    "Fashion-MNIST": ("fashion", "100 random"),
}


def table_of(page: Path, section: str) -> list[list[str]]:
    """The entries of a marked table, with its header first."""
    text = page.read_text().partition(f"<!-- {section} -->\n")[2].partition("<!-- end -->")[0]
    lines = [line for line in text.splitlines() if line.startswith("|") and "---" not in line]
    return [[entry.strip(" *") for entry in line.split("|")[1:-1]] for line in lines]


def works_of(page: Path, section: str) -> dict[str, list[list[str]]]:
    """The lines of each work in a table of speeds. Only a work's first line has its title."""
    works: dict[str, list[list[str]]] = {}
    for line in table_of(page, section)[1:]:
        works.setdefault(line[0] or next(reversed(works)), []).append(line)
    return works


def _beside_the_best_peer(name: str, ours: str, figures: dict[str, str]) -> str:
    peers = {who: figure for who, figure in figures.items() if not OURS.match(who)}
    best = min(peers, key=lambda who: float(re.sub("±.*|,", "", peers[who])), default=None)
    return f"| {name} | {figures[ours]} | {f'{peers[best]} ({best})' if best else ''} |"


def headlines(docs: Path) -> str:
    speeds, errors = [], []
    for name, (section, title, ours) in SPEEDS.items():
        lines = works_of(docs / "performance.md", section)[title]
        figures = {line[1]: line[2] for line in lines}
        speeds.append(f"{_beside_the_best_peer(name, ours, figures)} {lines[0][-1]} |")
    for name, (section, row) in ERRORS.items():
        header, *lines = table_of(docs / "accuracy.md", section)
        figures = dict(zip(header[1:], {line[0]: line[1:] for line in lines}[row], strict=True))
        errors.append(_beside_the_best_peer(name, "GraphClassifier", figures))
    return "\n".join(
        [
            "| Seconds on one thread | labelgraph | The fastest other tool | Processor |",
            "| --- | --- | --- | --- |",
            *speeds,
            "",
            "| Error in % with 100 random labels | `GraphClassifier` | The best other tool |",
            "| --- | --- | --- |",
            *errors,
            "",
        ]
    )


def renewed(root: Path) -> str:
    """The README, with the figures that the manual has now."""
    return SECTION.sub(lambda _: headlines(root / "docs"), (root / "README.md").read_text())


if __name__ == "__main__":
    (ROOT / "README.md").write_text(renewed(ROOT))
