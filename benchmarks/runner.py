"""What the benchmark commands share: isolated runs, kept results, and sections of the docs."""

import argparse
import inspect
import json
import multiprocessing
import os
import platform
import re
import resource
import time
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import Parallel, delayed

from labelgraph._core.atomic import replacing
from labelgraph._kernels.build_info import vector_instructions

DOCS = Path(__file__).parent.parent / "docs"
RESULTS = Path("results")
N_DRAWS = 5
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")


def timed(work: Callable[[], Any], repeats: int = 15) -> tuple[float, Any]:
    """The best wall time of some runs, and the last result.

    To outlast a busy spell, runs go on for 5 seconds; until there are three, for 20.
    """
    times: list[float] = []
    while len(times) < repeats and sum(times) < (20 if len(times) < 3 else 5):
        result, start = None, time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def peak_gigabytes() -> float:
    """The peak resident memory of this process."""
    status = Path("/proc/self/status")
    if status.exists():  # ru_maxrss would count the parent's memory at the fork
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def forget_peak() -> None:
    """On Linux, let the peak start again from what is held now, so that set-up hides none of it."""
    if (control := Path("/proc/self/clear_refs")).exists():
        control.write_text("5")


def processor() -> str:
    """The name in PROCESSOR, since a virtual machine tells little, or else what it does tell."""
    if name := os.environ.get("PROCESSOR"):
        return name
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    model = re.sub(r"\(\w+\)| Processor| CPU", "", found[1] if found else platform.processor())
    return f"{model}, {vector_instructions()}"


def isolated(work: Callable, *arguments: Any, limit: float, threads: int = 1) -> Any:
    """`work(*arguments)` in a new process on so many threads, or None if it runs out of time."""
    before = os.environ.copy()
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(threads)))
    try:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return pool.apply_async(work, arguments).get(limit)
    except multiprocessing.TimeoutError:
        return None
    finally:
        os.environ.clear()
        os.environ.update(before)


class Cells:
    """Finished results in a JSON file, so that a command resumes where it stopped."""

    def __init__(self, folder: Path, name: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"{name}.json"
        self.kept = json.loads(self.path.read_text()) if self.path.exists() else {}

    def put(self, key: str, value: Any) -> None:
        self.kept[key] = value
        with replacing(self.path) as partial:
            partial.write_text(json.dumps(self.kept, indent=1))

    def fill(self, compute: Callable, cells: list[tuple], n_jobs: int) -> dict[tuple, Any]:
        """`compute(*cell)` for each cell, of which only the missing ones are run."""
        missing = [cell for cell in cells if repr(cell) not in self.kept]
        run = Parallel(n_jobs, return_as="generator")
        results = run(delayed(_quietly)(compute, *cell) for cell in missing)
        for cell, result in zip(missing, results, strict=True):
            self.put(repr(cell), result)
        return {cell: self.kept[repr(cell)] for cell in cells}


def _quietly(compute: Callable, *cell: Any) -> Any:
    # Few labels leave rows unreached, and the papers stop their iterations early, by design.
    with warnings.catch_warnings(action="ignore"):
        return compute(*cell)


def experiment_parser(description: str | None, *, tuning: bool = False) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="a few runs, to check the command")
    parser.add_argument("--results", type=Path, default=RESULTS, help="keeps finished runs")
    parser.add_argument("--write", action="store_true", help="update the docs")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once")
    if tuning:
        parser.add_argument("--tuning", action="store_true", help="the sets that set the constants")
    return parser


def measured(
    options: argparse.Namespace, work: Callable, rows: Iterable, n_draws: int = N_DRAWS
) -> pd.DataFrame:
    """The figures of `work(*row, draw)` in %, by row and draw. `--quick` takes the first row.

    A row is a name or a tuple, and ("cora", "20 a class") is called "cora (20 a class)".
    """
    rows = [row if isinstance(row, tuple) else (row,) for row in rows]
    rows, n_draws = (rows[:1], 2) if options.quick else (rows, n_draws)
    kept = Cells(options.results, f"{Path(inspect.getfile(work)).stem}_{work.__name__}")
    found = kept.fill(work, [(*row, draw) for row in rows for draw in range(n_draws)], options.jobs)
    index = [
        (f"{name} ({', '.join(map(str, rest))})" if rest else name, draw)
        for name, *rest, draw in found
    ]
    frame = pd.DataFrame(list(found.values()), pd.MultiIndex.from_tuples(index))
    return 100 * frame.dropna(how="all")


def write_sections(
    parser: argparse.ArgumentParser, *sections: Callable, page: str = "accuracy.md"
) -> None:
    """Run a command. Each function gives, from the options, the section that has its name."""
    named = {section.__name__.replace("_", "-"): section for section in sections}
    parser.add_argument("--only", nargs="+", choices=named, default=named, help="some tables")
    options = parser.parse_args()
    for name in options.only:
        publish(named[name](options), page, name, options.write)


def picture_path(options: argparse.Namespace, name: str) -> Path:
    folder = DOCS / "images" if options.write else options.results
    folder.mkdir(parents=True, exist_ok=True)
    return folder / name


def markdown(frame: pd.DataFrame, corner: str = "") -> str:
    rows = [[corner, *frame.columns], ["---"] * (frame.shape[1] + 1)]
    rows += [[name, *values] for name, values in frame.fillna("").iterrows()]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows)


def publish(text: str, page: str, section: str, write: bool) -> None:
    """Print a result and, if asked, put it between that section's marks in a page of the docs.

    A section whose first mark ends in "mean" takes only that row of its table.
    """
    print(text, end="\n\n", flush=True)
    if write:
        path = DOCS / page
        marks = re.compile(f"(<!-- {section}( mean)? -->\n).*?(<!-- end -->)", re.DOTALL)
        page_text, found = marks.subn(
            lambda m: f"{m[1]}{_only_mean(text) if m[2] else text}\n{m[3]}", path.read_text()
        )
        if found != 1:
            raise ValueError(f"{path} has no section {section!r}.")
        path.write_text(page_text)


def _only_mean(text: str) -> str:
    header, rule, *lines = text.splitlines()
    kept = [line for line in lines if line.startswith("| Mean |") or not line.startswith("|")]
    return "\n".join([header, rule, *kept])
