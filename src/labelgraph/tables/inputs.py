"""What a model remembers of its fit's columns, so that new rows are read alike."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import column_names, find_names, some_of
from labelgraph._core.validation import Table, check_features
from labelgraph.storage.records import stored
from labelgraph.tables.encoding import Encoding, NewRows
from labelgraph.tables.missing import MOST_LOST_SHARE, filled_in, lost_separation


@stored("inputs")
@dataclass(frozen=True, eq=False)
class Inputs:
    """The columns' names, how they became features, and the layer of AnnData that held them."""

    names: list | None = None
    encoding: Encoding | None = None
    layer: str | None = None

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
        if ((found := find_names(own, self.names)) >= 0).all():
            return X.iloc[:, found]
        # scikit-learn compares the names only if they are text.
        if not all(isinstance(name, str) for name in (*own, *self.names)):
            refuse_other_names(own, self.names, np.array(self.names, object)[found < 0])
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
        found = find_names(names, wanted.tolist())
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
        warnings.warn(
            f"{lack}, which are filled in from the fitted rows: {some_of(wanted[missing])}. To "
            "avoid that, fit the model again on the features that both have.",
            stacklevel=4,
        )
        return filled_in(table, rows, missing)


def refuse_other_names(own: list, fitted: list, missing: Any) -> None:
    """Columns go by position only if those of one table are merely counted."""
    is_text = all(isinstance(name, str) for name in own)
    if not (own == [*range(len(own))] or (is_text and fitted == [*range(len(fitted))])):
        raise InputError(
            "",
            f"X has no column {some_of(missing)}, which the fit used. Add or rename it.",
            flags=f"The table has no column {some_of(missing)}, which the fit used. Add or rename "
            "it.",
        )


class Prepared(NamedTuple):
    """Features that a fit takes in place of X, and what its model should remember of them."""

    table: Any
    inputs: Inputs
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
        return Prepared(X, Inputs(genes, layer="X"))
    if use in adata.obsm:
        return Prepared(adata.obsm[use], Inputs(column_names(adata.obsm[use]), layer=use))
    if use in adata.layers:
        return Prepared(adata.layers[use], Inputs(genes, layer=use))
    names = ["X", *adata.obsm, *adata.layers, *adata.obsp]
    raise InputError(
        f"The AnnData object has no {use!r}.",
        f"use must be one of {names}.",
        flags=f"--use must be one of {names}.",
    )
