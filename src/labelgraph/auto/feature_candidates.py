"""The candidates that use the features and a graph together: regressions, and refinements."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from labelgraph._core.labels import Labels
from labelgraph.auto.arena import EDGES, Arena, Site
from labelgraph.auto.axes import MANY_COLUMNS
from labelgraph.auto.blend import unit_of
from labelgraph.auto.catalog import WITHOUT_COMPARING
from labelgraph.auto.graph_candidates import GraphCandidate, on_graph
from labelgraph.auto.network_views import NETWORK_VIEWS, network_rows
from labelgraph.auto.protocol import REFITS, Fitted, Key, Solved, voting
from labelgraph.auto.refinement import UNJUDGED, USUAL, class_means, mbo, smoothed_rows
from labelgraph.auto.ridge import Basis, Ridge, count_centers
from labelgraph.linalg.krylov import PANEL_WIDTH
from labelgraph.storage.checkpoint import remember

USUAL_RIDGE, CLASS_MEANS, MBO = "kernel ridge", "class means", "PoissonMBO"
# The noise of each regression on a network. Many labels or clean features favour the light one.
_RIDGES = {"kernel ridge, light": 0.1, USUAL_RIDGE: 1.0}
# The time of each refinement, in solves of a column for each class.
REFINEMENT_SOLVES = {CLASS_MEANS: 0.4, MBO: 4}
# Tuned on sentence embeddings at 5 labels a class. With more classes than this, Poisson's solves
# were most of the time of class means, and gained nothing.
_SMOOTHED_NOISE, _POISSON_CLASSES = 0.3, 32


def _graph_of(site: Site) -> Site:
    return EDGES if site.view in NETWORK_VIEWS else site


def _rows_of(arena: Arena, site: Site) -> np.ndarray:
    """A view of a network, or a view's rows smoothed over their own graph."""
    if site.view in NETWORK_VIEWS:
        return network_rows(arena, site.view)
    graph, n_classes = arena.task(site).graph, len(arena.labels.classes)
    make = partial(smoothed_rows, graph.placement.space, graph.walk, n_classes)
    return arena.label_free(site, n_classes, make)


@dataclass(eq=False)
class RidgeCandidate:
    """Kernel ridge regression on features that have been mixed with the neighbours'."""

    arena: Arena
    key: Key
    noise: float

    @property
    def n_centers(self) -> int:
        return count_centers(*self.arena.labels.one_hot.shape)

    @property
    def cost(self) -> float:
        return len(self.arena.labels.indices) * self.n_centers**2 / 1000

    @cached_property
    def _ridge(self) -> Ridge:
        arena, site, labels = self.arena, self.key.site, self.arena.labels
        make = partial(Basis, _rows_of(arena, site), labels.indices, self.n_centers)
        basis = arena.shared((Basis, site), make)
        return Ridge(basis, labels.one_hot, self.noise)

    def held_out(self) -> np.ndarray:
        return self._ridge.held_out(self.arena.labels.holdout.blocks)

    def scores(self) -> Solved:
        return self._ridge.scores(), 1, 0.0

    def scores_without(self, fold: np.ndarray) -> np.ndarray:
        return self._ridge.scores(fold)

    def fit(self, factor: float, weight: float) -> Fitted:
        return voting(self.arena.placement(_graph_of(self.key.site)), self.scores(), factor, weight)


def on_network(arena: Arena, view: str) -> dict[str, RidgeCandidate]:
    """The regressions on one view of a network, by name."""
    return {
        name: RidgeCandidate(arena, Key(Site(view, 0), name), noise)
        for name, noise in _RIDGES.items()
    }


@dataclass(eq=False)
class RefinedCandidate:
    """The summed scores of some other candidates, improved by the unlabelled rows."""

    arena: Arena
    key: Key
    starts: list[GraphCandidate | RidgeCandidate]

    @property
    def cost(self) -> float:
        labels = self.arena.labels
        # Fewer columns than a panel of the solver take as long as a whole one.
        solve = max(len(labels.classes), PANEL_WIDTH)
        columns = REFINEMENT_SOLVES[self.key.method] * solve
        for one in self.starts:
            columns += one.n_centers / 50 if isinstance(one, RidgeCandidate) else solve
        return len(labels.holdout.for_refits(REFITS)) * len(labels.codes) * columns

    def _refined(self, labels: Labels, starts: list[np.ndarray]) -> np.ndarray:
        start, site = starts[0], self.key.site
        for other in starts[1:]:
            start = start / unit_of(start) + other / unit_of(other)
        walk = self.arena.task(_graph_of(site)).walk
        if self.key.method == MBO:
            return mbo(walk, labels, start)
        schedule = USUAL if self.arena.labels.holdout.can_judge else UNJUDGED
        return class_means(_rows_of(self.arena, site), walk, labels, start, schedule)

    def _about(self) -> list:
        return [
            list(self.key.site),
            self.key.method,
            self.arena.signature(_graph_of(self.key.site)),
        ]

    def held_out(self) -> np.ndarray:
        if not self.arena.labels.holdout.can_judge:
            # Refits would only show that a class without its one label is never predicted.
            return self.starts[0].held_out()
        return remember("held-out", self._held_out, self._about)

    def _held_out(self) -> np.ndarray:
        labels = self.arena.labels
        scores = np.empty(labels.one_hot.shape)
        for fold in labels.holdout.for_refits(REFITS):
            rows, starts = labels.indices[fold], [one.scores_without(fold) for one in self.starts]
            scores[fold] = self._refined(labels.without(rows), starts)[rows]
        return scores

    @cached_property
    def _solved(self) -> Solved:
        starts = [one.scores() for one in self.starts]
        return self._refined(self.arena.labels, [one[0] for one in starts]), *starts[0][1:]

    def scores(self) -> Solved:
        return self._solved

    def fit(self, factor: float, weight: float) -> Fitted:
        return voting(self.arena.placement(_graph_of(self.key.site)), self.scores(), factor, weight)


def refined(arena: Arena, site: Site) -> dict[str, RefinedCandidate]:
    """The refinements that apply on a graph, or on a view of a network, by name."""
    starts: dict[str, list[GraphCandidate | RidgeCandidate]] = {}
    if site.view in NETWORK_VIEWS:
        starts[CLASS_MEANS] = [on_network(arena, site.view)[USUAL_RIDGE]]
    else:
        poisson, labels = on_graph(arena, site)[WITHOUT_COMPARING], arena.labels
        if arena.prior is not None:
            starts[MBO] = [poisson]
        if site.view in arena.views and arena.table.shape[1] >= MANY_COLUMNS:
            ridge = RidgeCandidate(arena, Key(site, USUAL_RIDGE), _SMOOTHED_NOISE)
            if not labels.holdout.can_judge:
                starts[CLASS_MEANS] = [poisson]
            elif len(labels.classes) <= _POISSON_CLASSES:
                starts[CLASS_MEANS] = [poisson, ridge]
            else:
                starts[CLASS_MEANS] = [ridge]
    return {name: RefinedCandidate(arena, Key(site, name), one) for name, one in starts.items()}
