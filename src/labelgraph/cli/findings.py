"""A command's findings: those of the fit, and the rows that it asks for next."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from labelgraph.advice.findings import LISTED, FitFindings
from labelgraph.advice.next_labels import suggest_labels
from labelgraph.advice.remedies import ON_THE_COMMAND_LINE
from labelgraph.advice.summary import Summary
from labelgraph.inference.method_fit import MethodFit


@dataclass(eq=False)
class Findings(FitFindings):
    # The positions of the rows that a person was asked for, and left empty.
    skipped: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    asks_at_random: bool = False

    def overview(self, **advice: str) -> str:
        """The fit in a few sentences. `advice` replaces some of the command line's remedies."""
        return str(Summary.of(self, replace(ON_THE_COMMAND_LINE, **advice)))

    def to_label(self, count: int) -> np.ndarray:
        """The rows to ask for next. One that a person has skipped is never asked for again."""
        if self.asks_at_random:
            rng = np.random.default_rng([self.n_rows, len(self.unlabelled)])
            rows = rng.permutation(self.unlabelled.index)
        elif isinstance(self.fit, MethodFit):
            rows = suggest_labels(self.fit, count + len(self.skipped))
        else:
            rows = self.model.suggest_labels(count + len(self.skipped))
        return rows[~np.isin(rows, self.skipped)][:count]

    @cached_property
    def suggestions(self) -> pd.DataFrame:
        rows = self.unlabelled.loc[self.to_label(LISTED)]
        return rows.filter(regex="^(prediction|confidence)").reset_index()
