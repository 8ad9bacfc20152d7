"""A grid of settings and label draws. Each cell's result is a file of its own, written whole."""

import json
import os
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import ParameterGrid

from labelgraph._core.atomic import replacing
from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import by_index_of
from labelgraph._core.parameters import check_count
from labelgraph._core.progress import reporting, say, track
from labelgraph._core.threads import using_threads
from labelgraph._core.validation import check_features, count_rows
from labelgraph.cluster.clients import connected, task_threads
from labelgraph.inference.fit import fit_of
from labelgraph.io.settings import classifier_from, refuse_deep_nesting
from labelgraph.labels.blanks import refuse_hidden_blanks
from labelgraph.labels.classes import Labels, read_labels
from labelgraph.model_selection import draw_labels
from labelgraph.storage.checkpoint import claim_folder, fingerprint
from labelgraph.storage.schema import FORMAT_VERSION

_DRAW_SETTINGS = {"labels_per_class": "per_class", "n_labels": "total"}


@dataclass(frozen=True)
class Cell:
    settings: dict[str, Any]
    draw: int

    @property
    def name(self) -> str:
        return fingerprint([sorted(self.settings.items()), self.draw])[:20] + ".json"


def cells_of(grid: Mapping | Sequence[Mapping], n_draws: int) -> list[Cell]:
    """Every combination of each table's values; a value that is not a list stands alone."""
    check_count("n_draws", n_draws)
    tables = [grid] if isinstance(grid, Mapping) else grid
    if not isinstance(tables, Sequence) or not all(isinstance(table, Mapping) for table in tables):
        raise InputError(
            "grid must be a table of settings, or a list of such tables.",
            "A table is a dict, such as {'method': ['Harmonic', 'Poisson']}.",
            flags="",
        )
    refuse_deep_nesting(tables)
    lists = [
        {
            name: value if isinstance(value, list | tuple) else [value]
            for name, value in table.items()
        }
        for table in tables
    ]
    return [Cell(settings, draw) for settings in ParameterGrid(lists) for draw in range(n_draws)]


def _run(cell: Cell, X: Any, labels: Labels) -> dict[str, Any]:
    settings = {"random_state": cell.draw} | cell.settings
    size = {key: settings.pop(name) for name, key in _DRAW_SETTINGS.items() if name in settings}
    start = time.perf_counter()
    try:
        given = labels
        if size:
            given = Labels(
                labels.classes, draw_labels(labels.codes, **size, random_state=cell.draw)
            )
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = classifier_from(settings)
            model.fit(X, given)
            fit = fit_of(model)
            estimate = fit.estimated_accuracy if fit.is_judged else None
    except InputError as error:
        return {"status": "failed", "message": str(error)}
    except Exception as error:  # whatever it is, it must not lose the other runs
        return {"status": "failed", "message": f"{type(error).__name__}: {error}"}
    hidden = given.unlabeled & ~labels.unlabeled
    right = model.label_distributions_[hidden].argmax(axis=1) == labels.codes[hidden]
    return {
        "status": "done",
        "accuracy": float(right.mean()) if hidden.any() else None,
        "estimated_accuracy": estimate,
        "seconds": time.perf_counter() - start,
        "message": " ".join(dict.fromkeys(str(warning.message) for warning in caught)),
    }


def _opened(source: Any) -> Any:
    return np.load(source, mmap_mode="r") if isinstance(source, Path) else source


def _run_on_worker(cell: Cell, source: Any, labels: Labels) -> dict[str, Any]:
    with using_threads(task_threads()):
        return _run(cell, _opened(source), labels)


def _on_dask(cells: list[Cell], source: Any, labels: Labels, client: Any) -> Iterator[tuple]:
    import dask
    from distributed import KilledWorker, as_completed

    # Part of the task graph, not scattered, so that it outlives any worker.
    data = [dask.delayed(part, traverse=False) for part in (source, labels)]
    tasks = [dask.delayed(_run_on_worker)(dask.delayed(c, traverse=False), *data) for c in cells]
    with connected(client) as running:
        futures = dict(zip(running.compute(tasks), cells, strict=True))
        for future in as_completed(futures, loop=running.loop):
            try:
                yield futures[future], future.result()
            except KilledWorker:
                message = "Every worker that tried this run died. Give the workers more memory."
                yield futures[future], {"status": "failed", "message": message}


