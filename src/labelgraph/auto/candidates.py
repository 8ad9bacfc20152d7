"""Compares every candidate by its held-out scores, on a table small enough to try them all."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from labelgraph._core.archive import Stored
from labelgraph._core.checkpoint import remember
from labelgraph._core.labels import Labels
from labelgraph._core.progress import track
from labelgraph._core.validation import Table
from labelgraph.auto import supervised
from labelgraph.auto.blend import Panel
from labelgraph.auto.spreaders import CLASSIC, GATE, IMPORTANT, MATERN, POISSON, Spreader
from labelgraph.auto.views import View, plain_views, principal_view
from labelgraph.graph.knn import KNNGraph
from labelgraph.graph.search.auto import find_neighbors
from labelgraph.graph.space import Space
from labelgraph.learning.robust import RobustHL

LABELS_ONLY, GIVEN, LEARNED = "labels only", "given", "learned"
NARROW = 10
KERNEL_METHODS = (POISSON, *MATERN)
# Two labels a class are the least from which a fold can learn a metric.
_LEARNING_LABELS = 20
_LEARNING_FEATURES = 2000


@dataclass(frozen=True)
class Effort:
    n_unlabeled: int  # rows, beside the labels, on which candidates are compared
    n_labels: int
    neighbor_counts: tuple[int, ...]
    learning_folds: int
    learning_rounds: int
    n_views: int  # how many go on to all rows, when that is more than the sample


EFFORTS = {
    "low": Effort(1500, 300, (NARROW,), 0, 0, 1),
    "medium": Effort(2000, 400, (NARROW, 30), 4, 4, 2),
    "high": Effort(8000, 1000, (NARROW, 5, 30), 8, 6, 4),
}


@dataclass(eq=False)
class Candidate(Stored):
    view: str
    n_neighbors: int
    method: str
    held_out: np.ndarray


def graphs_of(space: Space, counts: Iterable[int], seed: int) -> dict[int, KNNGraph]:
    """A graph for each count of neighbours, from one search."""
    counts = list(counts)
    neighbors = find_neighbors(space, min(max(counts), space.n - 1), "auto", seed)
    return {k: KNNGraph._from_neighbors(space, neighbors, k, seed) for k in counts}


def classic_methods(spreader: Spreader) -> list[str]:
    gate_is_open = spreader.gate.nonsmoothness > GATE
    return [method for method in CLASSIC if method != IMPORTANT or gate_is_open]


class Comparison:
    """The candidates of one table, with the views, graphs and models that they rest on."""

    def __init__(self, table: Table, labels: Labels, effort: Effort, seed: int) -> None:
        self.table, self.labels, self.effort, self.seed = table, labels, effort, seed
        self.views: dict[str, View] = {}
        self.spreaders: dict[tuple[str, int], Spreader] = {}
        self.models: dict[str, supervised.Model] = {}
        self.candidates: list[Candidate] = []
        self.history: list[dict] = []
        self.base = ""

    def add_view(self, view: View, counts: Iterable[int]) -> None:
        self.views[view.name] = view
        for k, graph in graphs_of(view.space(self.table), counts, self.seed).items():
            self.spreaders[view.name, k] = Spreader(graph, self.labels)

    def spreader(self, view: str, k: int) -> Spreader:
        if (view, k) not in self.spreaders:
            self.add_view(self.views[view], [k])
        return self.spreaders[view, k]

    def try_graph(self, view: str, k: int, methods: Iterable[str]) -> None:
        for method in track(list(methods), f"candidates on {view} features"):
            held_out = remember("candidate", partial(self.spreader(view, k).held_out, method))
            self.candidates.append(Candidate(view, k, method, held_out))

    def try_models(self, standardizer: supervised.Standardizer, methods: Iterable[str]) -> None:
        rows = standardizer.rows(self.table, self.labels.indices)
        for method in methods:
            if supervised.applies(method, rows):
                fit = partial(supervised.MODELS[method], rows, self.labels, self.seed)
                self.models[method], held_out = remember("candidate", fit)
                self.candidates.append(Candidate(LABELS_ONLY, 0, method, held_out))

    def panel(self, judges: np.ndarray | slice = slice(None)) -> Panel:
        """The candidates' scores on some of the labels, given by position."""
        scores = np.array([one.held_out[judges] for one in self.candidates])
        labels = self.labels.take(self.labels.indices[judges])
        return Panel(scores, labels, [one.view for one in self.candidates])

    def best(self, views: Collection[str]) -> Candidate:
        losses = self.panel().lowest_losses().round(9)
        allowed = [one.view in views for one in self.candidates]
        return self.candidates[int(np.argmin(np.where(allowed, losses, np.inf)))]

    def try_everything(self, standardizer: supervised.Standardizer) -> None:
        counts = [
            k for k in self.effort.neighbor_counts if k == NARROW or 4 * k < len(self.labels.codes)
        ]

        def try_view(view: View | None) -> None:
            if view is not None:
                self.add_view(view, counts)
                for k in counts:
                    self.try_graph(view.name, k, KERNEL_METHODS)

        for view in plain_views(self.table):
            try_view(view)
        self.base = self.best(self.views).view
        base = self.views[self.base]
        try_view(principal_view(self.table, base))
        best = self.best(self.views)
        self.try_graph(best.view, NARROW, classic_methods(self.spreaders[best.view, NARROW]))
        self._try_learning(self.views.get("standardized", base))
        self.try_models(standardizer, supervised.MODELS)

    def _learn(self, start: View, labels: Labels) -> tuple[np.ndarray, list[dict]]:
        learner = RobustHL(n_rounds=self.effort.learning_rounds)
        problem = learner._problem(start.space(self.table), labels, self.seed)
        point = problem.minimize(learner.n_rounds, learner.max_iter)
        return problem.metric(point)[0], problem.history

    def _try_learning(self, start: View) -> None:
        """A label's held-out score comes from a metric that was learned without it."""
        labels, n_features = self.labels, self.table.shape[1]
        enough = labels.counts[labels.counts > 1].sum() >= _LEARNING_LABELS
        if not (self.effort.learning_folds and enough and 1 < n_features <= _LEARNING_FEATURES):
            return
        held_out = {method: np.empty(labels.one_hot.shape) for method in KERNEL_METHODS}

        def learn_without(fold: np.ndarray) -> tuple:
            scale, history = self._learn(start, labels.without(labels.indices[fold]))
            space = View(LEARNED, start.metric, scale).space(self.table)
            spreader = Spreader(graphs_of(space, [NARROW], self.seed)[NARROW], labels)
            return scale, history, [spreader.held_out(method)[fold] for method in held_out]

        scales = []
        folds = labels.folds(self.effort.learning_folds, np.random.default_rng(self.seed))
        for number, fold in enumerate(track(folds, "learning the metric"), 1):
            scale, history, scores = remember("fold", partial(learn_without, fold))
            scales.append(scale)
            self.history += [{"fold": number} | row for row in history]
            for method, rows in zip(held_out, scores, strict=True):
                held_out[method][fold] = rows
        self.add_view(View(LEARNED, start.metric, np.exp(np.log(scales).mean(axis=0))), [NARROW])
        self.candidates += [Candidate(LEARNED, NARROW, *item) for item in held_out.items()]
