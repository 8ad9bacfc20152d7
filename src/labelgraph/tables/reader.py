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
from labelgraph._core.frames import as_pandas, column_names, some_of
from labelgraph._core.validation import Table, check_features
from labelgraph.storage.records import stored
from labelgraph.tables import frames
from labelgraph.tables.columns import LeftOut
from labelgraph.tables.encoding import Encoding, NewRows
from labelgraph.tables.leaks import find_new_leaks
from labelgraph.tables.missing import MOST_LOST_SHARE, filled_in, lost_separation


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

    def check_columns(self, X: Any, table: Table, *, reset: bool) -> None:
        named = isinstance(X, pd.DataFrame)
        with checking_input():
            validate_data(self.estimator, X if named else table, reset=reset, skip_check_array=True)


@stored("inputs")
@dataclass(frozen=True, eq=False)
class TableReader:
    """The columns' names, how they became features, and the layer of AnnData that held them."""

    names: list | None = None
    encoding: Encoding | None = None
    layer: str | None = None

    @classmethod
    def fit(cls, X: Any, labels: Any, needs: Needs) -> tuple[Table, "TableReader"]:
        """The checked features of X, and the reader that makes those of new rows alike."""
        X = features_of(X, None) if is_anndata(X) else X
        X, reader = (X.table, X.inputs) if isinstance(X, Prepared) else (X, cls(column_names(X)))
        table, encoding = _features(reader, X, labels, needs)
        if encoding is not None:
            is_named = all(isinstance(name, str) for name in encoding.names)
            X = pd.DataFrame(columns=encoding.names if is_named else range(len(encoding.names)))
        needs.check_columns(X, table, reset=True)
        return table, replace(reader, encoding=encoding)

    def transform(
        self,
        X: Any,
        needs: Needs,
        fitted: Table | None,
        outcomes: Callable[[], np.ndarray | None],
    ) -> NewRows:
        """The features of new rows, made as the fit's were, with columns matched by name.

        Gaps in plain numbers are filled in from the `fitted` rows. So are features that a matrix
        lacks, if they explain little of those rows' `outcomes`.
        """
        X = features_of(X, self.layer) if is_anndata(X) else as_pandas(X)
        is_encoded, as_read = False, None
        if is_prepared := isinstance(X, Prepared):
            # A model of format 1 was given features, and knows nothing of the cells behind them.
            as_read = None if self.encoding is None else X.as_read
            is_encoded = X.inputs.encoding is not None
            X = self.matched(X.table, X.inputs.names, lambda: fitted, outcomes)
        if self.encoding is not None and not is_encoded:
            as_read = frames.apply_to_frame(self.encoding, X)
            return as_read._replace(table=needs.check(as_read.table), names=self.names)
        if (is_named := isinstance(X, pd.DataFrame)) and not is_prepared:
            # Columns that do not match explain a bad value better than the value does.
            needs.check_columns(X := self.in_order(X), X, reset=False)
        is_table = (is_named or is_encoded) and fitted is not None
        takes_gaps = needs.takes_gaps or is_table
        X = frames.as_numbers(X) if is_table else X
        table = check_features(X, gaps=True) if takes_gaps else needs.check(X)
        if not (is_named or is_prepared):
            needs.check_columns(X, table, reset=False)
        if takes_gaps and self.encoding is None:
            table = frames.with_new_gaps(table, fitted)
        if takes_gaps and frames.has_gaps(table):
            as_read = NewRows(table, frames.gaps_of(table))
            table = frames.without_gaps(table, fitted)
        return (as_read or NewRows(table))._replace(table=table, names=self.names)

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

    @property
    def needed(self) -> pd.Index:
        """The names of the columns that new rows must have."""
        return pd.Index(self.names)[self.encoding.needed if self.encoding else slice(None)]

    def in_order(self, X: Any) -> Any:
        """A frame's columns in the fit's order, if it has them all. Anything else is kept."""
        if self.names is None or (own := column_names(X)) is None or own == self.names:
            return X
        if ((found := align(own, self.names).positions) >= 0).all():
            return X.iloc[:, found]
        # scikit-learn compares the names only if they are text.
        if not all(isinstance(name, str) for name in (*own, *self.names)):
            frames.refuse_other_names(own, self.names, np.array(self.names, object)[found < 0])
        return X

    def matched(
        self,
        X: Any,
        names: list | None,
        fitted: Callable[[], Table | None] = lambda: None,
        outcomes: Callable[[], np.ndarray | None] = lambda: None,
    ) -> Any:
        """A matrix whose columns have `names`, such as genes, with the fit's columns instead.

        Those that it lacks are filled in from the `fitted` rows, if little of what explains the
        `outcomes` of these rows is lost with them.
        """
        if self.names is None or names is None or names == self.names:
            return X
        wanted = self.needed
        if (repeated := pd.Index(names).duplicated() & pd.Index(names).isin(wanted)).any():
            raise InputError(
                f"The feature {some_of(pd.Index(names)[repeated])} is named more than once, so it "
                "cannot be matched. Make the names unique, as AnnData's var_names_make_unique() "
                "does."
            )
        found = align(names, wanted.tolist()).positions
        table, missing = check_features(X, gaps=True)[:, np.maximum(found, 0)], found < 0
        if not missing.any():
            return table
        lack = f"The new rows lack {missing.sum():,} of the model's {len(found):,} features"
        if missing.mean() > MOST_LOST_SHARE or (rows := fitted()) is None:
            raise InputError(
                f"{lack}: {some_of(wanted[missing])}. Their own features have names such as "
                f"{names[0]!r}. If they are the same features, name them alike.",
                "If not, fit the model again on the features that both have.",
            )
        if self.encoding is not None:
            rows = rows[:, np.unique(self.encoding.sources, return_index=True)[1]]
        if (lost := lost_separation(rows, outcomes(), missing)).sum() > MOST_LOST_SHARE:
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
        return filled_in(table, rows, missing)


