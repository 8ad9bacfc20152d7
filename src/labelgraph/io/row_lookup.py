"""Finds the rows that a table of labels names: by id, by a sheet's row number, or by position."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from labelgraph._core.alignment import align
from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import some_of
from labelgraph.io import sheets
from labelgraph.io.datasets import Dataset
from labelgraph.io.table_files import unnamed_column
from labelgraph.tables.cell_values import as_text

# Enough ids to show a pattern, such as lost leading zeros.
_IDS_SHOWN = 5
_ROW_NAMES = unnamed_column(0)


def as_ids(columns: pd.DataFrame) -> pd.DataFrame:
    """Ids are compared as text, whatever type a file gives them."""
    texts = {name: as_text(cells) for name, cells in columns.items()}
    return pd.DataFrame(texts, index=range(len(columns)), dtype=object)


def id_headings(headings: Sequence[str], ids: Sequence[str]) -> dict[str, str]:
    """The heading under which a file of labels has each of the table's columns of ids."""
    found = {n: sheets.heading(headings, f"input_{n}") or sheets.heading(headings, n) for n in ids}
    keys = {name: own for name, own in found.items() if own}
    if [*ids] == sheets.PLACE and len(keys) < len(ids):
        return {}  # a row's number means nothing without its file
    if len(keys) > 1:
        keys.pop(_ROW_NAMES, None)  # they are often a count that each file made for itself
    return keys


@dataclass(frozen=True, eq=False)
class NamedRows:
    """Some ids as digests, by which a task picks their rows out of a batch to be matched later."""

    # The digests of ids, under the names of the columns that make them, and the keys of sheets.
    digests: list[tuple[list[str], np.ndarray]]
    keys: list[str]

    @classmethod
    def of(cls, tables: list[pd.DataFrame], keys: list[str]) -> "NamedRows":
        return cls([(list(ids), _digests(ids)) for ids in tables if ids.shape[1]], keys)

    def __len__(self) -> int:
        return len({one for _, some in self.digests for one in some.tolist()})

    def among(self, columns: pd.DataFrame) -> np.ndarray:
        ids = as_ids(columns)
        found = [pd.Index(_digests(ids[names])).isin(some) for names, some in self.digests]
        if self.keys:
            found.append(pd.Index(sheets.keys_of(ids)).isin(self.keys))
        return np.any(found, axis=0)


def _digests(ids: pd.DataFrame) -> np.ndarray:
    return pd.util.hash_pandas_object(ids.astype(object), index=False).to_numpy()


def matched(frame: pd.DataFrame, labels: pd.Series, dataset: Dataset) -> pd.Series:
    """The labels of a table, in the order of the rows that its ids or its row numbers name."""
    ids, headings = dataset.ids, [name for name in frame if name != labels.name]
    keys, numbers = id_headings(headings, list(ids)), sheets.heading(headings, sheets.ROW)
    if not keys and _ROW_NAMES in frame and ids.shape[1] == 1:
        # pandas and R write an index with no heading, whatever the table calls it.
        texts = pd.Series(as_text(frame[_ROW_NAMES]))
        if texts.isin(ids.iloc[:, 0]).any() and not _is_count(texts, len(ids)):
            keys = {ids.columns[0]: _ROW_NAMES}
    own = as_ids(frame[[*keys.values()]].set_axis([*keys], axis=1))
    if (
        numbers
        and (labels.name.casefold() == sheets.LABEL or sheets.GUESS in frame)
        and not (keys and sheets.has_usable_ids(dataset))
        and _counts_from_one(frame[numbers])
    ):
        own = pd.DataFrame({sheets.ROW: as_text(frame[numbers])})
        counted = pd.DataFrame(
            {sheets.ROW: np.arange(1, dataset.n_rows + 1).astype(str)}, dtype=object
        )
        return _by_position(frame, _joined(labels, own, counted), dataset)
    if sheets.KEY in frame and not keys:
        raise InputError(
            f"This sheet names its rows in the column {frame.columns[0]!r}. Give the same --id as "
            "when it was made."
        )
    if not keys:
        _refuse_another_order(frame.drop(columns=labels.name), dataset)
        return labels
    if sheets.KEY in frame:
        own = sheets.restored_ids(frame, own, ids[list(own)])
    if all(own[name].tolist() == ids[name].tolist() for name in own):
        return labels
    if _ROW_NAMES in keys.values() and len(own) == len(ids):
        are_counts = [_is_count(one[own.columns[0]], len(ids)) for one in (own, ids)]
        if all(are_counts):
            return labels  # R counts from 1, and pandas from 0
        if any(are_counts) and own.iloc[:, 0].str.isdigit().all():
            raise _renumbered()
    joined = _joined(labels, own, ids[list(own)])
    return _by_position(frame, joined, dataset) if [*own] == sheets.PLACE else joined


