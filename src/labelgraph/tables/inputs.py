"""X as it is given: any frame, matrix, list or AnnData object, and the user's word on it."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelgraph._core.alignment import align
from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import as_name, as_pandas, column_names, some_of
from labelgraph._core.validation import check_features
from labelgraph.tables.columns import CATEGORY, NUMBER, TEXT, UNUSED, Reading

_KINDS = {"numeric": NUMBER, "categorical": CATEGORY, "text": TEXT, "ignore": UNUSED}


@dataclass(frozen=True, eq=False)
class GivenTable:
    """A frame or a matrix, with what the user has said of it. Every estimator takes one as X.

    That is how a file, or the sample of a folder, is fitted: `model.fit(GivenTable(...), y)`. The
    model remembers the kinds, so new rows need only their `reading`, as in
    `model.results(GivenTable(part, reading=...))`.
    """

    cells: Any
    # The kind of each column that the user has named: see `kinds_named`. The rest are guessed.
    kinds: Mapping[Any, str] = field(default_factory=dict)
    reading: Reading = field(default_factory=Reading)
    # The names of a matrix's columns, such as genes, and the entry of AnnData that held it.
    matrix_names: list | None = None
    layer: str | None = None
    # The file that the cells are from, which errors name.
    path: str | os.PathLike | None = None
    # The folder that keeps the embeddings of the `reading`'s models.
    checkpoint: str | os.PathLike | None = None
    # If the cells are features already, the `Encoding` that made them.
    encoding: Any = None

    @classmethod
    def of(cls, X: Any, layer: str | None = None) -> "GivenTable":
        """Any X. A list is read as a Series is, and one of texts or of lists is a column."""
        if isinstance(X, cls):
            return X
        if hasattr(X, "obsm") and hasattr(X, "var_names"):
            return from_anndata(X, layer)
        if _is_column(X := as_pandas(X)):
            X = pd.Series(list(X))
        if isinstance(X, pd.Series) and X.dtype.kind in "OU":
            X = X.to_frame(X.name or 0)
        return cls(X)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cells.shape

    @cached_property
    def names(self) -> list | None:
        return self.matrix_names or column_names(self.cells)

    @cached_property
    def is_frame(self) -> bool:
        """Whether its columns may be of any kind, so that it is no mere matrix."""
        if not isinstance(self.cells, pd.DataFrame):
            return False
        dtypes = self.cells.dtypes
        return not all(isinstance(one, pd.SparseDtype) and one.fill_value == 0 for one in dtypes)

    @property
    def is_read_by_columns(self) -> bool:
        """Whether it is a frame that cannot simply be taken as a matrix of numbers."""
        return self.is_frame and (self.reading.is_of_a_file or not is_numeric(self.cells))

    def with_models(self, text_model: Any, image_model: Any) -> "GivenTable":
        """With the pretrained models of a Python call, if any. That call keeps their embeddings."""
        if text_model is None and image_model is None:
            return self
        reading = replace(self.reading, text_model=text_model, image_model=image_model)
        return replace(self, reading=reading, checkpoint=None)

    def take(self, rows: np.ndarray) -> "GivenTable":
        """Some rows of a frame."""
        return replace(self, cells=self.cells.iloc[rows])

    def in_groups(self) -> "GivenTable":
        return replace(self, reading=replace(self.reading, splits_groups=True))

    @contextmanager
    def naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if self.path is None:
                raise
            raise type(error)(f"{self.path}: {error.with_flags}") from None


def _is_column(X: Any) -> bool:
    """Whether a list or an array holds items, and not rows of one length."""
    if isinstance(X, np.ndarray):
        return X.ndim == 1 and X.dtype.kind in "OUST"
    if not isinstance(X, list | tuple):
        return False
    are_items = (isinstance(one, str | bytes | Mapping) or not np.iterable(one) for one in X)
    return any(are_items) or len(set(map(len, X))) > 1


def from_anndata(adata: Any, use: str | None) -> GivenTable:
    """The features of an AnnData object that `use` names, with their names if they have any."""
    genes = list(map(as_name, adata.var_names))
    if use in (None, "X"):
        if adata.X is None:
            raise InputError(
                "The AnnData object has no X.",
                "Name an entry of its obsm, layers or obsp with annotate's use=.",
                flags="Name an entry of its obsm, layers or obsp with --use.",
            )
        X = adata.X.to_memory() if hasattr(adata.X, "to_memory") else adata.X[:]
        return GivenTable(X, matrix_names=genes, layer="X")
    if use in adata.obsm:
        return GivenTable(adata.obsm[use], layer=use)
    if use in adata.layers:
        return GivenTable(adata.layers[use], matrix_names=genes, layer=use)
    names = ["X", *adata.obsm, *adata.layers, *adata.obsp]
    raise InputError(
        f"The AnnData object has no {use!r}.",
        f"use must be one of {names}.",
        flags=f"--use must be one of {names}.",
    )


def is_numeric(cells: Any) -> bool:
    """Whether the types of a frame or a matrix allow only numbers."""
    if isinstance(cells, pd.DataFrame):
        return all(dtype.kind in "iufbc" for dtype in cells.dtypes)
    return getattr(cells, "dtype", np.dtype(object)).kind not in "OUST"


def as_frame(cells: Any) -> pd.DataFrame:
    """Any dense table as a DataFrame."""
    if sp.issparse(cells):
        raise TypeError("A sparse matrix needs no encoding; give it to the estimator as it is.")
    if not isinstance(cells, pd.DataFrame):
        objects = None if is_numeric(cells) else np.asarray(cells, dtype=object)
        if objects is not None and objects.ndim == 2 and objects.size:
            cells = pd.DataFrame(objects).infer_objects()
        else:
            cells = pd.DataFrame(check_features(cells, gaps=True), copy=False)
    if 0 in cells.shape:
        raise InputError(
            f"The table has {cells.shape[0]} rows and {cells.shape[1]} columns; it needs at least "
            "one of each."
        )
    return cells


def _fields(name: Any, cells: pd.Series, known: Collection, present: pd.Index) -> list[pd.Series]:
    if as_name(name) in known or (cells.dtype.kind not in "OV" and cells.notna().any()):
        return [cells]
    given, prefix = cells.dropna(), f"{name}."
    expected = [one for one in known if str(one).startswith(prefix)]
    if not (isinstance(given.iloc[0], dict) if len(given) else expected):
        return [cells]
    if not all(isinstance(cell, dict) for cell in given):
        raise InputError(
            f"Column {name!r} holds records, and also values of another kind. Make them all "
            "records, or leave the column out."
        )
    records = [cell if isinstance(cell, dict) else {} for cell in cells]
    inner = pd.DataFrame(records, cells.index).add_prefix(prefix)
    fields = (_fields(field, own, known, present) for field, own in inner.items())
    found = {one.name: one for some in fields for one in some}
    lacking = [one for one in expected if one not in found and one not in present]
    return [*found.values(), *(pd.Series(np.nan, cells.index, name=one) for one in lacking)]


def with_fields(frame: pd.DataFrame, known: Collection) -> pd.DataFrame:
    """The frame with a column, such as "point.x", for each field of a struct.

    A `known` column is kept whole. A `known` field that no row has becomes a column of gaps.
    """
    if all(as_name(name) in known for name in frame):
        return frame
    fields = (_fields(name, cells, known, frame.columns) for name, cells in frame.items())
    columns = [one for some in fields for one in some]
    is_flat = [one.name for one in columns] == list(frame)
    return frame if is_flat else pd.concat(columns, axis=1)


def find_columns(frame: pd.DataFrame, names: list, used: Any) -> np.ndarray | None:
    """Where a frame has each of the fit's `names`, or None if its columns go by position.

    They do so only if it lacks a `used` one, and the columns of either table are merely counted.
    """
    own = column_names(frame) or []
    found = align(own, names).positions
    if not (missing := [names[at] for at in used if found[at] < 0]):
        return found
    is_text = all(isinstance(name, str) for name in own)
    if own == [*range(len(own))] or (is_text and names == [*range(len(names))]):
        return None
    finding = f"has no column {some_of(missing)}, which the fit used. Add or rename it."
    raise InputError("", f"X {finding}", flags=f"The table {finding}")


def kinds_named(named: Mapping[str, Any], reading: Reading) -> dict[Any, str]:
    """Each column's kind, from the columns that the user gave to each option."""
    options: dict[Any, str] = {}
    for option in _KINDS:
        names = named.get(option)
        for name in () if names is None else [names] if np.isscalar(names) else names:
            if (other := options.setdefault(as_name(name), option)) != option:
                both = f"{reading.options[other]} and {reading.options[option]}"
                raise InputError(
                    f"The column {name!r} is named in two options, {both}. Name it in one."
                )
    return {name: _KINDS[option] for name, option in options.items()}
