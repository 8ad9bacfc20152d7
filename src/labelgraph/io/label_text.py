"""Labels as people type them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph._core.labels import is_blank, refuse_ids
from labelgraph.io.files import Note
from labelgraph.tables.cells import MISSING_WORDS, FaultyCell, as_text, spelling_key, text_of

# One wrong letter in three, or two swapped ones in four, leave this much of a word the same.
_LIKENESS = 0.66
# A class with more labels than this is no slip of the finger.
_MOST_SLIPS = 2


def _marks(marker: str, text: str) -> bool:
    number = pd.to_numeric(marker.replace(",", "."), errors="coerce")
    if np.isfinite(number):
        return is_blank(text.replace(",", ".").replace("\u2212", "-"), number)
    return spelling_key(text) == spelling_key(marker)


def _distinct(cells: pd.Series, markers: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's position among the distinct labels, or -1, and those labels."""
    if cells.dtype == object:
        for cell in cells[[isinstance(cell, FaultyCell) for cell in cells]]:
            if cell.text not in markers:
                raise InputError(
                    f"Cell {cell.place} holds {cell.text}, not a label. Mend it, or calculate the "
                    "workbook and save it again; if it marks a row with no label, set --unlabeled "
                    f"{cell.text!r}."
                )
        cells = cells.mask([isinstance(cell, FaultyCell) for cell in cells])
    try:
        codes, found = pd.factorize(cells)
    except (TypeError, NotImplementedError):
        raise InputError("The labels are lists or records; a row takes a single label.") from None
    refuse_ids(len(found))
    # Blanks are gone by now, so nullable and categorical numbers become plain ones.
    found = found.infer_objects()
    return codes, np.asarray(found) if found.dtype.kind not in "mM" else found.to_numpy(object)


def clean_labels(
    cells: pd.Series, unlabeled: Sequence[str] | None, note: Note, warn: Note, known: Sequence = ()
) -> np.ndarray:
    """The labels as objects, with None for a blank. Text stays as typed; numbers stay numbers.

    A label that is spelled like one of the `known` classes becomes that class.
    """
    markers = ["-1"] if unlabeled is None else unlabeled
    codes, found = _distinct(cells, markers)
    texts = as_text(found)
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))
    classes, usual = np.full(len(texts) + 1, None), {}
    for one in known:
        # Files of results show a would-be formula with an apostrophe, and people copy from them.
        usual[spelling_key(text_of(one))] = usual[spelling_key(f"'{text_of(one)}")] = one
    spellings: dict[str, list[int]] = defaultdict(list)
    for at, text in enumerate(texts):
        key = spelling_key(text)
        if key in usual:
            classes[at] = usual[key]
        elif key and not any(_marks(marker, text) for marker in markers):
            if key in MISSING_WORDS and "" not in markers:
                raise InputError(
                    f"Line {cells.index[np.argmax(codes == at)]} has the label {text!r}. If that "
                    f"marks a row with no label, set --unlabeled {text!r}; if it is a class, set "
                    "--unlabeled ''."
                )
            spellings[key].append(at)

    is_typed = found.dtype.kind in "iufb"
    if found.dtype.kind == "f" and (found % 1 == 0).all():
        found = found.astype(np.int64)  # they are floats only for the sake of their blanks
    for places in spellings.values():
        by_text = Counter[str]()
        for at in sorted(places, key=texts.__getitem__):
            by_text[texts[at]] += counts[at]
        classes[places] = found[places[0]].item() if is_typed else by_text.most_common(1)[0][0]
        variants = [found[at] if isinstance(found[at], str) else texts[at] for at in places]
        if len(set(variants)) > 1:
            note(
                f"The labels {', '.join(map(repr, variants))} differ only in case or spaces, and "
                f"are one class, {classes[places[0]]!r}."
            )
    is_marked = pd.isna(classes[:-1]) & (texts != "")
    if unlabeled is None and is_marked.any() and ((codes < 0).any() or "" in texts):
        warn(
            "Both empty cells and -1 are taken as no label. If -1 is a class, set --unlabeled ''; "
            "if not, --unlabeled -1 says so."
        )
    return classes[codes]


def merged(old: np.ndarray, new: np.ndarray, note: Note) -> np.ndarray:
    """Two sets of clean labels for the same rows as one. A new label replaces an old one."""
    is_given, had_one = pd.notna(new), pd.notna(old)
    labels = np.where(is_given, new, old)
    kinds = {type(one) for one in pd.unique(old[had_one])}
    if len(kinds | {type(one) for one in pd.unique(new[is_given])}) > 1:
        texts = as_text(labels)
        are_whole = kinds == {int} and all(re.fullmatch(r"(0|-?[1-9]\d*)?", t) for t in set(texts))
        labels = np.array([(int(t) if are_whole else t) if t else None for t in texts], object)
    if len(changed := np.flatnonzero(is_given & had_one & (as_text(old) != as_text(labels)))):
        row = changed[0]
        note(
            f"{len(changed)} rows had another label, which is replaced: {old[row]!r} by "
            f"{labels[row]!r}, for one."
        )
    return labels


def check_classes(labels: np.ndarray, unlabeled: Sequence[str] | None) -> None:
    if len(classes := pd.unique(labels[pd.notna(labels)])) < 2:
        have = f"only one class, {text_of(classes[0])!r}" if len(classes) else "no label"
        raise InputError(
            f"There is {have}, and two classes are needed. Empty cells and "
            f"{(unlabeled or ['-1'])[0]!r} mark rows with no label; to make that a class, name the "
            "real marker with --unlabeled."
        )


def point_out_slips(labels: np.ndarray, known: Sequence, note: Note, warn: Note) -> None:
    """Name the classes that may be mistyped: new or rare ones that look like another."""
    counts = pd.Series(labels).value_counts()
    names: dict[str, Any] = {spelling_key(text_of(one)): one for one in counts.index}
    numbers = pd.to_numeric(pd.Series(list(names), list(names)).str.rstrip("."), errors="coerce")
    forms = numbers.astype(object).where(numbers.notna(), numbers.index.str.rstrip("."))
    if len(twins := [names[key] for key in forms.index[forms.duplicated(keep=False)]]):
        warn(f"The labels {', '.join(map(repr, twins))} look alike, but stay separate classes.")
    settled = set(known) if len(known) else set(counts.index[counts > _MOST_SLIPS])
    for key, one in names.items():
        if one in settled or one in twins:
            continue
        # Classes such as "type 1" and "type 2" are meant to differ.
        others = [
            other
            for other, name in names.items()
            if (name in settled or counts[name] > counts[one])
            and re.sub(r"\d", "", other) != re.sub(r"\d", "", key)
        ]
        if like := get_close_matches(key, others, 1, _LIKENESS if len(known) else 0.8):
            warn(
                f"The class {one!r}, with {counts[one]} of the labels, looks like "
                f"{names[like[0]]!r}. If it is mistyped, mend it and run the same command again."
            )
        elif len(known):
            note(f"The class {one!r} is new, with {counts[one]} of the labels.")