def _is_count(texts: pd.Series, n_rows: int) -> bool:
    """Whether these only count all the rows, from 0 or from 1."""
    numbers = pd.to_numeric(texts.astype(object), errors="coerce").to_numpy()
    return len(texts) == n_rows and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())


def _renumbered() -> InputError:
    return InputError(
        "Its rows are numbered in another order than the table's, so one of the two was sorted or "
        "renumbered. To match the rows by number, give both files that column under one name, and "
        "give it to --id. To match them by position, delete the column."
    )


def _refuse_another_order(others: pd.DataFrame, dataset: Dataset) -> None:
    """Labels are matched by position only if no column beside them names the rows otherwise."""
    for name, cells in others.items() if len(others) == dataset.n_rows else ():
        theirs = pd.Series(as_text(cells))
        if 2 * theirs.nunique() <= len(theirs) or _is_count(theirs, len(theirs)):
            continue
        twins = [own for own in dataset.cells if str(own).casefold() == name.casefold()]
        ours = {own: as_text(column) for own, column in dataset.ids.items()}
        ours |= {own: as_text(dataset.cells[own]) for own in twins}
        if any((theirs == texts).all() for texts in ours.values()):
            continue
        for own, texts in ours.items():
            is_id = own in dataset.ids or len(set(texts)) == len(texts)
            if is_id and (is_known := theirs.isin(texts)).mean() > 0.5:
                odd = "" if is_known.all() else f", and {some_of(theirs[~is_known])} beside them"
                raise InputError(
                    f"Its column {name!r} has the values of the table's {own!r} in another "
                    f"order{odd}. To match the rows by them, give both columns the same name, and "
                    "name it with --id. To match them by position, delete the column."
                )
        numbers = pd.to_numeric(theirs, errors="coerce").sort_values()
        if _is_count(numbers, len(numbers)):
            raise _renumbered()
        if theirs.is_unique and numbers.isna().all() and dataset.ids.shape[1] and not twins:
            raise InputError(
                f"Its column {name!r} seems to name the rows, as {theirs[0][:40]!r}, but the "
                f"table's ids are in {dataset.ids.columns[-1]!r}. Give the file that column. To "
                "match the rows by position, leave only the labels in it."
            )


def _counts_from_one(numbers: pd.Series) -> bool:
    """A column called "row" may also be an index from 0, or a place in a field."""
    texts = pd.Series([text for text in as_text(numbers) if text], dtype=object)
    return bool(texts.str.fullmatch(r"[1-9]\d*").all() and texts.nunique() > len(texts) / 2)


def _by_position(frame: pd.DataFrame, joined: pd.Series, dataset: Dataset) -> pd.Series:
    """Labels that were matched by the rows' numbers, once the values beside them have agreed."""
    rows = np.flatnonzero(joined.index > 0)
    sheets.check_same_rows(frame.loc[joined.index[rows]], rows, dataset.cells)
    return joined


def _joined(labels: pd.Series, label_ids: pd.DataFrame, row_ids: pd.DataFrame) -> pd.Series:
    """The label of each row's id, or a blank."""
    # A line with neither an id nor a label is a remark.
    kept = (label_ids != "").any(axis=1).to_numpy() | (as_text(labels) != "")
    labels, label_ids = labels[kept], label_ids[kept]
    found = align(label_ids, row_ids)
    for faulty, cause, advice in (
        (found.is_unknown, "are not in the table", "Correct or delete those lines."),
        (found.is_repeated, "are repeated", "Keep one line for each."),
        (found.is_shared, "belong to several rows of the table", "Give each row an id of its own."),
    ):
        if faulty.any():
            lines = zip(
                label_ids[faulty].to_numpy()[:_IDS_SHOWN], labels.index[faulty], strict=False
            )
            shown = ", ".join(f"{'/'.join(key)!r} (line {line})" for key, line in lines)
            raise InputError(
                f"{faulty.sum()} of its ids in {', '.join(map(repr, row_ids))} {cause}: {shown}. "
                f"{advice}"
            )
    # No line has the number 0, so the rows that the file leaves out come back blank. As objects,
    # whole numbers and truth values stay what they are beside those blanks.
    return labels.astype(object).reindex(np.append(labels.index, 0)[found.positions])
