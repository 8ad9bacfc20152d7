"""From the cells of a file to labels. `_core.labels` says which are blanks, and which one class."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError, UnclearBlankError
from labelgraph.io.files import Note
from labelgraph.labels.classes import encode, factorized, refuse_ids
from labelgraph.labels.spellings import AUTO, spelling_of
from labelgraph.tables.cell_values import (
    UNCALCULATED,
    FaultyCell,
    Marks,
    as_numbers,
    as_text,
    words_in,
)

# How alike a label must be to look mistyped, in percent. A class that a sheet brings is suspected
# at one wrong letter in three, and a rare class of a first fit at one in five.
_LIKENESS_OF_NEW, _LIKENESS_OF_RARE = 66, 80
# rapidfuzz compares texts of up to this length several times as fast as longer ones.
_LETTERS_COMPARED = 64
# A class with more labels than this is no slip of the finger.
_MOST_SLIPS = 2
# More notes on classes than this would not be read.
_MOST_NOTES = 10


def _without_errors(cells: pd.Series, markers: Sequence[str] | None) -> pd.Series:
    if cells.dtype != object:
        return cells
    is_faulty = np.array([isinstance(cell, FaultyCell) for cell in cells], bool)
    for cell in cells[is_faulty]:
        if cell.text not in (markers or ()):
            advice = f"Correct it or, if it marks an unlabelled row, set --unlabeled {cell.text!r}."
            if cell.text == UNCALCULATED:
                advice = "Open the workbook in a spreadsheet, calculate it, and save it again."
            raise InputError(f"{cell.place} holds {cell.text}, not a label. {advice}")
    return cells.mask(is_faulty)


def classes_in(
    cells: pd.Series, markers: Sequence[str] | None, known: Sequence, note: Note
) -> np.ndarray:
    """The labels as objects, with None for a blank. Text stays text, and numbers stay numbers."""
    codes, distinct = factorized(_without_errors(cells, markers))
    refuse_ids(len(distinct))
    # Blanks are gone by now, so nullable and categorical numbers become plain ones.
    found = np.asarray(distinct.infer_objects())
    if found.dtype.kind == "f" and np.isfinite(found).all() and (found % 1 == 0).all():
        found = found.astype(np.int64)  # they are floats only for the sake of their blanks
    elif found.dtype.kind not in "iufb":
        # Files of results show a would-be formula with an apostrophe, and people copy from them.
        shown = {f"'{one}": str(one) for one in known}
        found = np.array([shown.get(text, text) for text in as_text(distinct)], object)
    values = np.array([*found.tolist(), None], object)[codes]
    try:
        labels = encode(values, list(markers) if markers else AUTO, known, note, doubting=True)
    except UnclearBlankError as error:
        line = cells.index[np.argmax(as_text(values) == str(error.value))]
        raise InputError(f"Line {line}: {error.with_flags}") from None
    return np.array([*labels.classes.tolist(), None], object)[labels.codes]


def numbers_in(cells: pd.Series, markers: Sequence[str] | None, marks: Marks) -> np.ndarray:
    """A regressor's targets, with NaN for what is unknown."""
    cells, blanks = _without_errors(cells, markers), list(markers or ())
    numbers = as_numbers(cells, marks)
    is_blank = np.isin(as_text(cells), blanks)
    is_blank |= np.isin(numbers, as_numbers(pd.Series(blanks, dtype=object), marks))
    if len(bad := words_in(cells[np.isnan(numbers) & ~is_blank])):
        raise InputError(
            f"Line {bad.index[0]} has {bad.iloc[0]!r} for a target, which is not a number. Leave "
            "an unknown value empty, or name its marker with --unlabeled. For decimal commas, set "
            "--decimal; for classes, leave out --method."
        )
    return np.where(is_blank, np.nan, numbers)


def merged(old: np.ndarray, new: np.ndarray, note: Note) -> np.ndarray:
    """Two sets of labels for the same rows as one. A new label replaces an old one."""
    is_given, had_one = pd.notna(new), pd.notna(old)
    labels = np.where(is_given, new, old)
    kinds = {type(one) for one in pd.unique(old[had_one])}
    if kinds and len(kinds | {type(one) for one in pd.unique(new[is_given])}) > 1:
        # A sheet's new classes take the type of the old ones if they can; if not, all become text.
        texts, kind = as_text(labels), kinds.pop()
        are_whole = all(re.fullmatch(r"(0|-?[1-9]\d*)?", text) for text in set(texts))
        kind = kind if are_whole and kind in (int, float) else str
        labels = np.array([kind(text) if text else None for text in texts], object)
    both = np.flatnonzero(is_given & had_one)
    if len(changed := both[as_text(old[both]) != as_text(labels[both])]):
        before, after = old[changed].tolist()[0], labels[changed].tolist()[0]
        note(
            f"New labels replace {len(changed):,} of the old ones. For example, {before!r} "
            f"becomes {after!r}."
        )
    return labels


def point_out_slips(labels: np.ndarray, known: Sequence, note: Note, warn: Note) -> None:
    """Name the classes that may be mistyped: new or rare ones that look like another."""
    from rapidfuzz import fuzz, process

    tally = pd.Series(labels).value_counts()
    names, counts = tally.index.tolist(), tally.to_numpy()
    keys = np.array([spelling_of(name) for name in names], object)
    # These differ only in a last point, or in the zeros before a number.
    forms = pd.Index([re.sub(r"\.$|^[+0]+(?=\d+$)", "", key) for key in keys])
    is_twin = forms.duplicated(keep=False) & ~pd.Index(keys).duplicated(keep=False)
    if is_twin.any():
        shown = ", ".join(map(repr, tally.index[is_twin][:_MOST_NOTES].tolist()))
        warn(
            f"The labels {shown} look alike, but stay separate classes. If they are one, spell "
            "them alike."
        )
    is_settled = tally.index.isin(known) if len(known) else counts > _MOST_SLIPS
    doubted = np.flatnonzero(~is_settled & ~is_twin)
    least = _LIKENESS_OF_NEW if len(known) else _LIKENESS_OF_RARE
    starts = np.array([key[:_LETTERS_COMPARED] for key in keys], object)
    likeness = process.cdist(
        starts[doubted], starts, scorer=fuzz.ratio, score_cutoff=least, dtype=np.uint8
    )
    # Classes such as "type 1" and "type 2" are meant to differ.
    stems = pd.factorize(np.array([re.sub(r"\d", "", key) for key in keys], object))[0]
    likeness *= (stems[doubted, None] != stems) & (is_settled | (counts[doubted, None] < counts))
    is_slip = likeness.any(axis=1)
    for at, row in zip(doubted[is_slip][:_MOST_NOTES], likeness[is_slip], strict=False):
        warn(
            f"The class {names[at]!r}, with {counts[at]} of the labels, looks like "
            f"{names[row.argmax()]!r}. If it is mistyped, correct it and run the same command "
            "again."
        )
    if (more := is_slip.sum() - _MOST_NOTES) > 0:
        warn(f"{more:,} more classes look like another, and may be mistyped.")
    for at in doubted[~is_slip][:_MOST_NOTES] if len(known) else ():
        note(f"The class {names[at]!r} is new, with {counts[at]} of the labels.")