def _result(folder: Path, cell: Cell) -> dict[str, Any]:
    try:
        return json.loads((folder / cell.name).read_text())
    except (FileNotFoundError, ValueError):
        return {"status": "missing"}


def gather(folder: Path, cells: list[Cell]) -> pd.DataFrame:
    settings = pd.DataFrame([cell.settings | {"draw": cell.draw} for cell in cells], dtype=object)
    columns = ["status", "accuracy", "estimated_accuracy", "seconds", "message"]
    return settings.join(pd.DataFrame([_result(folder, cell) for cell in cells], columns=columns))


@with_shared_entries
def sweep(
    X: Any,
    y: Any,
    grid: Mapping | Sequence[Mapping],
    folder: str | os.PathLike,
    *,
    n_draws: int = 1,
    unlabeled: Any = "auto",
    shard: tuple[int, int] | None = None,
    gather_only: bool = False,
    client: Any = None,
    n_jobs: int | None = None,
    verbose: int | None = None,
) -> pd.DataFrame:
    """Fit a classifier with every combination of some settings, and give a table of the results.

    A run is one fit, with one combination of settings and one seed. Each finished run is kept in
    `folder`, so the same call made again does only the runs that are missing or have failed.

    Parameters
    ----------
    X : array-like, sparse matrix or path
        The rows, or a .npy file of them that every worker can read.
    y : array-like of shape (n_rows,)
        Their labels.
    grid : dict, or list of dicts
        A list of values, or one value, for each setting. A setting is `method`, `graph`, or any
        parameter, such as `graph__n_neighbors`. With `labels_per_class` or `n_labels`, a run keeps
        only so many random labels, and is scored on the others.
    folder : path
        Where the finished runs are kept. A folder that was made for other data is refused.
    n_draws : int, default=1
        How many runs each combination gets, with the seeds 0, 1 and so on.
    {unlabeled}
    shard : tuple of (i, n), optional
        Do only every n-th run, starting with the i-th, as one task of a job array.
    gather_only : bool, default=False
        Do no run, and only gather the results that `folder` holds.
    client : distributed.Client or str, optional
        A Dask client, or a scheduler's address, on which to do the runs. By default they are done
        in this process.
    n_jobs : int, optional
        The number of threads of a run in this process. By default, every core.
    verbose : int, optional
        With 1, a line is written for each run.

    Returns
    -------
    DataFrame
        A row for each run, with its settings and `draw`. `status` is "done", "missing" or "failed",
        and `message` has its error or its warnings. `accuracy` is measured on the labels that the
        run hid, `estimated_accuracy` is the model's own estimate, and `seconds` is its time.
        There is no estimate if most classes have only one label.

    Examples
    --------
    {example_iris}
    >>> grid = {"method": ["Harmonic", "Poisson"], "labels_per_class": 3}
    >>> lg.cluster.sweep(X, truth, grid, "iris-runs")["status"].tolist()
    ['done', 'done']
    """
    cells, (first, step) = cells_of(grid, n_draws), shard or (0, 1)
    if not 0 <= first < step:
        raise InputError(f"shard must be (i, n) with 0 <= i < n; got {shard!r}.")
    with using_threads(n_jobs), reporting(verbose):
        source = Path(X).resolve() if isinstance(X, str | os.PathLike) else check_features(X)
        table = _opened(source)
        labels = read_labels(by_index_of(X, y), count_rows(table), unlabeled)
        refuse_hidden_blanks(labels, unlabeled, lambda: [table])
        claimed = claim_folder(folder, {"data": table, "labels": labels})
        path = claimed.path
        if claimed.version < FORMAT_VERSION:
            say(
                f"The runs that an earlier release finished in {path} are kept, though a method "
                "may have changed since. To run them all again, name another folder.",
                important=True,
            )
        mine = [] if gather_only else cells[first::step]
        todo = [cell for cell in mine if _result(path, cell)["status"] != "done"]
        say(f"{len(todo)} of {len(cells)} runs to do")
        local = ((cell, _run(cell, table, labels)) for cell in todo)
        results = _on_dask(todo, source, labels, client) if client and todo else local
        for cell, result in track(results, "runs", len(todo)):
            with replacing(path / cell.name) as partial:
                partial.write_text(json.dumps(result))
            named = "".join(f"{name}={value}, " for name, value in cell.settings.items())
            say(f"{named}draw {cell.draw}: {result['status']}. {result['message']}".rstrip())
    return gather(path, cells)
