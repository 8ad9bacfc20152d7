"""Labels a table that no process holds: one fit on a sample, then a task for each part."""

import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import clone, is_classifier

import labelgraph
from labelgraph._core.exceptions import InputError, warn
from labelgraph._core.frames import some_of
from labelgraph._core.label_values import markers_in, seeks_blanks
from labelgraph._core.labels import encode
from labelgraph._core.parameters import check_count, seed_of
from labelgraph._core.progress import reporting, say
from labelgraph._estimator import Estimator, check_parameters
from labelgraph.cluster.clients import connected, current_client, each_result
from labelgraph.cluster.parquet import Columns, Part, guards_of, survey
from labelgraph.cluster.prediction import Request, forget_model, label_part
from labelgraph.cluster.results import MODEL, Results
from labelgraph.cluster.sample import Target, draw_sample, row_counters
from labelgraph.graph.public import Graph
from labelgraph.io.datasets import Source
from labelgraph.storage.archive import read_archive
from labelgraph.storage.checkpoint import fingerprint
from labelgraph.tables.columns import MOST_LISTED

# Tuned on Fashion-10M, where such a sample is as accurate as all rows and fits a worker of 1.5 GB.
MAX_ROWS = 500_000


@dataclass(frozen=True)
class Job:
    """What `label` is asked, and what only the command line can ask."""

    estimator: Any
    label: str
    ids: Sequence[str]
    max_rows: int
    ignore: Sequence[str] = ()
    # The columns whose kind the user has named, and anything else that `prepare` depends on.
    named: Sequence[str] = ()
    reading: Any = None
    # From the sample's features to the X of the fit.
    prepare: Callable[[pd.DataFrame], Any] = lambda features: features
    # The marks of a blank among a regressor's targets.
    markers: Sequence[str] = ()
    accept: float = 0.95
    probabilities: bool = False
    checkpoint: Path | None = None

    def run(self, source: Any, output: Path, client: Any) -> tuple[Any, Source, list[Path]]:
        """The model, the roles of its columns, and the files whose readers may read it."""
        self._check(source, output)
        is_frame = not isinstance(source, Path)
        table = None if is_frame else self._survey(source)
        with (
            reporting(self.estimator.verbose),
            nullcontext() if client is None else connected(client, "fit on fewer rows") as running,
            Results.claimed(output.resolve()) as results,
        ):
            if table is None:
                source, digests = results.copy_of(source, running, keep_index=not self.ids)
            parts, columns, ids = table or self._survey(source)
            stamps: list = digests if is_frame else [[part.name, *part.stamp] for part in parts]
            guards = [] if is_frame else guards_of([part.path for part in parts])
            content = self._kept_fit(results.path / MODEL, identity := self._identity(stamps))
            if content is None:
                content = self._fit(running, parts, columns, ids)
                content["cluster"] |= {"job": identity, "fit": uuid4().hex}
                results.put_model(content)
            asked = content["cluster"]["fit"], self.accept, self.probabilities, running is None
            request = Request(results.path, *asked)
            task = partial(label_part, request, columns, ids)
            _label_parts(running, task, parts, results, request.run, guards)
        running_as = {name: getattr(self.estimator, name) for name in ("n_jobs", "verbose")}
        return content["model"].set_params(**running_as), content["schema"], guards

    def _check(self, source: Any, output: Path) -> None:
        check_count("max_rows", self.max_rows)
        estimator = self.estimator
        if not (isinstance(estimator, Estimator) and hasattr(estimator, "results")):
            raise TypeError(
                "estimator must be one of labelgraph's classifiers, or its regressor; got "
                f"{estimator!r}."
            )
        check_parameters(estimator)
        if isinstance(getattr(estimator, "graph", None), str | Graph):
            raise InputError(
                "A table that is labelled in parts is fitted on a sample of its rows, and a given "
                "graph cannot be sampled. Leave the graph out, so that it is built from the "
                "features."
            )
        if isinstance(source, Path):
            if output.resolve().is_relative_to(source.resolve()):
                raise InputError(f"{output} lies within {source}. Name a folder outside it.")
        elif not (hasattr(source, "to_delayed") and hasattr(source, "columns")):
            raise TypeError(
                "source must be the path of a Parquet file or folder, or a Dask frame; got "
                f"{type(source).__name__}."
            )
        if output.exists() and not output.is_dir():
            raise InputError(f"{output} is a file, and is left as it is. Name a folder.")

    def _survey(self, source: Path) -> tuple[list[Part], Columns, list[str]]:
        """The parts, the columns to read, and those among them that name the rows."""
        with reporting(self.estimator.verbose):
            parts, columns = survey(source, self.max_rows)
        names, taken = columns.schema.names, [self.label, *self.named, *self.ignore]
        if lacking := [name for name in (*taken, *self.ids) if name not in names]:
            raise InputError(
                f"The table has no column {some_of(lacking)}. Its columns are "
                f"{some_of(names, MOST_LISTED)}."
            )
        if self.label in (*self.ids, *self.named):
            raise InputError(
                f"The label column {self.label!r} cannot also be an id or a feature. Name it only "
                "as the label."
            )
        ids = [*dict.fromkeys([*(name for name in columns.index if name not in taken), *self.ids])]
        used = [name for name in names if name not in self.ignore or name in (self.label, *ids)]
        return parts, replace(columns, schema=columns.only(used)), ids

    def _identity(self, stamps: list) -> str:
        """A digest of all that the fit depends on."""
        estimator = clone(self.estimator)
        running = [name for name in estimator.get_params() if name.endswith(("n_jobs", "verbose"))]
        estimator.set_params(**dict.fromkeys(running))
        columns = [self.label, [*self.ids], [*self.ignore], self.reading, [*self.markers]]
        return fingerprint([labelgraph.__version__, stamps, estimator, self.max_rows, columns])

    def _kept_fit(self, path: Path, identity: str) -> dict[str, Any] | None:
        content = read_archive(path) if path.exists() else {}
        if content.get("cluster", {}).get("job") != identity:
            return None
        say(f"resumed the fit from {path}")
        return content

    def _fit(self, client: Any, parts: list[Part], columns: Columns, ids: list[str]) -> dict:
        model, n_rows = clone(self.estimator), sum(part.n_rows for part in parts)
        is_numeric = not is_classifier(model)
        is_unnamed = seeks_blanks(unlabeled := model.unlabeled)
        if is_numeric:
            unlabeled = [*self.markers, *([] if is_unnamed else markers_in(unlabeled)), None]
        target, seed = Target(self.label, unlabeled, is_numeric), seed_of(model.random_state)
        sample = draw_sample(client, parts, columns, target, self.max_rows, seed)
        numbers, labeled = sample.index.to_numpy(), np.flatnonzero(sample[self.label].notna())
        say(f"fitting on {len(sample):,} of {n_rows:,} rows, with {len(labeled):,} labels")
        counters = row_counters(sample, n_rows, spared={self.label, *ids, *self.named})
        left_out = {*ids, *counters} - {*self.named}
        if ids and (names := sample[ids].set_index(ids).index).is_unique:
            sample.index = names
        y = sample.pop(self.label)
        for name in left_out:
            del sample[name]
        if sample.columns.empty:
            raise InputError(
                "The table has no feature column: each one is the label, an id or ignored. Add a "
                "column that describes the rows."
            )
        # Arrow keeps the memory of the batches, which the fit could not use.
        pa.default_memory_pool().release_unused()
        if is_numeric:
            X = self.prepare(sample)
            model.fit(X, y, checkpoint=self.checkpoint)
            labels = np.asarray(y.iloc[labeled], float)
        else:
            # The blanks were found in the whole column, of which a sample may give another idea.
            X = self.prepare(sample)
            model.set_params(unlabeled=[] if is_unnamed else None)
            model.fit(X, y, checkpoint=self.checkpoint)
            model.set_params(unlabeled=unlabeled)
            given = encode(y.iloc[labeled], None, model.classes_, lambda _: None)
            places = pd.Index(model.classes_, dtype=object).get_indexer(
                given.classes.astype(object)
            )
            labels = places[given.codes]
        kept = {"numbers": numbers, "features": list(sample), "labeled": labeled, "labels": labels}
        return {"model": model, "schema": Source(ids, None, self.label, True), "cluster": kept}


