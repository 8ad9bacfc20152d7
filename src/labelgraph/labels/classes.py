"""Reads a user's labels, once, into codes."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils import column_or_1d

from labelgraph._core import limits
from labelgraph._core.exceptions import InputError, warn
from labelgraph._core.frames import as_pandas
from labelgraph._core.lazy import Lazy
from labelgraph.labels.holdout import Holdout
from labelgraph.labels.spellings import LabelValues, spelling_of

# With more classes than this, and nearly one a row, the labels are a column of ids.
_FEW_CLASSES = 30
_SEVERAL_LABELS = (
    "The labels are lists or records, but a row takes one label. For several tags a row, give "
    "GraphRegressor a column of 0 and 1 for each."
)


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

    @property
    def n_rows(self) -> int:
        return len(self.codes)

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


def as_array_or_pandas(y: Any) -> Any:
    """Labels or targets in any container. What a masked array hides is None."""
    if sp.issparse(y):
        limits.refuse_above(limits.MAX_SCORES, math.prod(y.shape), "values in y")
    y = y.toarray() if sp.issparse(y) else as_pandas(y)
    if isinstance(y, pd.DataFrame | pd.Series):
        return y
    if isinstance(y, np.ma.MaskedArray):
        y = np.where(np.ma.getmaskarray(y), np.array(None), y.data)
    # As objects, so that numpy does not turn a NaN among strings into "nan".
    return np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)


def _column(y: Any) -> Any:
    if y is None:
        raise InputError(
            "fit requires y to be passed, but the target y is None. Give a label for each row, "
            "with None where it is unknown."
        )
    if isinstance(y, pd.Index | pd.api.extensions.ExtensionArray):
        return y
    if isinstance(y := as_array_or_pandas(y), pd.Series):
        return y
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        return y.iloc[:, 0]
    values = np.asarray(y)
    if values.ndim == 2 and values.shape[1] > 1:
        return _of_one_hot(pd.DataFrame(values, columns=getattr(y, "columns", None)))
    if values.ndim == 0 or values.size != len(values):
        raise InputError(
            f"y should be a 1d array, with one label for each row; got shape {values.shape}."
        )
    values = values.astype(object) if values.dtype.kind == "T" else values
    return values if values.ndim == 1 else column_or_1d(values, warn=True)


def _of_one_hot(marks: pd.DataFrame) -> pd.Series:
    """Each row's class is the column that has its 1. A row with none has no label."""
    is_one = marks.isin([1]).to_numpy()
    if not (marks.isin([1, 0, -1]) | marks.isna()).all(axis=None) or is_one.sum(axis=1).max() > 1:
        raise InputError(
            f"y should be a 1d array, with one label for each row, or be one-hot; got shape "
            f"{marks.shape}. For several tags a row, or for soft labels, use GraphRegressor."
        )
    codes = np.where(is_one.any(axis=1), is_one.argmax(axis=1), -1)
    return pd.Series(pd.Categorical.from_codes(codes, marks.columns))


def count_labels(y: Any) -> int:
    """The length of y, blanks included."""
    return len(y.codes if isinstance(y, Labels) else _column(y))


def refuse_ids(n_values: int) -> None:
    """Stop before so many distinct values are looked at one by one. A few may be blanks."""
    if n_values > limits.MAX_CLASSES + 10:
        advice = "Are the labels ids? Check their column. Measurements need GraphRegressor."
        limits.refuse_above(limits.MAX_CLASSES, n_values, "classes", advice)


def factorized(column: Any) -> tuple[np.ndarray, Any]:
    """As pandas does it, but an empty list is a blank, and a list of one label is that label."""
    with suppress(TypeError, NotImplementedError):
        return pd.factorize(column)
    cells = [one if isinstance(one, list | np.ndarray) else [one] for one in column]
    if any(len(one) > 1 or not all(map(pd.api.types.is_scalar, one)) for one in cells):
        raise InputError(_SEVERAL_LABELS)
    return pd.factorize(pd.Series([one[0] if len(one) else None for one in cells], dtype=object))


def _distinct(y: Any) -> tuple[np.ndarray, np.ndarray, bool]:
    """Each row's place among the distinct values or -1, those values, and if y is categorical."""
    codes, found = factorized(column := _column(y))
    values = np.asarray(found)
    if values.dtype.kind == "c":
        raise InputError(
            "Complex data not supported in the labels. Give classes as integers or text."
        )
    refuse_ids(len(values))
    return codes, values, isinstance(column.dtype, pd.CategoricalDtype)


def _refuse_infinity(classes: np.ndarray) -> None:
    if classes.dtype.kind == "f" and not np.isfinite(classes).all():
        raise InputError(
            "The column of labels contains infinity, which is not a class. Leave the label of "
            "such a row empty."
        )


