"""The candidates that are a method on a graph."""

from dataclasses import dataclass

import numpy as np

from labelgraph.auto.arena import NARROW, Arena, Site
from labelgraph.auto.catalog import EXACT_LABELS, Variant, variants
from labelgraph.auto.protocol import REFITS, Fitted, Key, Solved, voting
from labelgraph.inference.decision import Decision, Evidence
from labelgraph.inference.gate import THRESHOLD, Gate
from labelgraph.inference.leave_one_out import decided
from labelgraph.inference.method import Method, Task
from labelgraph.inference.method_fit import method_of
from labelgraph.linalg.walk import reached_from
from labelgraph.storage.checkpoint import remember


@dataclass(eq=False)
class GraphCandidate:
    arena: Arena
    key: Key
    variant: Variant
    method: Method
    decision: Decision

    @property
    def task(self) -> Task:
        return self.arena.task(self.key.site)

    @property
    def cost(self) -> float:
        labels = self.arena.labels
        columns = self.variant.columns(len(labels.indices), len(labels.classes))
        if not self._has_closed_form:
            columns = max(columns, len(labels.holdout.for_refits(REFITS)) * len(labels.classes))
        # On the usual graph, half of a solve's time goes to its edges.
        return len(labels.codes) * columns * (1 + max(1, self.key.site.n_neighbors / NARROW)) / 2

    @property
    def _has_closed_form(self) -> bool:
        holdout = self.arena.labels.holdout
        # Where each fold's classes get equal masses, one label fewer is no handicap.
        singly = holdout.blocks is None or (self.decision.uses_masses and not holdout.has_groups)
        return singly or self.method.holds_out_blocks

    def _about(self) -> list:
        return [list(self.key.site), self.key.method, self.arena.signature(self.key.site)]

    def held_out(self) -> np.ndarray:
        return remember("held-out", self._held_out, self._about)

    def _held_out(self) -> np.ndarray:
        method, task, labels = self.method, self.task, self.arena.labels
        exact, with_masses = len(labels.indices) <= EXACT_LABELS, self.decision.uses_masses
        if self._has_closed_form and (folds := method.folds(task, exact, with_masses)):
            if method.signed:
                return folds.scores
            return decided(task, self.decision, method.nonnegative(folds.scores), folds.masses)
        scores = np.empty(task.targets.values.shape)
        for fold in labels.holdout.for_refits(REFITS):
            scores[fold] = self.scores_without(fold)[labels.indices[fold]]
        return scores

    def _scores(self, task: Task) -> Solved:
        """Signed scores as they are, and others as distributions, like those of `held_out`."""
        solution = task.solution(self.method)
        if self.method.signed:
            scores = solution.scores.copy()
        else:
            evidence = Evidence.of(self.method, task, solution)
            scores = self.decision.distributions(evidence, task.targets.totals)
        # A graph has no opinion on rows that it does not join to a label.
        scores[~reached_from(task.graph.components, task.targets.rows)] = 0
        task.forget(self.method)
        return scores, solution.n_iter, solution.residual

    def scores(self) -> Solved:
        return remember("scores", lambda: self._scores(self.task), self._about)

    def scores_without(self, fold: np.ndarray) -> np.ndarray:
        return self._scores(self.task.without(fold))[0]

    def fit(self, factor: float, weight: float) -> Fitted:
        return voting(self.arena.placement(self.key.site), self.scores(), factor, weight)

    def applies(self) -> bool:
        labels = self.arena.labels
        if not self.variant.allows(len(labels.codes), len(labels.indices)):
            return False
        return not self.variant.needs_rough_graph or Gate.of(self.task).nonsmoothness > THRESHOLD


def on_graph(arena: Arena, site: Site) -> dict[str, GraphCandidate]:
    """Every variant that applies on one graph, by name. All candidates on graphs come from here."""
    listed = [
        GraphCandidate(arena, Key(site, name), variant, method_of(one), Decision(one.decision))
        for name, variant, one in variants()
    ]
    return {one.key.method: one for one in listed if one.applies()}
