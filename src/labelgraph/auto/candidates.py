"""Any candidate by its key, the models of the labels, and candidates with their scores."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from labelgraph._core.labels import Labels
from labelgraph.auto import supervised
from labelgraph.auto.arena import LABELS_ONLY, Arena, Site
from labelgraph.auto.blend import Calibration, Scoreboard
from labelgraph.auto.ensemble import ModelVote
from labelgraph.auto.feature_candidates import REFINEMENT_SOLVES, on_network, refined
from labelgraph.auto.graph_candidates import on_graph
from labelgraph.auto.network_views import NETWORK_VIEWS
from labelgraph.auto.protocol import Candidate, Fitted, Key
from labelgraph.auto.standardizer import columns_are_weighed
from labelgraph.storage.checkpoint import remember

# On mixed tables these models are usually among the best, and the labels are noisy. So each is a
# family, and the blend keeps closer to equal families. Tuned on benchmarks/peers/tables.py.
_TABLE_MODELS = ("logistic regression", "sparse logistic regression", "random forest")
_TABLE_CAUTION = 2.0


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
    if key.site == LABELS_ONLY:
        return on_labels(arena).get(key.method)
    if key.method in REFINEMENT_SOLVES:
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
    families = [one.method if one.method in REFINEMENT_SOLVES else one.site.view for one in scored]
    calibrations = [one.calibration for one in scored]
    if not columns_are_weighed():
        return Scoreboard(calibrations, labels, families)
    methods = (one.method for one in scored)
    families = [
        name if name in _TABLE_MODELS else own for name, own in zip(methods, families, strict=True)
    ]
    return Scoreboard(calibrations, labels, families, _TABLE_CAUTION)
