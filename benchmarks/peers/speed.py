"""Times labelgraph beside its peers: python -m benchmarks.peers.speed [--only WORK ...] [--write]

Each work's rows are measured in one run, one after another, each in its own process under a time
limit. A ratio is a row's time over that of the work's first row. The folder of `--results` keeps
the works that have been run, and `--write` publishes those that the manual shows.
"""

from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.headlines import works_of
from benchmarks.peers import cluster, fits, jobs, searches, text_jobs
from benchmarks.runner import (
    DOCS,
    Cells,
    experiment_parser,
    isolated,
    markdown,
    picture_path,
    processor,
    publish,
)

PLOTTED = ("labels", "neighbors", "embeddings", "tfidf", "solve", "folds")
# The works in each table of docs/performance.md. The others are only printed.
SECTIONS = {
    "fits": ("labels", "learning", "csv"),
    "large": ("ten-million", "ten-million-classifier", "ten-million-files", "secstr"),
    "searches": (
        *("neighbors", "embeddings", "embeddings-faiss", "exact"),
        *("tfidf", "documents", "dask", "clusters-full"),
    ),
    "solves": ("solve", "solve-3d", "folds", "many-labels", "objective"),
}


def _whole_fits(quick: bool) -> dict[str, tuple[str, dict[str, tuple]]]:
    n, transforms = (1000, 1) if quick else (None, 147)
    first, whole = (7000 if quick else 1_000_000), 70_000 * transforms
    n_clusters = 20_000 if quick else 10_000_000

    def growing(who: str) -> tuple[str, dict[str, tuple]]:
        rows = {f"{n:,} rows": (2, fits.mapped_rows, transforms, n, who) for n in (first, whole)}
        return f"{who} on Fashion-10M, two threads", rows

    return {
        "learning": ("RobustHL on all rows", {"labelgraph": (1, fits.learned_graph, n)}),
        "ten-million": growing("Harmonic"),
        "ten-million-classifier": growing("GraphClassifier"),
        "ten-million-files": (
            "Fashion-10M from Parquet files, two threads",
            {"cluster.label with Harmonic": (2, cluster.job, transforms)},
        ),
        "mapped": (
            "Harmonic on mapped rows of 48 features, two threads",
            {
                f"{rows:,} rows": (2, fits.mapped_clusters, n_clusters, rows)
                for rows in (n_clusters // 10, n_clusters)
            },
        ),
        "48-features": ("", {"": (2, fits.write_clusters, n_clusters)}),
        "fashion-10m": ("", {"": (2, fits.write_fashion_10m, transforms)}),
    }


def works(folder: Path, quick: bool) -> dict[str, tuple[str, dict[str, tuple]]]:
    """For each work, its title and its rows: the threads, the job and the job's arguments."""
    n, large, many = (3000, 20_000, 1500) if quick else (70_000, 1_000_000, 10_000)
    solvers = ("labelgraph", "scipy cg", "scipy cg, reordered", "PyAMG", "GraphLearning")
    labellers = ("Harmonic", "GraphClassifier", jobs.SPREADING, jobs.SOLVE, "GraphLearning")
    criteria = (None, "minmax", "ambiguity", "kld", "variance")
    return {
        "solve": ("Harmonic solve", {w: (1, jobs.solve, folder, "fashion", w) for w in solvers}),
        "solve-3d": (
            f"Harmonic solve, {large:,} points in 3-D",
            {who: (1, jobs.solve, folder, "cube", who) for who in ("labelgraph", "PyAMG")},
        ),
        **searches.works(quick),
        "labels": (
            "Rows to labels",
            {who: (1, jobs.rows_to_labels, "fashion", n, who) for who in labellers},
        ),
        "folds": (
            "Fit and leave-one-out",
            {
                "labelgraph": (1, jobs.fit_and_folds, folder),
                "GraphLearning": (1, jobs.graphlearning_fits, folder, 100),
            },
        ),
        "objective": (
            "The exact gradient, by robust_objective",
            {
                "labelgraph": (1, jobs.objective, folder, n),
                "one GraphLearning fit": (1, jobs.graphlearning_fits, folder, 1),
            },
        ),
        "objective-learner": (
            "The gradient that RobustHL takes",
            {
                "labelgraph": (1, jobs.learner_gradient, folder, n),
                "one GraphLearning fit": (1, jobs.graphlearning_fits, folder, 1),
            },
        ),
        "many-labels": (
            "Leave-one-out, by labels",
            {
                "100 labels": (1, jobs.many_folds, folder, n, 100, 0),
                f"{many:,} labels": (1, jobs.many_folds, folder, n, many, 10 if quick else 200),
            },
        ),
        "importance": (
            "One sweep of Spreading, by importance",
            {criterion or "plain": (1, jobs.sweeps, folder, criterion) for criterion in criteria},
        ),
        **_whole_fits(quick),
        "bandwidth": ("Sparse product, 3-D points", {"10 columns": (1, jobs.bandwidth, folder)}),
        "secstr": (
            "SecStr: RobustHL, labels, leave-one-out",
            {"two threads": (2, jobs.secstr, 9000 if quick else 2_000_000)},
        ),
        **text_jobs.works(quick),
        "fashion": ("", {"": (2, jobs.prepare, folder, "fashion", n)}),
        "cube": ("", {"": (2, jobs.prepare, folder, "cube", large)}),
    }


def lines_of(work: dict) -> list[list[str]]:
    first, lines = next(iter(work["rows"].values())), []
    for who, row in work["rows"].items():
        ratio, rounded = row["seconds"] / first["seconds"], float(f"{row['seconds']:.3g}")
        shown = f"{ratio:.0f}×" if ratio > 99 else f"{ratio:.1f}×" if ratio > 1 else f"{ratio:.2f}×"
        lines.append(["", who, f"{rounded:,g}", shown, row["note"], ""])
    lines[0][0], lines[0][3], lines[0][5] = work["title"], "", work["processor"]
    return lines


def table(lines: list[list[str]]) -> str:
    frame = pd.DataFrame(lines, columns=["Work", "By", "Seconds", "Ratio", "Notes", "Processor"])
    return markdown(frame.set_index("Work"), "Work")


def plot(shown: list[list[list[str]]], path: Path) -> None:
    """A panel for the lines of each work."""
    heights = [len(lines) + 0.5 for lines in shown]
    figure = Figure(figsize=(7, 0.36 * sum(heights) + 0.6), layout="constrained")
    panels = figure.subplots(len(shown), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for ax, lines in zip(panels, shown, strict=True):
        names = [line[1] for line in lines]
        seconds = [float(line[2].replace(",", "")) for line in lines]
        ours = [name.startswith(("labelgraph", "Harmonic", "GraphClassifier")) for name in names]
        bars = ax.barh(names, seconds, color=["C0" if mine else "0.7" for mine in ours])
        ax.bar_label(bars, fmt="{:.3g} s", padding=3)
        ax.set(xscale="log", xlim=(0.05, 3000))
        ax.set_title(f"{lines[0][0]} ({lines[0][-1]})", loc="left", fontsize=10)
        ax.invert_yaxis()
    panels[-1].set_xlabel("seconds, one thread")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = experiment_parser(__doc__)
    names = [name for name, (title, _) in works(Path(), True).items() if title]
    parser.add_argument("--only", nargs="*", choices=names, default=names, metavar="WORK")
    parser.add_argument("--limit", type=float, default=3600, help="seconds for each row")
    about = "measure a work's rows in turn so many times, and keep the best of each"
    parser.add_argument("--turns", type=int, default=1, help=about)
    options = parser.parse_args()
    cells = Cells(options.results, "speed-quick" if options.quick else "speed")

    def run(threads: int, *job: object) -> dict:
        result = isolated(*job, limit=options.limit, threads=threads)
        return result or {"seconds": options.limit, "note": "stopped at the time limit"}

    with TemporaryDirectory() as folder:
        plan = works(Path(folder), options.quick)
        for name in options.only:
            title, rows = plan[name]
            graph = "cube" if name in ("solve-3d", "bandwidth") else "fashion"
            needs_graph = any(Path(folder) in row for row in rows.values())
            if needs_graph and not Path(folder, f"{graph}.npz").exists():
                run(*plan[graph][1][""])
            if name.startswith("ten-million"):
                run(*plan["fashion-10m"][1][""])
            if name == "mapped":
                run(*plan["48-features"][1][""])
            turns = [{who: run(*row) for who, row in rows.items()} for _ in range(options.turns)]
            measured = {
                who: min((turn[who] for turn in turns), key=itemgetter("seconds")) for who in rows
            }
            cells.put(name, {"title": title, "rows": measured, "processor": processor()})
            print(table(lines_of(cells.kept[name])), flush=True)
    # A work that was not run keeps its lines.
    known = {k: v for one in SECTIONS for k, v in works_of(DOCS / "performance.md", one).items()}
    known |= {work["title"]: lines_of(work) for work in cells.kept.values()}
    for section, names in SECTIONS.items():
        if set(names) & set(cells.kept):
            lines = [line for name in names for line in known.get(plan[name][0], [])]
            publish(table(lines), "performance.md", section, options.write)
    for row in cells.kept.get("ten-million-files", {"rows": {}})["rows"].values():
        if "stages" in row:
            publish(row["stages"], "clusters.md", "cluster-label", options.write)
    if set(PLOTTED) & set(cells.kept):
        plot([known[plan[name][0]] for name in PLOTTED], picture_path(options, "speed.png"))


if __name__ == "__main__":
    main()