def _label_parts(
    client: Any, task: Callable, parts: list[Part], results: Results, run: str, guards: list[Path]
) -> None:
    numbers = results.begin(run, len(parts))
    say(f"{len(numbers):,} of {len(parts):,} parts to label")
    todo, warned = [parts[number] for number in numbers], dict[type[Warning], list[str]]()
    try:
        # Tasks in threads of this process may leave its handling of warnings changed.
        with warnings.catch_warnings():
            for at, (draft, caught) in each_result(client, task, todo, "parts"):
                results.put(numbers[at], draft, guards)
                for kind, message in caught.items():
                    warned.setdefault(kind, []).append(f"In {todo[at].name}: {message}")
    finally:
        forget_model()
    if client is not None:
        client.run(forget_model, on_error="ignore")
    results.finish(run, len(parts))
    for kind, messages in warned.items():
        more = f" {len(messages) - 1:,} more parts have such a warning." * (len(messages) > 1)
        warn(min(messages) + more, kind)


def label(
    estimator: Any,
    source: Any,
    label: str,
    output: str | os.PathLike,
    *,
    id: str | Sequence[str] | None = None,
    max_rows: int = MAX_ROWS,
    client: Any = None,
) -> Any:
    """Label every row of a table that is too large for one machine.

    A copy of the estimator is fitted in this process, on all the labelled rows and a random sample
    from every file. The workers then label the other rows, a part at a time. The work of a worker
    that dies is done again, and the same call made again skips the parts that are finished.

    Parameters
    ----------
    estimator : estimator
        One of labelgraph's classifiers, or `GraphRegressor`. Its `verbose` shows the progress.
    source : path or Dask frame
        A Parquet file, or a folder of them, that every worker can read. Subfolders such as
        ``year=2024`` give columns. A Dask frame is first copied to files, until the call ends.
    label : str
        The column of labels. Every other column but the ids is a feature.
    output : path
        The folder for the predictions, which every worker must be able to write. It gets Parquet
        files with the columns of the model's `results()`. It must be new, empty or an earlier
        output that no one has edited, which is replaced if the table or the settings have changed.
    id : str or list of str, optional
        The columns that name the rows. They are copied to the output, and so is a named index. If
        there is neither, the output has each row's `file` and `row`, or a Dask frame's `index`.
    max_rows : int, default=500000
        About how many rows to fit on, the labelled ones included. Each worker holds them in memory.
    client : distributed.Client or str, optional
        A client, or a scheduler's address. By default Dask's current client or, if there is none,
        this process.

    Returns
    -------
    estimator
        The fitted copy. Its rows are named by their ids, or else by their numbers in the table.

    Raises
    ------
    MemoryError
        If one task kills every worker that tries it.

    Examples
    --------
    >>> import pandas as pd, labelgraph as lg
    >>> kinds = ["low", None, None, None, None, "high"]
    >>> pd.DataFrame({"x": [0.1, 0.2, 0.3, 5.1, 5.2, 5.3], "kind": kinds}).to_parquet("in.parquet")
    >>> model = lg.cluster.label(lg.Harmonic(), "in.parquet", "kind", "labelled")
    >>> pd.read_parquet("labelled")["prediction"].tolist()
    ['low', 'low', 'low', 'high', 'high', 'high']
    """
    ids = [] if id is None else [id] if isinstance(id, str) else list(id)
    source = Path(source) if isinstance(source, str | os.PathLike) else source
    client = current_client() if client is None else client
    return Job(estimator, label, ids, max_rows).run(source, Path(output), client)[0]
