"""Labels a table that no process holds: one fit on a sample, then a task for each part."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import clone, is_classifier

import labelgraph
from labelgraph._core.exceptions import InputError
from labelgraph._core.parameters import check_count, check_number, seed_of
from labelgraph._core.progress import reporting, say
from labelgraph._estimator import INCIDENTAL, check_parameters
from labelgraph.cluster.clients import connected, current_client
from labelgraph.cluster.output_folder import Results, kept_fit
from labelgraph.cluster.parquet import ParquetTable, UsedColumns, survey
from labelgraph.cluster.prediction import Request, label_parts
from labelgraph.cluster.sample import Draw, Sample, draw_sample, row_counters
from labelgraph.graph.public import Graph
from labelgraph.inference.predictor import Predictor
from labelgraph.io.datasets import Source
from labelgraph.io.row_lookup import as_ids
from labelgraph.labels.spellings import seeks_blanks
from labelgraph.storage.checkpoint import fingerprint

# Tuned on Fashion-10M, where such a sample is as accurate as all rows and fits a worker of 1.5 GB.
MAX_ROWS = 500_000


def digest_of_job(estimator: Any, *inputs: Any) -> str:
    """A digest of all that a fit depends on, by which a second run knows it again."""
    settings = clone(estimator)
    incidental = [name for name in settings.get_params() if name.endswith(INCIDENTAL)]
    settings.set_params(**dict.fromkeys(incidental))
    return fingerprint([labelgraph.__version__, settings, *inputs])


def refuse_output_within(source: Path, output: Path) -> None:
    if output.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{output} lies within {source}. Name a place outside it.")


def _check(estimator: Any, source: Any, probabilities: bool) -> None:
    if not isinstance(estimator, Predictor):
        raise TypeError(
            "estimator must be one of labelgraph's classifiers, or its regressor; got "
            f"{estimator!r}."
        )
    check_parameters(estimator)
    if isinstance(estimator.get_params().get("graph"), str | Graph):
        raise InputError(
            "A table that is labelled in parts is fitted on a sample of its rows, and a given "
            "graph cannot be sampled. Leave the graph out, so that it is built from the features."
        )
    if probabilities and not is_classifier(estimator):
        raise InputError("GraphRegressor predicts numbers, not classes. Leave out probabilities.")
    if not (
        isinstance(source, Path) or (hasattr(source, "to_delayed") and hasattr(source, "columns"))
    ):
        raise TypeError(
            "source must be the path of a Parquet file or folder, or a Dask frame; got "
            f"{type(source).__name__}."
        )


def _fitted(estimator: Any, sample: Sample, label: str, features: list[str]) -> Any:
    if not features:
        raise InputError(
            "The table has no feature column: each one is the label, an id or ignored. Add a "
            "column that describes the rows."
        )
    model, frame, ids = clone(estimator), sample.frame, sample.columns.ids
    frame.index = pd.Index(sample.numbers)
    if ids and (names := sample.ids.set_index(ids).index).is_unique:
        frame.index = names
    y, unlabeled = frame[label], model.unlabeled
    say(f"fitting on {len(y):,} of {sample.folder.n_rows:,} rows, with {y.count():,} labels")
    # In place, since a copy would double the memory.
    for name in frame.columns.difference(features):
        del frame[name]
    if is_classifier(model):
        # The blanks were found in the whole column, of which a sample may give another idea.
        model.set_params(unlabeled=[] if seeks_blanks(unlabeled) else None)
    return model.fit(frame, y).set_params(unlabeled=unlabeled)


def _as_list(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def label(
    estimator: Any,
    source: Any,
    label: str,
    output: str | os.PathLike,
    *,
    id: str | Sequence[str] | None = None,
    ignore: str | Sequence[str] | None = None,
    accept: float = 0.95,
    probabilities: bool = False,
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
        A part whose rows are mostly unlike the sample stops the job, unless its `unlike_rows` is
        "flag"; changing that keeps the finished parts.
    source : path or Dask frame
        A Parquet file, or a folder of them, that every worker can read. Subfolders such as
        ``year=2024`` give columns. A Dask frame is first copied to files, until the call ends.
    label : str
        The column of labels, which some files may lack. Every other column is a feature, but for
        those in `id` and `ignore`.
    output : path
        The folder for the predictions, which every worker must be able to write. It gets Parquet
        files with the columns of the model's `results()`. It must be new, empty or an earlier
        output that no one has edited, which is replaced if the table or the settings have changed.
    id : str or list of str, optional
        The columns that name the rows. They are copied to the output, and so is a named index. If
        there is neither, the output has each row's `file` and `row`, or a Dask frame's `index`.
    ignore : str or list of str, optional
        The columns to leave out. They are not read, so they may differ from file to file.
    accept : float, default=0.95
        The share of the accepted rows that should be right, as in `GraphClassifier.results`.
    probabilities : bool, default=False
        Add a column of each class's probability to the output.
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
    source = Path(source) if isinstance(source, str | os.PathLike) else source
    _check(estimator, source, probabilities)
    check_count("max_rows", max_rows)
    check_number("accept", accept, "(0, 1)")
    ids, ignored, is_frame = _as_list(id), _as_list(ignore), not isinstance(source, Path)

    def surveyed(path: Path) -> tuple[ParquetTable, UsedColumns]:
        folder = survey(path, max_rows)
        index = [name for name in folder.index if name not in (label, *ignored, *ids)]
        return folder, folder.columns([*index, *ids], [label], ignored)

    client = current_client() if client is None else client
    with reporting(estimator.verbose), connected(client, "fit on fewer rows") as running:
        if not is_frame:
            refuse_output_within(source, Path(output))
            folder, columns = surveyed(source)
            stamps, guards = folder.stamps, folder.guards
        with Results.claimed(Path(output).resolve()) as results:
            if is_frame:
                copy, stamps = results.copy_of(source, running, keep_index=not ids)
                (folder, columns), guards = surveyed(copy), []
            is_numeric, seed = not is_classifier(estimator), seed_of(estimator.random_state)
            wanted = Draw([label], estimator.unlabeled, is_numeric, max_rows, seed)
            sample = draw_sample(running, folder, columns, wanted)
            others = [label, *columns.ids, *row_counters(sample, [label, *columns.ids])]
            features = [name for name in sample.frame if name not in others]
            job = digest_of_job(estimator, stamps, sample.numbers, label, columns.ids, features)
            model = kept_fit(results.path, job) or _fitted(estimator, sample, label, features)
            source = Source(columns.ids, as_ids(sample.ids), label, is_of_a_folder=True)
            path = results.put_model(
                job, {"model": model, "schema": source, "rows": sample.numbers}
            )
            settings = {
                n: value for n, value in estimator.get_params(False).items() if n in INCIDENTAL
            }
            request = Request(path, columns, features, accept, probabilities, settings)
            label_parts(running, folder, request, results, guards, stamps)
    return model.set_params(**settings)