def _features(
    reader: TableReader, X: Any, labels: Any, needs: Needs
) -> tuple[Table, Encoding | None]:
    if reader.encoding is not None:
        return needs.check(X), reader.encoding
    if needs.check is check_features and frames.is_table(X):
        return frames.features_for_fit(X, needs.text_model, labels)
    table = check_features(X, gaps=True) if needs.takes_gaps else needs.check(X)
    if (labels is None or needs.keeps_matrix) and not frames.has_gaps(table):
        return table, None
    return frames.features_of_matrix(table, needs.text_model, labels, reader.names)


class Prepared(NamedTuple):
    """Features that a fit takes in place of X, and what its model should remember of them."""

    table: Any
    inputs: TableReader
    # If they are new rows, what reading their cells found.
    as_read: NewRows | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.table.shape


def is_anndata(X: Any) -> bool:
    return hasattr(X, "obsm") and hasattr(X, "var_names")


def features_of(adata: Any, use: str | None) -> Prepared:
    """The features of an AnnData object that `use` names, with their names if they have any."""
    genes = column_names(pd.DataFrame(columns=adata.var_names))
    if use in (None, "X"):
        if adata.X is None:
            raise InputError(
                "The AnnData object has no X.",
                "Name an entry of its obsm, layers or obsp with annotate's use=.",
                flags="Name an entry of its obsm, layers or obsp with --use.",
            )
        X = adata.X.to_memory() if hasattr(adata.X, "to_memory") else adata.X[:]
        return Prepared(X, TableReader(genes, layer="X"))
    if use in adata.obsm:
        return Prepared(adata.obsm[use], TableReader(column_names(adata.obsm[use]), layer=use))
    if use in adata.layers:
        return Prepared(adata.layers[use], TableReader(genes, layer=use))
    names = ["X", *adata.obsm, *adata.layers, *adata.obsp]
    raise InputError(
        f"The AnnData object has no {use!r}.",
        f"use must be one of {names}.",
        flags=f"--use must be one of {names}.",
    )
