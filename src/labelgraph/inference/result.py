"""What every fit of rows holds, whether it predicts classes or numbers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from labelgraph._core import row_index
from labelgraph._core.exceptions import InputError
from labelgraph._core.lazy import Lazy
from labelgraph._core.validation import Table
from labelgraph.graph.placement import ByFeatures, Placement


@dataclass(eq=False, kw_only=True)
class Result(Lazy):
    # The graph or the anchors that the labels were spread over.
    graph: Any
    placement: Placement
    reached: np.ndarray
    # The rows' names, as `row_index.as_arrays` gives them, if they have any.
    row_names: dict[str, Any] | None = None
    # The rows' groups, as the user gave them. A single method takes none.
    groups: np.ndarray | None = None

    @property
    def n_rows(self) -> int:
        return len(self.reached)

    @property
    def known_rows(self) -> np.ndarray:
        """The positions of the rows that have a label or a value."""
        raise NotImplementedError

    def finished(self) -> Self:
        """Do what work is left, and warn of rows that nothing reaches."""
        raise NotImplementedError

    @cached_property
    def index(self) -> pd.Index | None:
        return None if self.row_names is None else row_index.from_arrays(**self.row_names)

    @property
    def features(self) -> Table | None:
        """The rows' features, if they have any."""
        return self.placement.table if isinstance(self.placement, ByFeatures) else None

    @cached_property
    def table(self) -> Table:
        """The X of the fit, for a refit. A file holds it only where new rows are placed by it."""
        if (table := self.features) is None:
            raise InputError(
                "This needs the rows of the fit, which the saved model does not hold. Fit it again."
            )
        return table

    def check_width(self, table: Table) -> None:
        width = self.placement.n_columns if self.features is None else self.features.shape[1]
        if table.shape[1] != width:
            raise InputError(
                f"X has {table.shape[1]} features, but the model is expecting "
                f"{width} features as input. Give the columns of the fit."
            )

    def of_the_rows_of(self, earlier: "Result") -> Self:
        """Take over what an earlier fit of the same rows knew of them."""
        self.row_names = earlier.row_names
        known = vars(earlier)
        return self.knowing(**{name: known[name] for name in ("table", "index") if name in known})
