"""What the command line remembers from one round of labelling to the next, beside the model."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from labelgraph.guarantee.campaign import Campaign
from labelgraph.tables.cell_values import as_text


@dataclass(eq=False)
class Rounds:
    """The rows are counted in the model's order."""

    # The rows that a person was asked for, and left empty.
    skipped: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    # The values of --unlabeled.
    markers: list[str] | None = None
    # Each column of labels in the table as it was last read: its distinct texts, and their codes.
    columns: dict[str, tuple[list[str], np.ndarray]] = field(default_factory=dict)
    # The way to the targets of --guarantee and --recall, if any were set.
    campaign: Campaign | None = None

    def edits(self, name: str, cells: pd.Series, order: np.ndarray) -> np.ndarray | None:
        """Remember a column, and mark the cells that have changed, if it was read before.

        Only those count, so that an old cell never undoes a correction that came from a sheet.
        Row i of the table is the model's `order[i]`.
        """
        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        texts, before = as_text(distinct), self.columns.get(name)
        self.columns[name] = texts.tolist(), codes[np.argsort(order)].astype(np.int32)
        if before is None:
            return None
        # A row that has been added since had an empty cell.
        earlier = np.pad(before[1], (0, len(order) - len(before[1])), constant_values=-1)
        return np.array([*before[0], ""], object)[earlier[order]] != texts[codes]
