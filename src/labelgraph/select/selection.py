"""What the engine leaves behind, for classes and numbers alike."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core.validation import Table
from labelgraph.graph.metric import LearnedMetric
from labelgraph.graph.placement import ByFeatures, Placed, Placement
from labelgraph.labels.classes import Labels
from labelgraph.select.views import Views
from labelgraph.select.votes import Ensemble
from labelgraph.storage.records import stored
from labelgraph.trust import sampling
from labelgraph.trust.sampling import Sampling


@stored("selection")
@dataclass(eq=False)
class Selection:
    views: Views
    ensemble: Ensemble
    candidates: pd.DataFrame
    learned: LearnedMetric | None
    # The rows that have been added since the blend was chosen.
    n_added: int = 0

    def on_new_rows(
        self, table: Table, base: Placement, own: np.ndarray | None = None
    ) -> tuple[np.ndarray, Placed]:
        """The blend's scores, and the rows' places by `base`. Each graph is searched once.

        Fitted rows, at the positions `own`, are scored as if they were new.
        """
        placements: set[Any] = {base, *(vote.placement for vote in self.ensemble.graph_votes)}
        placed = {
            one: one.place(table) if own is None else one.place(table, own) for one in placements
        }
        return self.ensemble.on_new_rows(table, placed), placed[base]


def with_pseudo_labels(views: Views, labels: Labels) -> Labels:
    """What the candidates learn from: the labels, and any rows that descriptions pick."""
    return labels if views.guesses is None else views.guesses.beside(labels)


def as_sampled(views: Views, labels: Labels) -> Sampling:
    """The labels, with copies and runs joined into groups that are held out together."""
    if len(labels.indices) < 2:
        return Sampling(labels)
    if views.given is not None and not isinstance(views.placement, ByFeatures):
        return sampling.by_edges(labels, views.given.walk)
    return sampling.by_features(labels, views.plain_space, views.seed)
