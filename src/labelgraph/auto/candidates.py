"""What a candidate offers, and its two kinds: a method on a graph, and a model of the labels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import softmax

from labelgraph._core.labels import Labels
from labelgraph.auto import supervised
from labelgraph.auto.arena import NARROW, Arena, Site
from labelgraph.auto.blend import Calibration, Scoreboard
from labelgraph.auto.catalog import EXACT_LABELS, Variant, variants
from labelgraph.auto.ensemble import GraphVote, ModelVote
from labelgraph.inference.decision import Decision, Evidence
from labelgraph.inference.gate import THRESHOLD, Gate
from labelgraph.inference.leave_one_out import decided
from labelgraph.inference.method import Method, Task
from labelgraph.inference.method_fit import method_of
from labelgraph.linalg.walk import reached_from
from labelgraph.storage.checkpoint import remember

LABELS_ONLY = Site("labels only", 0)
# A method with no closed form for its folds is refitted this often, not once for each label.
_REFITS = 10


class Key(NamedTuple):
    site: Site
    method: str


class Fitted(NamedTuple):
    """A candidate's part in the blend, and how its solver fared."""

    vote: GraphVote | ModelVote
    n_iter: int = 1
    residual: float = 0.0


class Candidate(Protocol):
    @property
    def key(self) -> Key: ...

    @property
    def cost(self) -> float:
        """The work of `held_out`, in rows × columns of a linear solve, or as much time."""

    def held_out(self) -> np.ndarray:
        """Each label's scores from a fit without it, or without its fold of `Labels.holdout`."""

    def fit(self, factor: float, weight: float) -> Fitted:
        """Fit on all labels, to vote with `weight` × softmax(`factor` × scores)."""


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
            columns = max(columns, len(labels.holdout.for_refits(_REFITS)) * len(labels.classes))
        # On the usual graph, half of a solve's time goes to its edges.
        return len(labels.codes) * columns * (1 + max(1, self.key.site.n_neighbors / NARROW)) / 2

    @property
    def _has_closed_form(self) -> bool:
        return self.method.holds_out_blocks or self.arena.labels.holdout.blocks is None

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
        for fold in labels.holdout.for_refits(_REFITS):
            scores[fold] = self._scores(task.without(fold))[0][labels.indices[fold]]
        return scores

    def _scores(self, task: Task) -> tuple[np.ndarray, int, float]:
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

    def scores(self) -> tuple[np.ndarray, int, float]:
        """The scores of all rows, with the solver's steps and residual."""
        return remember("scores", lambda: self._scores(self.task), self._about)

    def fit(self, factor: float, weight: float) -> Fitted:
        scores, n_iter, residual = self.scores()
        votes = weight * softmax(factor * scores, axis=1)
        # It abstains on the rows that it does not join to a label.
        votes[~scores.any(axis=1)] = 0
        return Fitted(GraphVote(self.arena.placement(self.key.site), votes), n_iter, residual)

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


@dataclass(eq=False)
class ModelCandidate:
    arena: Arena
    key: Key
    recipe: supervised.Recipe

    @property
    def cost(self) -> float:
        return self.recipe.cost(self.arena.labelled_rows, len(self.arena.labels.classes))

    @cached_property
    def _trained(self) -> tuple[supervised.Model, np.ndarray]:
        arena = self.arena
        return remember(
            "model",
            lambda: self.recipe.train(arena.labelled_rows, arena.labels, arena.seed),
            lambda: [self.key.method, arena.labels.codes, arena.labels.groups],
        )

    def held_out(self) -> np.ndarray:
        return self._trained[1]

    def pilot_accuracy(self) -> float:
        """The held-out accuracy of the recipe's quick version."""
        arena, pilot = self.arena, self.recipe.pilot
        assert pilot is not None
        scores = remember(
            "pilot",
            lambda: pilot(arena.labelled_rows, arena.labels, arena.seed)[1],
            lambda: [self.key.method, arena.labels.codes, arena.labels.groups],
        )
        return float(np.mean(scores.argmax(axis=1) == arena.labels.given))

    def fit(self, factor: float, weight: float) -> Fitted:
        return Fitted(ModelVote(self.arena.standardizer, self._trained[0], factor, weight))


def on_labels(arena: Arena) -> dict[str, ModelCandidate]:
    """Every model of the labels alone that applies, by name."""
    return {
        name: ModelCandidate(arena, Key(LABELS_ONLY, name), recipe)
        for name, recipe in sorted(supervised.MODELS.items())
        if recipe.applies(arena.labelled_rows)
    }


def candidate(arena: Arena, key: Key) -> Candidate | None:
    """The candidate of this key, or None if it does not apply to the arena's labels."""
    offered = on_labels(arena) if key.site == LABELS_ONLY else on_graph(arena, key.site)
    return offered.get(key.method)


def within_budget(candidates: Iterable[Candidate], budget: float) -> list[Candidate]:
    """The cheapest candidates whose costs add up to no more than the budget."""
    by_cost = sorted(candidates, key=lambda one: (one.cost, one.key))
    spent = np.cumsum([one.cost for one in by_cost])
    # Equal costs share their work, so they are taken together.
    dearest = max((one.cost for one in by_cost[: int(np.sum(spent <= budget))]), default=-1)
    return [one for one in by_cost if one.cost <= dearest]


@dataclass(eq=False)
class Scored:
    """A candidate, and its held-out scores on the labels whose classes are `given`."""

    candidate: Candidate
    held_out: np.ndarray
    given: np.ndarray

    @classmethod
    def of(cls, candidate: Candidate, labels: Labels) -> "Scored":
        return cls(candidate, candidate.held_out(), labels.given)

    @property
    def site(self) -> Site:
        return self.candidate.key.site

    @property
    def method(self) -> str:
        return self.candidate.key.method

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration.of(self.held_out, self.given)

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.held_out.argmax(axis=1) == self.given))

    def lag_behind(self, other: "Scored") -> float:
        """How much higher its loss is than another's on the same labels, in standard errors."""
        behind = self.calibration.best_losses - other.calibration.best_losses
        return float(behind.mean() / (behind.std() / np.sqrt(len(behind)) + 1e-9))

    def on(self, positions: np.ndarray) -> "Scored":
        """The scores of some of the labels."""
        return replace(self, held_out=self.held_out[positions], given=self.given[positions])


def scoreboard(scored: list[Scored], labels: Labels) -> Scoreboard:
    """The candidates on one kind of features are a family. `labels` are those that were scored."""
    calibrations, families = [one.calibration for one in scored], [one.site.view for one in scored]
    return Scoreboard(calibrations, labels, families)
