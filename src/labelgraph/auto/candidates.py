"""What a candidate offers, and its kinds. All of them are made here, and `candidate` finds any."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import softmax

from labelgraph._core.labels import Labels
from labelgraph.auto import supervised
from labelgraph.auto.arena import EDGES, LABELS_ONLY, NARROW, Arena, Site
from labelgraph.auto.axes import MANY_COLUMNS
from labelgraph.auto.blend import Calibration, Scoreboard
from labelgraph.auto.catalog import EXACT_LABELS, WITHOUT_COMPARING, Variant, variants
from labelgraph.auto.ensemble import GraphVote, ModelVote
from labelgraph.auto.network_views import NETWORK_VIEWS, network_rows
from labelgraph.auto.refinement import class_means, mbo, smoothed_rows
from labelgraph.auto.ridge import Basis, Ridge
from labelgraph.graph.placement import Placement
from labelgraph.inference.decision import Decision, Evidence
from labelgraph.inference.gate import THRESHOLD, Gate
from labelgraph.inference.leave_one_out import decided
from labelgraph.inference.method import Method, Task
from labelgraph.inference.method_fit import method_of
from labelgraph.linalg.walk import reached_from
from labelgraph.storage.checkpoint import remember

USUAL_RIDGE, CLASS_MEANS, MBO = "kernel ridge", "class means", "PoissonMBO"
# A method with no closed form for its folds is refitted this often, not once for each label.
_REFITS = 10
# The noise of each regression on a network. Many labels or clean features favour the light one.
_RIDGES = {"kernel ridge, light": 0.1, USUAL_RIDGE: 1.0}
# The time of each refinement, in solves of a column for each class.
_REFINEMENT_SOLVES = {CLASS_MEANS: 1, MBO: 4}
# The kernel's centres. Scoring a million rows on 500 takes about four seconds.
_CENTERS, _CENTERS_PER_CLASS, _MOST_CENTERS = 500, 10, 2000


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


def _voting(
    placement: Placement, solved: tuple[np.ndarray, int, float], factor: float, weight: float
) -> Fitted:
    scores, n_iter, residual = solved
    votes = weight * softmax(factor * scores, axis=1)
    # A method abstains on the rows that its graph does not join to a label.
    votes[~scores.any(axis=1)] = 0
    return Fitted(GraphVote(placement, votes), n_iter, residual)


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
        for fold in labels.holdout.for_refits(_REFITS):
            scores[fold] = self.scores_without(fold)[labels.indices[fold]]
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

    def scores_without(self, fold: np.ndarray) -> np.ndarray:
        return self._scores(self.task.without(fold))[0]

    def fit(self, factor: float, weight: float) -> Fitted:
        return _voting(self.arena.placement(self.key.site), self.scores(), factor, weight)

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


@dataclass(eq=False)
class RidgeCandidate:
    """Kernel ridge regression on a view of a network."""

    arena: Arena
    key: Key
    noise: float

    @property
    def rows(self) -> np.ndarray:
        return network_rows(self.arena, self.key.site.view)

    @property
    def _n_centers(self) -> int:
        labels = self.arena.labels
        most = max(_CENTERS, _CENTERS_PER_CLASS * len(labels.classes))
        return min(len(labels.indices), most, _MOST_CENTERS)

    @property
    def cost(self) -> float:
        return len(self.arena.labels.indices) * self._n_centers**2 / 1000

    @property
    def refit_cost(self) -> float:
        return len(self.arena.labels.codes) * self._n_centers / 20

    @cached_property
    def _ridge(self) -> Ridge:
        arena, labels = self.arena, self.arena.labels
        basis = arena.shared(
            (Basis, self.key.site), lambda: Basis(self.rows, labels.indices, self._n_centers)
        )
        return Ridge(basis, labels.one_hot, self.noise)

    def held_out(self) -> np.ndarray:
        return self._ridge.held_out(self.arena.labels.holdout.blocks)

    def scores(self) -> tuple[np.ndarray, int, float]:
        return self._ridge.scores(), 1, 0.0

    def scores_without(self, fold: np.ndarray) -> np.ndarray:
        return self._ridge.scores(fold)

    def fit(self, factor: float, weight: float) -> Fitted:
        return _voting(self.arena.placement(EDGES), self.scores(), factor, weight)


def on_network(arena: Arena, view: str) -> dict[str, RidgeCandidate]:
    """The regressions on one view of a network, by name."""
    return {
        name: RidgeCandidate(arena, Key(Site(view, 0), name), noise)
        for name, noise in _RIDGES.items()
    }


@dataclass(eq=False)
class RefinedCandidate:
    """The scores of the candidate `start`, improved by the unlabelled rows."""

    arena: Arena
    key: Key
    start: GraphCandidate | RidgeCandidate

    @property
    def _graph(self) -> Site:
        return self.key.site if isinstance(self.start, GraphCandidate) else EDGES

    @property
    def cost(self) -> float:
        labels = self.arena.labels
        solve = len(labels.codes) * len(labels.classes)
        start = solve if isinstance(self.start, GraphCandidate) else self.start.refit_cost
        own = _REFINEMENT_SOLVES[self.key.method] * solve
        return len(labels.holdout.for_refits(_REFITS)) * (start + own)

    def _refined(self, labels: Labels, start: np.ndarray) -> np.ndarray:
        arena, site, walk = self.arena, self.key.site, self.arena.task(self._graph).walk
        if self.key.method == MBO:
            return mbo(walk, labels, start)
        if isinstance(self.start, RidgeCandidate):
            return class_means(self.start.rows, walk, labels, start)
        space, n_classes = arena.task(site).graph.placement.space, len(labels.classes)
        rows = arena.label_free(site, n_classes, lambda: smoothed_rows(space, walk, n_classes))
        return class_means(rows, walk, labels, start)

    def _about(self) -> list:
        return [list(self.key.site), self.key.method, self.arena.signature(self._graph)]

    def held_out(self) -> np.ndarray:
        if not self.arena.labels.holdout.can_judge:
            # Refits would only show that a class without its one label is never predicted.
            return self.start.held_out()
        return remember("held-out", self._held_out, self._about)

    def _held_out(self) -> np.ndarray:
        labels = self.arena.labels
        scores = np.empty(labels.one_hot.shape)
        for fold in labels.holdout.for_refits(_REFITS):
            rows = labels.indices[fold]
            scores[fold] = self._refined(labels.without(rows), self.start.scores_without(fold))[
                rows
            ]
        return scores

    @cached_property
    def _solved(self) -> tuple[np.ndarray, int, float]:
        start, n_iter, residual = self.start.scores()
        return self._refined(self.arena.labels, start), n_iter, residual

    def scores(self) -> tuple[np.ndarray, int, float]:
        return self._solved

    def fit(self, factor: float, weight: float) -> Fitted:
        return _voting(self.arena.placement(self._graph), self.scores(), factor, weight)


def refined(arena: Arena, site: Site) -> dict[str, RefinedCandidate]:
    """The refinements that apply on a graph, or on a view of a network, by name."""
    names = [] if arena.prior is None else [MBO]
    start: GraphCandidate | RidgeCandidate
    if site.view in NETWORK_VIEWS:
        start, names = on_network(arena, site.view)[USUAL_RIDGE], [CLASS_MEANS]
    else:
        start = on_graph(arena, site)[WITHOUT_COMPARING]
        if site.view in arena.views and arena.table.shape[1] >= MANY_COLUMNS:
            names.append(CLASS_MEANS)
    return {name: RefinedCandidate(arena, Key(site, name), start) for name in names}


def candidate(arena: Arena, key: Key) -> Candidate | None:
    """The candidate of this key, or None if it does not apply to the arena's labels."""
    if key.site == LABELS_ONLY:
        return on_labels(arena).get(key.method)
    if key.method in _REFINEMENT_SOLVES:
        return refined(arena, key.site).get(key.method)
    if key.site.view in NETWORK_VIEWS:
        return on_network(arena, key.site.view).get(key.method)
    return on_graph(arena, key.site).get(key.method)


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
    # A refinement errs in other ways than the methods on its graph, so it is a family of its own.
    families = [one.method if one.method in _REFINEMENT_SOLVES else one.site.view for one in scored]
    return Scoreboard([one.calibration for one in scored], labels, families)
