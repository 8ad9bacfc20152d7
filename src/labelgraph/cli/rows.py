"""Shows a model's rows to a person: by their numbers, their ids and their values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._estimator import inputs_of, result_of
from labelgraph.cli.folders import FolderRows
from labelgraph.io.datasets import Dataset, Source
from labelgraph.io.held_values import Values, held_values, is_among, readable_columns
from labelgraph.io.results import with_ids
from labelgraph.tables.encoding import Encoding, of_plain_numbers
from labelgraph.tables.inputs import with_fields


@dataclass(eq=False)
class Rows:
    """The methods take positions in the model. Its row i is row `positions[i]` of the `dataset`."""

    model: Any
    source: Source | None
    positions: np.ndarray
    dataset: Dataset | None = None
    # Columns not to show though the model uses them, and columns to show though it does not.
    hidden: Sequence[str] = ()
    extra: Sequence[str] = ()

    @cached_property
    def places(self) -> np.ndarray:
        """Each row's position in the whole table, of which the dataset may be a sample."""
        if isinstance(self.dataset, FolderRows):
            return self.dataset.sample.numbers[self.positions]
        return self.positions

    def ids(self, rows: np.ndarray) -> pd.DataFrame:
        """The table's ids, or else those that the model was saved with."""
        if self.dataset and self.dataset.ids.shape[1]:
            return self.dataset.ids.iloc[self.positions[rows]].reset_index(drop=True)
        if self.source and self.source.rows is not None:
            return self.source.rows.iloc[rows].reset_index(drop=True)
        if (index := result_of(self.model).index) is None:
            return pd.DataFrame(index=range(len(rows)))
        unnamed = ["id"] if index.nlevels == 1 else [f"id {at + 1}" for at in range(index.nlevels)]
        names = [str(own or other) for own, other in zip(index.names, unnamed, strict=True)]
        return index[rows].to_frame(index=False).set_axis(names, axis=1)

    def located(self, table: pd.DataFrame) -> pd.DataFrame:
        """Rows counted from 1, as in the output below its header, beside their ids."""
        rows = table["row"].to_numpy(int)
        numbered = table.reset_index(drop=True).assign(row=self.places[rows] + 1)
        return with_ids(self.ids(rows), numbered)

    def values(self, rows: np.ndarray) -> list[Values]:
        """The rows' own values if the table is at hand, and else what the model holds of them."""
        inputs, fit, dataset = inputs_of(self.model), result_of(self.model), self.dataset
        encoding = inputs.encoding
        columns = self._columns_of_the_fit(encoding)
        obs = [*dataset.cells] if dataset and dataset.adata is not None else []
        shown = [name for name in (*obs, *columns) if not is_among(name, self.hidden)]
        own = self._from_the_table(rows, [*self.extra, *shown])
        if columns or fit.features is None:
            return own
        names = encoding.names if encoding else inputs.names
        held = held_values(fit.features[rows], names, encoding, self.hidden)
        return [[*more, *some] for more, some in zip(held, own, strict=True)]

    @cached_property
    def _by_name(self) -> dict[str, pd.Series]:
        """The table's columns, and the fields of its records, by name and by name in lower case."""
        if self.dataset is None or self.dataset.cells.empty:
            return {}
        frames = with_fields(self.dataset.cells, ()), self.dataset.cells
        found = {str(name): column for frame in frames for name, column in frame.items()}
        return {name.casefold(): column for name, column in found.items()} | found

    def _column(self, name: Any) -> pd.Series | None:
        return self._by_name.get(str(name), self._by_name.get(str(name).casefold()))

    def _columns_of_the_fit(self, encoding: Encoding | None) -> list:
        """Those that the table has. A column that was left out may be private, so is not shown."""
        encoding = encoding or of_plain_numbers(inputs_of(self.model).names or [])
        names = (encoding.names[at] for at in readable_columns(encoding))
        return [name for name in names if self._column(name) is not None]

    def _from_the_table(self, rows: np.ndarray, names: list) -> list[Values]:
        columns: dict[str, Any] = {str(name): self._column(name) for name in names}
        table: Any = self.dataset
        texts = {name: table.shown(one, self.positions[rows]) for name, one in columns.items()}
        return [[(n, one[at]) for n, one in texts.items() if one[at]] for at in range(len(rows))]
