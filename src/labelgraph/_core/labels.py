"""Reads a user's labels, once, into codes."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils import column_or_1d

from labelgraph._core import limits
from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import as_pandas
from labelgraph._core.holdout import Holdout
from labelgraph._core.lazy import Lazy

# With more classes than this, and nearly one a row, the labels are a column of ids.
_FEW_CLASSES = 30
# Numbers are measurements if they are this many, nearly all differ, and do not count the classes.
_MANY_VALUES, _DISTINCT_SHARE, _SPREAD_OF_CODES = 20, 0.7, 2
# What numpy and pandas make of a blank when they turn a column into text.
_STRINGIFIED_BLANKS = ("nan", "None", "<NA>")


@dataclass(eq=False)
class Labels(Lazy):
    """`codes[i]` is row i's position in `classes`, or -1 if the row has no label.

    Rows with the same number in `groups`, such as copies, are always held out together.
    """

    classes: np.ndarray
    codes: np.ndarray
    groups: np.ndarray | None = None
    # The classes' shares among the unlabelled rows, if the user knows them.
    prior: np.ndarray | None = None

    @cached_property
    def indices(self) -> np.ndarray:
        return np.flatnonzero(self.codes >= 0)

    @cached_property
    def given(self) -> np.ndarray:
        """The codes of the labelled rows."""
        return self.codes[self.indices]

    @cached_property
    def one_hot(self) -> np.ndarray:
        return (self.given[:, None] == np.arange(len(self.classes))).astype(float)

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.given, minlength=len(self.classes))

    @property
    def frequencies(self) -> np.ndarray:
        return self.counts / self.counts.sum()

    @property
    def unlabeled(self) -> np.ndarray:
        return self.codes < 0

    def without(self, rows: Any) -> "Labels":
        """The same classes, with the labels of some rows hidden."""
        codes = self.codes.copy()
        codes[rows] = -1
        return Labels(self.classes, codes, self.groups, self.prior)

    def take(self, rows: np.ndarray) -> "Labels":
        groups = None if self.groups is None else self.groups[rows]
        return Labels(self.classes, self.codes[rows], groups, self.prior)

    def places_in(self, other: "Labels") -> np.ndarray:
        """The position of each of these classes among another's, or -1."""
        return pd.Index(other.classes, dtype=object).get_indexer(self.classes.astype(object))

    @cached_property
    def holdout(self) -> Holdout:
        return Holdout(self.given, None if self.groups is None else self.groups[self.indices])

    def folds(self, count: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Positions among the labels, dealt class by class into at most `count` folds."""
        return self.holdout.dealt(count, rng)


def _as_number(value: Any) -> float | None:
    if isinstance(value, bool | np.bool_) or not isinstance(value, Real | str):
        return None
    try:
        return float(value)
    except ValueError:
        return None


def is_blank(value: Any, unlabeled: Any) -> bool:
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    if isinstance(value, str):
        value = value.strip()
        if not value:
            return True
        if isinstance(unlabeled, str):
            return value == unlabeled.strip()
    number = _as_number(unlabeled)
    return bool(value == unlabeled if number is None else _as_number(value) == number)


def _column(y: Any) -> Any:
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")
    if sp.issparse(y):
        raise InputError("y must be one label per row, not a sparse matrix.")
    y = as_pandas(y)
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        return y.iloc[:, 0]
    if isinstance(y, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return y
    if isinstance(y, np.ma.MaskedArray):
        y = np.where(np.ma.getmaskarray(y), np.array(None), y.data)
    # As objects, so that numpy does not turn a NaN among strings into "nan".
    values = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    if values.ndim == 0 or values.size != len(values):
        raise InputError(
            f"y should be a 1d array, with one label for each row; got shape {values.shape}. For "
            "several tags a row, or for soft labels, use GraphRegressor."
        )
    values = values.astype(object) if values.dtype.kind == "T" else values
    return values if values.ndim == 1 else column_or_1d(values, warn=True)


def count_labels(y: Any) -> int:
    """The length of y, blanks included."""
    return len(y.codes if isinstance(y, Labels) else _column(y))


def refuse_ids(n_values: int) -> None:
    """Stop before so many distinct values are looked at one by one. A few may be blanks."""
    if n_values > limits.MAX_CLASSES + 10:
        advice = "Are the labels ids, or measurements?"
        limits.refuse_above(limits.MAX_CLASSES, n_values, "classes", advice)


def encode(y: Any, unlabeled: Any) -> Labels:
    """Labels of any kind as codes, with no demand on how many there are."""
    return _encode(y, unlabeled)[0]


def _encode(y: Any, unlabeled: Any) -> tuple[Labels, bool]:
    """The labels, and whether they have both empty blanks and the marker."""
    if np.ndim(unlabeled) != 0:
        raise InputError(f"unlabeled must be a single value; got {unlabeled!r}.")
    try:
        codes, found = pd.factorize(_column(y))
    except (TypeError, NotImplementedError):
        raise InputError(
            "y holds lists or records, but a row takes one label. For several tags a row, give "
            "GraphRegressor a column of 0 and 1 for each."
        ) from None
    values = np.asarray(found)
    if values.dtype.kind == "c":
        raise InputError("Complex data not supported in y.")
    refuse_ids(len(values))
    marker = None if pd.isna(unlabeled) else unlabeled
    kept = np.flatnonzero([not is_blank(value, marker) for value in values])
    classes = values[kept]
    if classes.dtype == object:
        kinds = {isinstance(value, str) for value in classes}
        if len(kinds) > 1:
            raise InputError("y mixes text and numbers; give all labels one type.")
        if kinds == {False}:
            classes = np.array(classes.tolist())
    order = np.argsort(classes, kind="stable")
    recode = np.full(len(values) + 1, -1, np.int32)
    recode[kept[order]] = np.arange(len(kept))
    blanks = np.delete(values, kept)
    n_empty = sum(is_blank(value, None) for value in blanks)
    has_both = n_empty < len(blanks) and bool(n_empty or (codes < 0).any())
    return Labels(classes[order], recode[codes]), has_both


def read_labels(y: Any, n_rows: int, unlabeled: Any) -> Labels:
    """The labels of a fit. Blanks, and the value `unlabeled`, mark rows with no label."""
    labels, has_both = (y, False) if isinstance(y, Labels) else _encode(y, unlabeled)
    if len(labels.codes) != n_rows:
        raise InputError(
            f"X and y differ in length: X has {n_rows} rows, y has {len(labels.codes)} labels."
        )
    if not isinstance(y, Labels):
        _check_classes(labels, unlabeled)
        if doubt := _doubt(labels, unlabeled, has_both):
            warnings.warn(doubt, stacklevel=6)
    return labels


def _doubt(labels: Labels, unlabeled: Any, has_both_blanks: bool) -> str | None:
    """Why these labels may not be what the user means, if there is a reason."""
    classes, n_labels = labels.classes.tolist(), len(labels.indices)
    if has_both_blanks and _as_number(unlabeled) == -1:
        return (
            "y has two kinds of blank: empty values, and -1. If -1 is a class, set unlabeled=None; "
            "if not, mark all rows with no label in one way."
        )
    commonest = classes[labels.counts.argmax()]
    # What is left of -1 in an unsigned integer, or in text of one letter.
    is_remnant = commonest in ("-", b"-", *(2**bits - 1 for bits in (8, 16, 32, 64)))
    is_most = 2 * labels.counts.max() > n_labels and (len(classes) > 2 or is_remnant)
    if n_labels == len(labels.codes) and is_most:
        return (
            f"Every row has a label, and most have {commonest!r}. If that marks a row with no "
            f"label, set unlabeled={commonest!r} (on the command line, --unlabeled)."
        )
    if len(classes) > max(_MANY_VALUES, _DISTINCT_SHARE * n_labels):
        numbers = np.array([_as_number(one) for one in classes], float)
        if np.ptp(numbers) > _SPREAD_OF_CODES * len(classes) or (numbers % 1 > 0).any():
            return (
                f"The {n_labels} labels are {len(classes)} different numbers, and each is taken as "
                "a class. If they are measurements, use GraphRegressor."
            )
    return None


def _check_classes(labels: Labels, unlabeled: Any) -> None:
    classes, n_rows = labels.classes, len(labels.codes)
    if classes.dtype.kind == "f" and not np.isfinite(classes).all():
        raise InputError("y contains infinity, which is not a class.")
    if classes.dtype.kind == "f" and (classes != np.round(classes)).any():
        raise InputError(
            "Unknown label type: y is continuous. Give classes as integers or text, or use "
            "GraphRegressor for measurements."
        )
    if len(classes) == 0:
        raise InputError(f"y has no label: every row is blank or unlabeled={unlabeled!r}.")
    if len(classes) == 1:
        raise InputError(
            f"y has only one class, {classes.tolist()[0]!r}, and at least two are needed. Rows "
            f"equal to unlabeled={unlabeled!r} count as having no label; if that value is a "
            "class, set unlabeled= to the value that marks a blank."
        )
    if _as_number(unlabeled) == -1:
        for blank in set(_STRINGIFIED_BLANKS).intersection(classes.tolist()):
            raise InputError(
                f"y holds the text {blank!r}. If that is a blank, set unlabeled={blank!r}; "
                "if it is a class, set unlabeled=None."
            )
    advice = "Is y a column of ids?"
    limits.refuse_above(limits.MAX_CLASSES, len(classes), "classes", advice)
    most = max(_FEW_CLASSES, n_rows // 2)
    limits.refuse_above(most, len(classes), f"classes in {n_rows:,} rows", advice)
    limits.refuse_above(limits.MAX_SCORES, n_rows * len(classes), "scores (rows × classes)")
