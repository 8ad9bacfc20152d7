"""The one reader of X. It is learned at the fit, and reads new rows alike."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from labelgraph._core.alignment import align
from labelgraph._core.exceptions import InputError, checking_input, warn
from labelgraph._core.frames import column_names, some_of
from labelgraph._core.validation import Table, check_features
from labelgraph.storage.records import stored
from labelgraph.tables.columns import LeftOut
from labelgraph.tables.encoding import Encoding, NewRows, of_plain_numbers
from labelgraph.tables.fitting import learn_features, learn_from_numbers
from labelgraph.tables.inputs import GivenTable, find_columns, with_fields
from labelgraph.tables.leaks import find_new_leaks
from labelgraph.tables.missing import (
    MOST_LOST_SHARE,
    filled_in,
    gaps_of,
    has_gaps,
    lost_separation,
    with_new_gaps,
    without_gaps,
)


class Needs(NamedTuple):
    """What an estimator asks of the reader."""

    # scikit-learn keeps the count and the names of the columns on it.
    estimator: BaseEstimator
    # The check of a matrix. It differs where X holds distances or weights, and no features.
    check: Callable[[Any], Table] = check_features
    # Whether a matrix may have gaps, as a frame always may.
    takes_gaps: bool = False
    # Whether a matrix keeps its sentinels, and the columns that give the labels away.
    keeps_matrix: bool = False
    text_model: Any = None
    image_model: Any = None
    # Whether it weighs the groups of columns, and so needs no one metric for them all.
    weighs_groups: bool = False

    def check_columns(self, X: Any, *, reset: bool) -> None:
        with checking_input():
            validate_data(self.estimator, X, reset=reset, skip_check_array=True)


@stored("inputs")
@dataclass(frozen=True, eq=False)
class TableReader:
    """The columns' names, how they became features, and the layer of AnnData that held them.

    Plain numbers, dense or sparse, are their own features, and have no `encoding`.
    """

    names: list | None = None
    encoding: Encoding | None = None
    layer: str | None = None

    @classmethod
    def fit(cls, X: Any, labels: Any, needs: Needs) -> tuple[Table, "TableReader"]:
        """The checked features of X, and the reader that makes those of new rows alike."""
        given = GivenTable.of(X)
        table, encoding = _features(given, labels, needs)
        columns = encoding.names if encoding else column_names(given.cells)
        if columns is None:
            needs.check_columns(table, reset=True)
        else:
            is_named = all(isinstance(name, str) for name in columns)
            header = pd.DataFrame(
                np.empty((0, len(columns))), columns=columns if is_named else None
            )
            needs.check_columns(header, reset=True)
        is_plain = encoding is None or encoding.changes_nothing
        names = columns if given.is_frame else given.names
        return table, cls(names, None if is_plain else encoding, given.layer)

    def transform(
        self,
        X: Any,
        needs: Needs,
        fitted: Table | None,
        outcomes: Callable[[], np.ndarray | None] = lambda: None,
    ) -> NewRows:
        """The features of new rows, made as the fit's were, with columns matched by name.

        Gaps in plain numbers are filled in from the `fitted` rows. So are features that a matrix
        lacks, if they explain little of those rows' `outcomes`.
        """
        if isinstance(X, NewRows):
            return X._replace(must_be_alike=True)
        given = GivenTable.of(X, self.layer)
        with given.naming_the_file():
            if self.names and given.matrix_names not in (None, self.names):
                given = replace(given, cells=self._matched(given, fitted, outcomes))
            if self.encoding is None:
                rows = NewRows(self._plain(given, needs, fitted))
            elif self.encoding.are_features(given.cells):
                rows = NewRows(needs.check(given.cells))
            else:
                rows = self.encoding.transform(given)
                rows = rows._replace(table=check_features(rows.table, gaps=True))
        if has_gaps(rows.table):
            gaps = gaps_of(rows.table) if rows.gaps is None else rows.gaps
            rows = rows._replace(table=without_gaps(rows.table, fitted), gaps=gaps)
        return rows._replace(names=self.names)

    def _plain(self, given: GivenTable, needs: Needs, fitted: Table | None) -> Table:
        """New rows for a fit on plain numbers, with NaN for their gaps and their sentinels."""
        cells, found = given.cells, None
        # Files and AnnData objects often have no names, and scikit-learn would warn of that.
        is_bare = not (given.path or given.layer or given.reading.is_of_a_file)
        if is_named := isinstance(cells, pd.DataFrame):
            if self.names:
                cells = with_fields(cells, {*self.names})
                found = find_columns(cells, self.names, range(len(self.names)))
            if found is not None and column_names(cells) != self.names:
                cells = cells.iloc[:, found]
            elif found is None and is_bare:
                # Columns that do not match explain a bad value better than the value does.
                needs.check_columns(cells, reset=False)
        takes_gaps = needs.takes_gaps or (is_named and fitted is not None)
        if takes_gaps and (given := replace(given, cells=cells)).is_read_by_columns:
            cells = of_plain_numbers(given.names or []).transform(given).table
        table = check_features(cells, gaps=True) if takes_gaps else needs.check(cells)
        if is_bare and not is_named:
            needs.check_columns(table, reset=False)
        return with_new_gaps(table, fitted) if takes_gaps else table

    def _matched(
        self, given: GivenTable, fitted: Table | None, outcomes: Callable[[], np.ndarray | None]
    ) -> Table:
        """A matrix whose columns have names, such as genes, with the fit's columns instead."""
        own = pd.Index(given.names)
        # New rows need not have the columns that gave the labels away.
        wanted = pd.Index(self.names)[self.encoding.needed if self.encoding else slice(None)]
        found = align(own, wanted)
        if (repeated := found.is_repeated & ~found.is_unknown).any():
            raise InputError(
                f"The feature {some_of(own[repeated])} is named more than once, so it cannot be "
                "matched. Make the names unique, as AnnData's var_names_make_unique() does."
            )
        table = check_features(given.cells, gaps=True)[:, np.maximum(found.positions, 0)]
        if not (missing := found.is_missing).any():
            return table
        lack = f"The new rows lack {missing.sum():,} of the model's {len(wanted):,} features"
        if missing.mean() > MOST_LOST_SHARE or fitted is None:
            raise InputError(
                f"{lack}: {some_of(wanted[missing])}. Their own features have names such as "
                f"{own[0]!r}. If they are the same features, name them alike.",
                "If not, fit the model again on the features that both have.",
            )
        if (predicted := outcomes()) is None:
            # With no rows, nothing tells how much is lost with them.
            raise InputError(
                f"The new rows lack the features {some_of(wanted[missing])}, and a small model "
                "cannot fill them in. Add them, or predict with the full model."
            )
        if self.encoding is not None:
            fitted = fitted[:, np.unique(self.encoding.sources, return_index=True)[1]]
        if (lost := lost_separation(fitted, predicted, missing)).sum() > MOST_LOST_SHARE:
            markers = wanted[np.argsort(-lost, kind="stable")[: np.count_nonzero(lost)]]
            raise InputError(
                f"{lack}, and those hold {lost.sum():.0%} of the difference between two of the "
                f"predicted classes: {some_of(markers)}. Fit the model again on the features that "
                "both have."
            )
        warn(
            f"{lack}, which are filled in from the fitted rows: {some_of(wanted[missing])}. To "
            "avoid that, fit the model again on the features that both have."
        )
        return filled_in(table, fitted, missing)

    def refuse_new_leaks(self, table: Table, new: Any, old: Any) -> None:
        """Stop an update whose labelled rows are just those that some column was filled in for.

        The graphs that an update keeps were built with that column.
        """
        if features := find_new_leaks(table, new, old):
            columns = self.encoding.sources[features] if self.encoding else features
            names = some_of([self.names[at] if self.names else at for at in columns])
            raise InputError(
                f"With these labels, column {names} {LeftOut.LABELLED_ONLY.value}. Fit again, "
                "which leaves it out; an update cannot."
            )

    @property
    def feature_names(self) -> list | None:
        return self.encoding.feature_names() if self.encoding else self.names

    @property
    def are_weighed(self) -> bool:
        return self.encoding is not None and self.encoding.is_weighed


def _features(given: GivenTable, labels: Any, needs: Needs) -> tuple[Table, Encoding | None]:
    if given.encoding is not None:
        return given.cells, given.encoding
    given = given.with_models(needs.text_model, needs.image_model)
    given = given.in_groups() if needs.weighs_groups else given
    if given.is_frame and needs.check is check_features:
        return learn_features(given, labels)
    table = check_features(given.cells, gaps=True) if needs.takes_gaps else needs.check(given.cells)
    if (labels is None or needs.keeps_matrix) and not has_gaps(table):
        return table, None
    return learn_from_numbers(table, replace(given, cells=table, matrix_names=given.names), labels)
