"""Labels as people type them."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from labelgraph._core.labels import is_blank, refuse_ids
from labelgraph.io.cells import MISSING_WORDS, as_text, spelling_key
from labelgraph.io.files import Note
from labelgraph.io.workbooks import FaultyCell


def _marks(marker: str, text: str) -> bool:
    number = pd.to_numeric(marker.replace(",", "."), errors="coerce")
    if np.isfinite(number):
        return is_blank(text.replace(",", ".").replace("\u2212", "-"), number)
    return spelling_key(text) == spelling_key(marker)


def _distinct(cells: pd.Series, markers: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's position among the distinct labels, or -1, and those labels."""
    if cells.dtype == object:
        is_faulty = np.array([isinstance(cell, FaultyCell) for cell in cells], bool)
        for cell in cells[is_faulty]:
            if cell.text not in markers:
                raise ValueError(
                    f"Cell {cell.place} holds {cell.text}, not a label. Mend it, or calculate the "
                    "workbook and save it again; if it marks a row with no label, set --unlabeled "
                    f"{cell.text!r}."
                )
        cells = pd.Series(np.where(is_faulty, np.nan, cells.to_numpy()), dtype=object)
    try:
        codes, found = pd.factorize(cells)
    except TypeError:
        raise ValueError("The labels are lists or records; a row takes a single label.") from None
    refuse_ids(len(found))
    # Blanks are gone by now, so nullable and categorical numbers become plain ones.
    return codes, np.asarray(found) if found.dtype.kind not in "mM" else found.to_numpy(object)


def clean_labels(cells: pd.Series, unlabeled: Sequence[str] | None, note: Note) -> np.ndarray:
    """The labels as objects, with None for a blank. Text stays as typed; numbers stay numbers."""
    markers = ["-1"] if unlabeled is None else unlabeled
    codes, found = _distinct(cells, markers)
    texts = as_text(found)
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))
    kept = [
        at for at, text in enumerate(texts) if text and not any(_marks(m, text) for m in markers)
    ]
    spellings: dict[str, Counter] = defaultdict(Counter)
    for at in kept:
        if spelling_key(texts[at]) in MISSING_WORDS and "" not in markers:
            raise ValueError(
                f"Line {cells.index[np.argmax(codes == at)]} has the label {texts[at]!r}. If that "
                f"marks a row with no label, set --unlabeled {texts[at]!r}; if it is a class, set "
                "--unlabeled ''."
            )
        spellings[spelling_key(texts[at])][texts[at]] += counts[at]
    if len(spellings) < 2:
        have = f"only one class, {texts[kept[0]]!r}" if kept else "no label"
        raise ValueError(
            f"There is {have}, and two classes are needed. Empty cells and {markers[0]!r} "
            "mark rows with no label; to make that a class, name the real marker with --unlabeled."
        )

    typed = found.dtype.kind in "iufb"
    if typed and found.dtype.kind == "f" and (found % 1 == 0).all():
        found = found.astype(np.int64)  # they are floats only for the sake of their blanks
    classes, raw_spellings = np.full(len(texts) + 1, None), defaultdict(list)
    for at in kept:
        usual = spellings[spelling_key(texts[at])].most_common(1)[0][0]
        classes[at] = found[at].item() if typed else usual
        raw_spellings[usual].append(found[at] if isinstance(found[at], str) else texts[at])
    for usual, variants in raw_spellings.items():
        if len(set(variants)) > 1:
            listed = ", ".join(map(repr, variants))
            note(
                f"The labels {listed} differ only in case or spaces, and are one class, {usual!r}."
            )
    alike = pd.Series(
        [spelling_key(name).rstrip(".") for name in raw_spellings], list(raw_spellings)
    )
    alike = pd.to_numeric(alike, errors="coerce").astype(object).where(lambda n: n.notna(), alike)
    if len(twins := alike[alike.duplicated(keep=False)]):
        note(
            f"The labels {', '.join(map(repr, twins.index))} look alike, but stay separate classes."
        )
    return classes[codes]
