"""From a comparison on a sample to the finalists on all rows."""

from dataclasses import dataclass, replace

import numpy as np

from labelgraph._core.labels import Labels
from labelgraph._core.validation import Table
from labelgraph.auto.candidates import (
    GIVEN,
    KERNEL_METHODS,
    LABELS_ONLY,
    LEARNED,
    NARROW,
    Candidate,
    Comparison,
    Effort,
    classic_methods,
)
from labelgraph.auto.spreaders import IMPORTANT, MATERN, POISSON, Spreader
from labelgraph.auto.supervised import Standardizer
from labelgraph.auto.views import plain_views
from labelgraph.graph.knn import KNNGraph
from labelgraph.graph.precomputed import PrecomputedGraph
from labelgraph.graph.space import Space
from labelgraph.learning.learner import sample_rows

_MATERN_LABELS = 1500
# Rows × labels up to which a finalist graph gets every method, and any Matérn kernel at all.
_ALL_METHODS_SCORES = 1e7
_MATERN_SCORES = 3e8
_IMPORTANCE_ROWS = 20_000
_FAINT_WEIGHT = 0.05


@dataclass(eq=False)
class Selection:
    """`finalists` holds candidates on all rows. `judges` are the labels to blend them by."""

    finalists: Comparison
    base: str
    judges: np.ndarray
    history: list[dict]


def can_compare(labels: Labels) -> bool:
    """A class's only label cannot be predicted without it, so it says nothing of a candidate."""
    return 2 * labels.counts[labels.counts > 1].sum() > labels.counts.sum()


def _affordable(methods: list[str], n_rows: int, n_labels: int) -> list[str]:
    if n_labels > _MATERN_LABELS or n_rows * n_labels > _MATERN_SCORES:
        methods = [method for method in methods if method not in MATERN]
        methods += ["Harmonic()", "Spreading()"]
    return [m for m in dict.fromkeys(methods) if m != IMPORTANT or n_rows <= _IMPORTANCE_ROWS]


def on_given_graph(
    graph: PrecomputedGraph | KNNGraph, labels: Labels, effort: Effort, seed: int
) -> Selection:
    finalists = Comparison(graph.weights_, labels, effort, seed)
    finalists.spreaders[GIVEN, 0] = spreader = Spreader(graph, labels)
    methods = [*KERNEL_METHODS, *classic_methods(spreader)] if can_compare(labels) else [POISSON]
    finalists.try_graph(GIVEN, 0, _affordable(methods, len(labels.codes), len(labels.indices)))
    return Selection(finalists, GIVEN, np.arange(len(labels.indices)), [])


def _sample(table: Table, labels: Labels, effort: Effort, seed: int) -> tuple[np.ndarray, Labels]:
    """The rows to compare on, and their labels."""
    n_labels = len(labels.indices)
    if n_labels > effort.n_labels:
        # The other labels have had no say in the choice, and so can judge it.
        parts = max(2, -(-n_labels // max(effort.n_labels, 4 * len(labels.classes))))
        kept = labels.folds(parts, np.random.default_rng(seed))[0]
        labels = labels.without(np.delete(labels.indices, kept))
    rows = sample_rows(labels, effort.n_unlabeled, seed)
    # Ordered by content, so that the folds and the forest do not depend on the order of the rows.
    rows = rows[np.argsort(Space.of(table).subset(rows).keys(), kind="stable")]
    return rows, labels.take(rows)


def _without_comparing(finalists: Comparison) -> Selection:
    """Poisson learning, on standardised features if their spreads differ widely."""
    views = plain_views(finalists.table)
    spreads = np.sqrt(Space.of(finalists.table).variances())
    low, high = np.quantile(spreads[spreads > 0], [0.25, 1]) if spreads.any() else (1, 1)
    view = views[-1] if views[-1].name == "standardized" and high > 10 * low else views[0]
    finalists.add_view(view, [NARROW])
    finalists.try_graph(view.name, NARROW, [POISSON])
    return Selection(finalists, view.name, np.arange(len(finalists.labels.indices)), [])


def on_table(
    table: Table, labels: Labels, standardizer: Standardizer, effort: Effort, seed: int
) -> Selection:
    finalists = Comparison(table, labels, effort, seed)
    if not can_compare(labels):
        return _without_comparing(finalists)
    rows, sample_labels = _sample(table, labels, effort, seed)
    trial = Comparison(table[rows], sample_labels, effort, seed)
    trial.try_everything(standardizer)
    base = trial.base

    chosen = np.searchsorted(labels.indices, rows[sample_labels.indices])
    judges = np.arange(len(labels.indices))
    all_labels = len(chosen) == len(judges)
    if all_labels:
        in_order = np.argsort(chosen)
        known = [replace(one, held_out=one.held_out[in_order]) for one in trial.candidates]
        finalists.models = trial.models
    if all_labels and len(rows) == table.shape[0]:
        finalists.views, finalists.candidates = trial.views, known
        return Selection(finalists, base, chosen, trial.history)

    weights = trial.panel().blend().weights
    ranked = [trial.candidates[at] for at in np.argsort(-weights, kind="stable") if weights[at]]
    graphs = _leading_graphs(trial.candidates, weights, effort.n_views) or [(base, NARROW)]
    for view in dict.fromkeys([base, *(view for view, _ in graphs)]):
        counts = {k for name, k in graphs if name == view} | ({NARROW} if view == base else set())
        finalists.add_view(trial.views[view], counts)
    for view, k in graphs:
        leading = [one.method for one in ranked if (one.view, one.n_neighbors) == (view, k)]
        if view == LEARNED and all_labels:
            # Folds on the final metric would flatter it, so its scores stay those of the sample.
            # Poisson's scores alone change their scale with the graph.
            finalists.candidates += [
                one for one in known if one.view == LEARNED and one.method in MATERN
            ]
        else:
            few = len(labels.codes) * len(labels.indices) > _ALL_METHODS_SCORES
            methods = [POISSON, *leading[:2]] if few else [*KERNEL_METHODS, *leading]
            finalists.try_graph(
                view, k, _affordable(methods, len(labels.codes), len(labels.indices))
            )
    if all_labels:
        finalists.candidates += [one for one in known if one.view == LABELS_ONLY]
        return Selection(finalists, base, chosen, trial.history)
    # Models of the labels alone gain the most from labels that the sample left out.
    models = [one.method for one in ranked if one.view == LABELS_ONLY][:3]
    finalists.try_models(standardizer, dict.fromkeys([*models, "random forest"]))
    return Selection(finalists, base, np.delete(judges, chosen), trial.history)


def _leading_graphs(
    candidates: list[Candidate], weights: np.ndarray, most: int
) -> list[tuple[str, int]]:
    totals: dict[tuple[str, int], float] = {}
    for one, weight in zip(candidates, weights, strict=True):
        if one.view != LABELS_ONLY:
            totals[one.view, one.n_neighbors] = totals.get((one.view, one.n_neighbors), 0) + weight
    ranked = sorted(totals, key=lambda graph: -totals[graph])[:most]
    return [graph for graph in ranked if totals[graph] > _FAINT_WEIGHT]
