"""GraphClassifier: chooses the graph and the method, and says how far to trust the result."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from labelgraph._core.labels import Labels
from labelgraph._core.parameters import check_choice, check_count
from labelgraph._core.validation import Table
from labelgraph.auto import advice, selection
from labelgraph.auto.blend import Blend, sharpened, unit_of
from labelgraph.auto.candidates import EFFORTS, GIVEN, LEARNED, NARROW, Comparison
from labelgraph.auto.ensemble import Ensemble, GraphVote
from labelgraph.auto.supervised import Standardizer
from labelgraph.graph.knn import KNNGraph
from labelgraph.graph.precomputed import PRECOMPUTED, PrecomputedGraph
from labelgraph.inference.classifier import Classifier
from labelgraph.inference.results import LeaveOneOut, stability
from labelgraph.learning.learner import feature_importances
from labelgraph.linalg.walk import reached_from

_MOST_JUDGES = 5000
# The share of its confidence that the farthest row keeps; never 0, so its prediction stays.
_LEAST_TRUST = 0.25


class GraphClassifier(Classifier):
    """Blends graphs, methods and models of the labels alone by their held-out scores.

    Parameters
    ----------
    graph : None, KNNGraph, "precomputed" or "precomputed_distances"
        None chooses among graphs of the features. Otherwise only methods on that graph compete.
    effort : {"low", "medium", "high"}, default="medium"
        Trades time for thoroughness. "low" learns no metric.
    unlabeled, n_jobs, random_state, verbose
        As for every estimator; see docs/api.md.

    Attributes
    ----------
    classes_, transduction_, reached_, n_iter_, residual_, nonsmoothness_
        As for every method. `scores_` is the blend itself, and `importance_` is all ones.
    label_distributions_ : ndarray of shape (n_rows, n_classes)
        Calibrated on the held-out labels.
    estimated_accuracy_ : float
        The accuracy to expect on the unlabelled rows, if the labelled ones are a random sample.
        Each label is judged by a metric and a blend that were chosen without it.
    accuracy_interval_ : (float, float)
        A 95% interval for it. With one label a class nothing can be held out, and it is (0, 1).
    far_from_labels_ : ndarray of bool of shape (n_rows,)
        Rows that few walks join to a label, as in a class that has none. They get less confidence.
    candidates_ : DataFrame
        Each candidate's `features`, `n_neighbors`, `method`, held-out `accuracy` and `brier` loss,
        and its `weight` in the blend.
    graph_ : KNNGraph
        The best graph on the plain or standardised features.
    feature_importances_, history_
        Those of the learned metric, or None if none was learned.
    """

    def __init__(
        self,
        graph: Any = None,
        *,
        effort: str = "medium",
        unlabeled: Any = -1,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int | None = None,
    ) -> None:
        self.graph = graph
        self.effort = effort
        self.unlabeled = unlabeled
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_parameters(self) -> None:
        if isinstance(self.graph, KNNGraph):
            self.graph._check_parameters()
        elif self.graph is not None and not self._precomputed:
            raise ValueError(
                f"graph must be None, a KNNGraph or one of {PRECOMPUTED}; got {self.graph!r}. With "
                "None it learns a metric itself, in a way that keeps its estimate honest."
            )
        check_choice("effort", self.effort, EFFORTS)

    def _check_size(self, n_rows: int) -> None:
        if isinstance(self.graph, KNNGraph):
            self.graph._check_size(n_rows)

    def _fit(self, table: Table, labels: Labels, seed: int) -> None:
        effort, standardizer = EFFORTS[self.effort], None
        if self._precomputed:
            graph = PrecomputedGraph.of(table, self._precomputed)
            chosen = selection.on_given_graph(graph, labels, effort, seed)
        elif self.graph is not None:
            built = self._fit_part(self.graph, table, labels, seed)
            chosen = selection.on_given_graph(built, labels, effort, seed)
        else:
            standardizer = Standardizer.of(table)
            chosen = selection.on_table(table, labels, standardizer, effort, seed)
        finalists = chosen.finalists
        blend, accuracy = self._blend(finalists, chosen.judges, seed)
        self._ensemble = Ensemble.of(finalists, blend, standardizer)

        base = finalists.spreader(chosen.base, 0 if chosen.base == GIVEN else NARROW)
        self.graph_, self._base_view = base.graph, finalists.views.get(chosen.base)
        self._labels, self._closeness = labels, advice.closeness(base.walk, labels)
        reached = reached_from(base.walk.components, labels.indices)
        self.far_from_labels_ = self._closeness < 1
        gate = base.gate
        self.nonsmoothness_, self.nonsmoothness_edges_ = gate.nonsmoothness, gate.n_edges
        self.n_iter_, self.residual_ = self._ensemble.n_iter, self._ensemble.residual
        self.importance_ = np.ones(len(reached))
        self.scores_ = self._ensemble.distributions(table, fitted=True)
        distributions = self._tempered(self.scores_, self._closeness, reached)
        distributions[labels.indices] = labels.one_hot
        self._estimate(accuracy, len(chosen.judges), distributions[labels.unlabeled])

        learned = finalists.views.get(LEARNED)
        self.feature_importances_ = feature_importances(learned.space(table)) if learned else None
        self.history_ = pd.DataFrame(chosen.history) if learned else None
        self._publish(table, labels, distributions, reached)

    def _blend(self, finalists: Comparison, judges: np.ndarray, seed: int) -> tuple[Blend, Any]:
        """The blend and its held-out accuracy, or None for that if no label can be held out."""
        labels, candidates = finalists.labels, finalists.candidates
        scores = np.array([one.held_out for one in candidates])
        if len(judges) > _MOST_JUDGES:
            judges = np.random.default_rng(seed).choice(judges, _MOST_JUDGES, replace=False)
        panel, accuracy = finalists.panel(judges), None
        if selection.can_compare(labels):
            blend, judged = panel.judged_blend(seed)
            self._held_out_scores = sharpened(blend.mix(scores), blend.exponent)
            self._held_out_scores[judges] = judged
            accuracy = float(np.mean(judged.argmax(axis=1) == labels.given[judges]))
        else:
            first = candidates[0]
            spread = unit_of(
                finalists.spreader(first.view, first.n_neighbors).solve(first.method)[0]
            )
            blend = Blend(np.full(len(candidates), 1 / spread), np.eye(len(candidates))[0])
            self._held_out_scores = blend.mix(scores)
        table = {
            "features": [one.view for one in candidates],
            "n_neighbors": [one.n_neighbors for one in candidates],
            "method": [one.method for one in candidates],
            "accuracy": (panel.scores.argmax(axis=2) == labels.given[judges]).mean(axis=1),
            "brier": panel.lowest_losses(),
            "weight": blend.weights,
        }
        order = {"by": ["weight", "brier"], "ascending": [False, True], "ignore_index": True}
        self.candidates_ = pd.DataFrame(table).sort_values(**order)
        return blend, accuracy

    def _estimate(self, accuracy: float | None, n_judges: int, unlabeled: np.ndarray) -> None:
        confidence = float(unlabeled.max(axis=1).mean()) if len(unlabeled) else accuracy or 0.5
        if accuracy is None:
            self.estimated_accuracy_, self.accuracy_interval_ = confidence, (0.0, 1.0)
            return
        # Calibrated confidence on the other rows is a second reading, with less noise. Its weight
        # falls as the count of right labels becomes exact.
        share = 0.5 * min(1, 300 / n_judges, len(unlabeled) / n_judges)
        self.estimated_accuracy_ = (1 - share) * accuracy + share * confidence
        self.accuracy_interval_ = advice.accuracy_interval(self.estimated_accuracy_, n_judges)

    def _tempered(
        self, blended: np.ndarray, closeness: np.ndarray, reached: np.ndarray
    ) -> np.ndarray:
        trust = (_LEAST_TRUST + (1 - _LEAST_TRUST) * closeness)[:, None]
        tempered = trust * blended + (1 - trust) / blended.shape[1]
        tempered[~reached] = self._labels.frequencies
        return tempered

    @property
    def _held_out(self) -> np.ndarray:
        return self._held_out_scores

    def _estimated_accuracy(self) -> float:
        return self.estimated_accuracy_

    def _extend(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        known = np.column_stack([self.reached_, self._closeness, self.label_distributions_])
        near, is_copy = GraphVote(self._base_view, self.graph_, known).average(table, known)
        reached = near[:, 0] > 0
        blended = self._ensemble.distributions(table, fitted=False)
        distributions = self._tempered(blended, near[:, 1], reached)
        distributions[is_copy] = near[is_copy, 2:]
        return distributions, reached

    def leave_one_out(self) -> LeaveOneOut:
        """The held-out results that the fit rests on. Some folds are larger, so not `exact`."""
        check_is_fitted(self)
        labels = self._labels
        steadiness = stability(self.label_distributions_[labels.unlabeled])
        scores = self._held_out.copy()
        return LeaveOneOut.of(labels, scores, scores.argmax(axis=1), steadiness, exact=False)

    def suspect_labels(self) -> pd.DataFrame:
        """Every given label, the likeliest to be wrong first.

        The columns are its `row`, the `label`, the `held_out_prediction`, and `suspicion`, which is
        above 0.5 where another class is likelier than the given one.
        """
        check_is_fitted(self)
        return advice.suspect_labels(self)

    def suggest_labels(self, n: int = 10) -> np.ndarray:
        """The unlabelled rows to label next, best first: uncertain, typical, and apart."""
        check_is_fitted(self)
        check_count("n", n, 0)
        with self._running():
            return advice.suggest_labels(self, n)

    def summary(self) -> str:
        """A few lines on what was chosen, and how far to trust it."""
        check_is_fitted(self)
        labels, (low, high) = self._labels, self.accuracy_interval_
        trust = "The accuracy cannot be estimated: most classes have only one label."
        if selection.can_compare(labels):
            doubted = np.count_nonzero(self.suspect_labels()["suspicion"] > 0.9)
            trust = (
                f"Estimated accuracy {self.estimated_accuracy_:.1%} (95% interval {low:.0%} to "
                f"{high:.0%}). Labels that look wrong: {doubted}."
            )
        lines = [
            f"{len(labels.codes):,} rows, {len(labels.indices):,} labels, "
            f"{len(self.classes_)} classes.",
            trust,
            f"Rows far from every label: {self.far_from_labels_.sum():,}; "
            f"reached by none: {np.count_nonzero(~self.reached_):,}.",
            f"The heaviest of {len(self.candidates_)} candidates:",
        ]
        for one in self.candidates_.query("weight > 0").head(4).itertuples():
            where = (
                f"{one.features}, {one.n_neighbors} neighbours" if one.n_neighbors else one.features
            )
            lines.append(f"  {one.weight:4.0%}  {one.method} ({where})")
        return "\n".join(lines)
