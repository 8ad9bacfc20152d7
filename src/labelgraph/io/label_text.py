"""Labels as people type them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from unicodedata import normalize

import numpy as np
import pandas as pd

from labelgraph._core.labels import is_blank, refuse_ids
from labelgraph.io.columns import MISSING_WORDS, as_text


def _key(text: str) -> str:
    return " ".join(normalize("NFKC", text).casefold().split())


def _marks(marker: str, text: str) -> bool:
    number = pd.to_numeric(marker.replace(",", "."), errors="coerce")
    if np.isfinite(number):
        return is_blank(text.replace(",", ".").replace("\u2212", "-"), number)
    return _key(text) == _key(marker)


def clean_labels(
    cells: pd.Series, unlabeled: Sequence[str] | None, note: Callable[[str], None]
) -> np.ndarray:
    """The labels as objects, with None for a blank. Text stays as typed; numbers stay numbers."""
    codes, found = pd.factorize(cells)
    refuse_ids(len(found))
    texts, markers = as_text(found), ["-1"] if unlabeled is None else unlabeled
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))
    kept = [
        at for at, text in enumerate(texts) if text and not any(_marks(m, text) for m in markers)
    ]
    spellings: dict[str, Counter] = defaultdict(Counter)
    for at in kept:
        if _key(texts[at]) in MISSING_WORDS and "" not in markers:
            raise ValueError(
                f"Line {cells.index[np.argmax(codes == at)]} has the label {texts[at]!r}. If that "
                f"marks a row with no label, set --unlabeled {texts[at]!r}; if it is a class, set "
                "--unlabeled ''."
            )
        spellings[_key(texts[at])][texts[at]] += counts[at]
    if len(spellings) < 2:
        have = f"only one class, {texts[kept[0]]!r}" if kept else "no label"
        raise ValueError(
            f"There is {have}, and two classes are needed. Empty cells and {markers[0]!r} "
            "mark rows with no label; to make that a class, name the real marker with --unlabeled."
        )

    typed = isinstance(found.dtype, np.dtype) and found.dtype.kind in "iufb"
    if typed and found.dtype.kind == "f" and (found % 1 == 0).all():
        found = found.astype(np.int64)  # they are floats only for the sake of their blanks
    classes, raw_spellings = np.full(len(texts) + 1, None), defaultdict(list)
    for at in kept:
        usual = spellings[_key(texts[at])].most_common(1)[0][0]
        classes[at] = found[at].item() if typed else usual
        raw_spellings[usual].append(found[at] if isinstance(found[at], str) else texts[at])
    for usual, variants in raw_spellings.items():
        if len(set(variants)) > 1:
            listed = ", ".join(map(repr, variants))
            note(
                f"The labels {listed} differ only in case or spaces, and are one class, {usual!r}."
            )
    alike = pd.Series([_key(name).rstrip(".") for name in raw_spellings], list(raw_spellings))
    alike = pd.to_numeric(alike, errors="coerce").astype(object).where(lambda n: n.notna(), alike)
    if len(twins := alike[alike.duplicated(keep=False)]):
        note(
            f"The labels {', '.join(map(repr, twins.index))} look alike, but stay separate classes."
        )
    return classes[codes]
