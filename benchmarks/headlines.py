"""Copies the headline figures from the manual into the README: python -m benchmarks.headlines"""

import re
from pathlib import Path
from statistics import mean

ROOT = Path(__file__).parents[1]
SECTION = re.compile(r"(?<=<!-- headlines -->\n).*?(?=<!-- end -->)", re.DOTALL)
OURS = re.compile(r"labelgraph|Harmonic|GraphClassifier|[\d,]+ rows")

# What the README calls each figure, and its table, job and line in docs/performance.md.
SPEEDS = {
    "Label 70,000 images with `Harmonic`": ("fits", "Rows to labels", "Harmonic"),
    "Label them with `GraphClassifier`": ("fits", "Rows to labels", "GraphClassifier"),
    "Find their neighbours": ("searches", "Neighbours of Fashion-MNIST", "labelgraph"),
    "Find the exact neighbours of 117,659 short texts": (
        "searches",
        "Neighbours of WordNet's TF-IDF",
        "labelgraph, exact",
    ),
    "`GraphClassifier` on ten million shifted copies of the images, on two threads": (
        "large",
        "GraphClassifier on Fashion-10M, two threads",
        "10,290,000 rows",
    ),
}
# The same for the tables of docs/accuracy.md, with the one row that counts, or None for all sets.
ERRORS = {
    "Fourteen tables of numbers": ("panel", None),
    "Nine mixed tables": ("tables", None),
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


def _value(entry: str) -> float:
    """The first number of an entry such as "**2.4±0.7** Poisson" or "1,200"."""
    return float(re.sub(r"±.*|[,*]", "", entry))


def _speed(name: str, ours: str, lines: list[list[str]]) -> str:
    figures = {line[1]: line[2] for line in lines}
    peers = [who for who in figures if not OURS.match(who)]
    best = min(peers, key=lambda who: _value(figures[who]), default=None)
    theirs = f"{figures[best]} ({best})" if best else ""
    return f"| {name} | {figures[ours]} | {theirs} | {lines[0][-1]} |"


def _error(name: str, row: str | None, table: list[list[str]]) -> str:
    """Our error, and the mean over the sets of the least error of any peer."""
    header, *lines = table
    sets = {line[0]: dict(zip(header[1:], line[1:], strict=True)) for line in lines}
    counted = [sets[row]] if row else [sets[one] for one in sets if one != "Mean"]
    best = mean(min(_value(one[who]) for who in one if not OURS.match(who)) for one in counted)
    return f"| {name} | {_value(sets[row or 'Mean']['GraphClassifier'])} | {best:.1f} |"


def headlines(docs: Path) -> str:
    speeds = [
        _speed(name, ours, works_of(docs / "performance.md", section)[title])
        for name, (section, title, ours) in SPEEDS.items()
    ]
    errors = [
        _error(name, row, table_of(docs / "accuracy.md", section))
        for name, (section, row) in ERRORS.items()
    ]
    return "\n".join(
        [
            "| Seconds on one thread | labelgraph | The fastest other tools | Processor |",
            "| --- | --- | --- | --- |",
            *speeds,
            "",
            "| Error in % with 100 random labels | `GraphClassifier` | Each set's best peer |",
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
