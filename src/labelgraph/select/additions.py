"""A blend's result on more rows. Its graphs grow, and the new rows take their neighbours' votes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from labelgraph.graph.placement import ByFeatures, Placed
from labelgraph.graph.row_graph import NeighborGraph
from labelgraph.inference.added_rows import Addition, neighbors_asked
from labelgraph.labels.classes import Labels
from labelgraph.linalg.walk import reached_from
from labelgraph.select.classes import ClassFit
from labelgraph.select.kinds import NARROW
from labelgraph.select.numbers import ValueFit
from labelgraph.select.selection import GroupBlend, Scored, Selection, with_pseudo_labels
from labelgraph.select.votes import GraphVote
from labelgraph.tables.encoding import NewRows
from labelgraph.trust.new_rows import Batch
from labelgraph.trust.novelty import closeness

# Once this share of the rows has come since the blend was chosen, it is chosen again. Until then,
# a new choice gained under half a point on the tuning sets.
_MOST_ADDED = 0.25


def _grown(
    blend: GroupBlend, base: dict[Any, Any], addition: Addition, builder: Any
) -> tuple[GroupBlend, Scored, dict[Any, NeighborGraph], dict[Any, ByFeatures]]:
    """One group on all rows, its new rows, and the graph and placement that each old one becomes.

    `base` maps the fit's own placement to its graph, if that is of this group.
    """
    views, ensemble = blend.views, blend.ensemble
    graph_of: dict[Any, Any] = {one.placement: one for own in views.graphs.values() for one in own}
    graph_of |= {one.placement: one for one in base.values() if one is not None}
    wanted: set[Any] = {*base, *graph_of, *(vote.placement for vote in ensemble.graph_votes)}
    growths: dict[Any, Any] = {}
    placed: dict[Any, Placed] = {}
    grown: dict[Any, NeighborGraph] = {}
    placements: dict[Any, ByFeatures] = {}
    # The graphs of one metric share a search, for the largest of their counts of neighbours.
    for one in sorted(wanted, key=lambda one: -one.n_neighbors):
        growth = growths.setdefault(one.metric, addition.growth(one))
        placed[one] = growth.placed(one)
        if graph := graph_of.get(one):
            count = neighbors_asked(builder, graph)
            if builder is None and count == graph.n - 1:
                # There were too few rows for the usual count.
                count = max(graph.n - 1, NARROW)
            grown[one] = growth.graph(graph, count)
        placements[one] = grown[one].placement if graph else growth.placement(one)
    votes = [
        GraphVote(
            placements[one.placement],
            np.vstack([one.votes, placed[one.placement].shares @ one.votes]),
        )
        for one in ensemble.graph_votes
    ]
    graphs = {name: [grown[one.placement] for one in own] for name, own in views.graphs.items()}
    views = replace(views, table=addition.table, graphs=graphs)
    scored = Scored(addition.new, ensemble.on_new_rows(addition.new.table, placed), placed)
    blend = replace(blend, views=views, ensemble=replace(ensemble, graph_votes=votes))
    return blend, scored, grown, placements


@dataclass(eq=False)
class Grown:
    """The selection, graph and placement on all rows, and the blend's `scores` of the new ones."""

    selection: Selection
    graph: Any
    placement: ByFeatures
    scores: np.ndarray
    batch: Batch

    @classmethod
    def of(cls, old: ClassFit | ValueFit, addition: Addition, builder: Any) -> "Grown":
        """`builder` is the estimator's parameter `graph`."""
        selection, each = old.selection, []
        parts = selection.split(addition.new), selection.split(NewRows(addition.table))
        for at, (blend, new, every) in enumerate(zip(selection.blends, *parts, strict=True)):
            base = {old.placement: old.graph} if at == selection.lead else {}
            each.append(_grown(blend, base, replace(addition, new=new, table=every.table), builder))
        blends, scored, graphs, placements = zip(*each, strict=True)
        scores, batch = selection.checked(list(scored), old.fitted_rows)
        graph = graphs[selection.lead].get(old.placement)
        placement, added = placements[selection.lead][old.placement], batch.unlikeness()
        for views in (one.views for one in blends):
            views.added = added if views.added is None else views.added.followed_by(added)
            views.given, views.placement = views.given and graph, views.placement and placement
        grown = replace(selection, blends=list(blends), n_added=selection.n_added + addition.n_new)
        return cls(grown, graph, placement, scores, batch)

    @property
    def is_stale(self) -> bool:
        """Whether the blend should be chosen again."""
        is_outgrown = self.selection.n_added > _MOST_ADDED * self.selection.views.n_rows
        return is_outgrown or self.graph is None

    def classes(self, old: ClassFit, addition: Addition) -> ClassFit:
        """With the labels and the blend of the old fit."""
        codes = np.pad(old.labels.codes, (0, len(self.scores)), constant_values=-1)
        labels = Labels(old.labels.classes, codes)
        taught = with_pseudo_labels(self.selection.groups, labels)
        fit = replace(
            old,
            labels=labels,
            public_graph=addition.as_public(old.public_graph, self.graph),
            graph=self.graph,
            placement=self.placement,
            scores=np.vstack([old.scores, old.blended(self.scores, self.batch)]),
            reached=reached_from(self.graph.components, taught.indices),
            row_names=addition.row_names,
            selection=self.selection,
            groups=addition.groups,
            arrivals=old.known_arrivals.with_rows_from(len(old.scores)),
        )
        fit.closeness = closeness(fit.novelty.scores)
        return fit.estimated_again()

    def numbers(self, old: ValueFit, addition: Addition) -> ValueFit:
        """With the known values and the blend of the old fit."""
        values = replace(old.values, n_rows=addition.table.shape[0], groups=addition.groups)
        predictions = old.in_units(self.scores, self.batch)
        reached = [
            reached_from(self.graph.components, values.rows[one.rows])
            for one in (values.patterns if self.graph else ())
        ]
        return replace(
            old,
            values=values,
            selection=self.selection,
            graph=self.graph,
            placement=self.placement,
            predictions=np.vstack([old.predictions, predictions]),
            reached=np.all(reached, axis=0),
            groups=addition.groups,
            row_names=addition.row_names,
        )