def _of_one_type(names: list, given: np.dtype, known: Any) -> np.ndarray:
    if given.kind != "O" and len(known) == 0:
        return np.array(names, given)
    are_text = {isinstance(name, str) for name in names}
    if len(are_text) > 1:
        if len(known) == 0:
            raise InputError(
                "The column of labels mixes text and numbers; give all labels one type."
            )
        # New classes, as from a sheet, take the type of the known ones if they can.
        texts = [name if isinstance(name, str) else spelling_of(name) for name in names]
        are_whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", text) for text in texts)
        if are_whole and not isinstance(known[0], str):
            return np.array([*map(int, texts)])
        return np.array(texts, object)
    if any(isinstance(name, tuple) for name in names):
        raise InputError(_SEVERAL_LABELS)
    return np.array(names, None if are_text == {False} or given.kind == "U" else object)


def encode(
    y: Any,
    unlabeled: Any,
    known: Any = (),
    note: Callable[[str], None] = warn,
    *,
    doubting: bool = False,
) -> Labels:
    """Labels of any kind as codes, with no demand on how many there are.

    A label that is spelled like one of the `known` classes becomes that class, and `note` is told
    of spellings that were joined. With `doubting`, values that may be no classes are refused.
    """
    codes, values, is_categorical = _distinct(y)
    counts = np.bincount(codes + 1, minlength=len(values) + 1)[1:]
    distinct = LabelValues(values, counts, len(codes), is_categorical, unlabeled, known)
    if doubting:
        distinct.refuse_words_for_gaps()
    found = distinct.classes(note)
    classes = _of_one_type([name for name, _ in found], values.dtype, known)
    order = np.argsort(classes, kind="stable")
    recode = np.full(len(values) + 1, -1, np.int32)
    for code, at in enumerate(order):
        recode[found[at][1]] = code
    if doubting:
        _refuse_infinity(classes)
        distinct.refuse_measurements(note)
    return Labels(classes[order], recode[codes])


def with_classes(labels: Labels, more: Sequence) -> tuple[Labels, np.ndarray]:
    """The labels with these classes too, even if no row has them, and the position of each."""
    named = encode(pd.Series(more, dtype=object), None, labels.classes)
    if len(named.classes) < len(more):
        raise InputError(
            "A described class has an empty name, or two have names that differ only in case or "
            "spaces. Give each class a name of its own."
        )
    known = labels.classes.tolist()
    names = list(dict.fromkeys([*known, *named.classes.tolist()]))
    places = pd.Index(names, dtype=object).get_indexer(named.classes.astype(object))[named.codes]
    if len(names) == len(known):
        return labels, places
    classes = _of_one_type(names, np.dtype(object), known)
    order = np.argsort(classes, kind="stable")
    recode = np.append(np.argsort(order), -1).astype(np.int32)
    return replace(labels, classes=classes[order], codes=recode[labels.codes]), recode[places]


def read_labels(
    y: Any, n_rows: int, unlabeled: Any, known: Any = (), described: Sequence = ()
) -> Labels:
    """The labels of a fit. Blanks, and the values in `unlabeled`, mark rows with no label.

    The `described` classes need no label, and with them y may be None.
    """
    y = np.full(n_rows, np.nan) if y is None and described else y
    if (count := count_labels(y)) != n_rows:
        raise InputError(
            "",
            f"X and y differ in length: X has {n_rows} rows, y has {count} labels. Give a label "
            "for each row, with None where it is unknown.",
            flags=f"The table has {n_rows} rows, but there are {count} labels. Give one for each "
            "row, and leave those that are unknown empty.",
        )
    if isinstance(y, Labels):
        return with_classes(y, described)[0] if described else y
    labels = encode(y, unlabeled, known, doubting=True)
    labels = with_classes(labels, described)[0] if described else labels
    check_classes(labels)
    return labels


def check_classes(labels: Labels) -> None:
    """Refuse classes that no fit can take: too few, or too many."""
    classes, n_rows = labels.classes, len(labels.codes)
    if len(classes) < 2:
        have = f"only one class, {classes.tolist()[0]!r}" if len(classes) else "no label"
        advice = (
            "Label some rows of each class. By default -1 marks a row with no label; if it is a "
            "class, set {}."
        )
        raise InputError(
            f"There is {have}, and at least two classes are needed.",
            advice.format("unlabeled=None"),
            flags=advice.format("--unlabeled ''"),
        )
    advice = "Are the labels ids? Check that the right column was given."
    limits.refuse_above(limits.MAX_CLASSES, len(classes), "classes", advice)
    most = max(_FEW_CLASSES, n_rows // 2)
    limits.refuse_above(most, len(classes), f"classes in {n_rows:,} rows", advice)
    advice = "Fit on fewer rows, and predict the rest."
    limits.refuse_above(limits.MAX_SCORES, n_rows * len(classes), "scores (rows × classes)", advice)
