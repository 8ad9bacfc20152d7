"""Asks the user's function, and keeps every answer before anything else is done."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import as_pandas, counted, only_counts
from labelgraph._core.locks import locked
from labelgraph.guarantee.campaign import Campaign
from labelgraph.storage.archive import read_archive, write_archive
from labelgraph.storage.checkpoint import claim_folder
from labelgraph.tables.inputs import GivenTable

_STATE = "campaign.lgz"


class Journal:
    """The answers just as they were given, by position. A `folder` has a file for each batch."""

    def __init__(self, index: pd.Index) -> None:
        self.index = index
        self.folder: Path | None = None
        self.values, self.is_asked = np.full(len(index), None), np.zeros(len(index), bool)

    @contextmanager
    def kept_in(self, folder: str | os.PathLike | None, data: Any) -> Iterator[Campaign | None]:
        """Take up a checkpoint's answers, and yield its campaign if it has one."""
        if folder is None:
            yield None
            return
        (path := Path(folder)).mkdir(parents=True, exist_ok=True)
        taken = f"Another job is using the checkpoint in {path}. Wait for it to end."
        with locked(path / ".lock", taken):
            # The audit is valid under any settings, so only other rows are refused.
            self.folder = claim_folder(path, {"data": data}).path
            for rows, values in map(read_archive, path.glob("answers-*.lgz")):
                self.values[rows], self.is_asked[rows] = values, True
            yield read_archive(path / _STATE) if (path / _STATE).exists() else None

    def save(self, campaign: Campaign) -> None:
        if self.folder:
            write_archive(self.folder / _STATE, campaign)

    def ask(self, ask: Callable[[np.ndarray], Any], rows: np.ndarray) -> None:
        returned = self._in_order(ask(rows.copy()), rows)
        values: list = []
        try:
            values.extend(returned)
        except BaseException:
            # A generator has given these before it failed.
            self._keep(rows[: len(values)], values[: len(rows)])
            raise
        if len(values) != len(rows):
            error = InputError(
                f"ask returned {counted(len(values), 'answer')} for {counted(len(rows), 'row')}, "
                "so they cannot be matched. Return one for each row, with None where there is no "
                "answer. This error's `unmatched` has those rows and what was returned."
            )
            vars(error)["unmatched"] = rows, values
            raise error
        self._keep(rows, values)

    def _in_order(self, returned: Any, rows: np.ndarray) -> Iterable:
        returned = as_pandas(returned)
        has_no_order = isinstance(returned, str | bytes | Mapping | Set | pd.DataFrame)
        if has_no_order or not isinstance(returned, Iterable):
            error = InputError(
                f"ask must return a list with a label for each row; got a {type(returned).__name__}"
                ". This error's `unmatched` has those rows and what was returned."
            )
            vars(error)["unmatched"] = rows, returned
            raise error
        if isinstance(returned, pd.Series) and not only_counts(own := returned.index):
            ids = self.index[rows]
            if own.is_unique and len(own) == len(ids) and set(own) == set(ids):
                return returned.reindex(ids)
        return returned

    def _keep(self, rows: np.ndarray, values: list) -> None:
        self.values[rows], self.is_asked[rows] = np.fromiter(values, object, len(rows)), True
        if self.folder and len(rows):
            write_archive(self.folder / f"answers-{rows[0]}.lgz", (rows, self.values[rows]))


def content_of(X: Any) -> Any:
    """The values of X, in a form that can be stored and that is the same in every process."""
    cells = GivenTable.of(X).cells
    if sp.issparse(cells):
        return sp.csr_array(cells)
    if not isinstance(cells, pd.DataFrame):
        return _values_of(cells)
    return [_values_of(column) for _, column in cells.items()]


def _values_of(cells: Any) -> Any:
    values = np.asarray(cells)
    return joblib.hash(values.tolist()) if values.dtype.kind in "OT" else values
