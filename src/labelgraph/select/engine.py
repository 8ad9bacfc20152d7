"""The automatic choice: from views and a problem to scores on all rows. `run` shows each stage."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from labelgraph._core.progress import track
from labelgraph.graph.metric import LearnedMetric
from labelgraph.graph.space import Space
from labelgraph.linalg.walk import reached_from
from labelgraph.select import blend
from labelgraph.select.basis import Basis
from labelgraph.select.blend import Blend
from labelgraph.select.candidates.base import Candidate
from labelgraph.select.catalog import can_learn_a_metric, candidates_on
from labelgraph.select.kinds import LEARNED, PRINCIPAL, Source
from labelgraph.select.learned import on_a_learned_metric
from labelgraph.select.problem import Problem
from labelgraph.select.views import Views
from labelgraph.select.votes import Ensemble, ScoreSum

# Candidates see a sample of at most so many labels, which bounds their time and memory. Only
# `Harmonic` and the mean of the nearby labels take them all.
_MOST_LABELS = 20_000
# The weight of a model that speaks only for the rows that no graph joins to a label. It is not
# tuned: any weight will do that is too small to change the other rows.
_FALLBACK_WEIGHT = 1e-3


@dataclass(eq=False)
class Outcome:
    """`held_out` follows the problem's labels. The positions `validation` vouch for the blend.

    Labels that could not test the vote of the graph are left out of those, so there may be none.
    """

    scores: np.ndarray
    ensemble: Ensemble
    held_out: np.ndarray
    validation: np.ndarray
    # A line for each candidate, with its `loss`, its `accuracy` and its `weight`.
    candidates: pd.DataFrame
    # The best graph whose metric a user can read.
    base: Basis
    learned: LearnedMetric | None


def all_candidates(views: Views, problem: Problem) -> list[Candidate]:
    """Everything that the tables of `catalog` name for this input and these labels."""
    found = candidates_on(views.of_width(problem.width), views.priors, views.kind, problem)
    if LEARNED in views.priors and can_learn_a_metric(problem):
        found += on_a_learned_metric(views, problem, found)
    return found


def run(
    views: Views,
    whole: Problem,
    are_alike: bool = False,
    propose: Callable[[Views, Problem], list[Candidate]] = all_candidates,
) -> Outcome:
    """`are_alike` says that numeric targets are all chances, such as tags.

    Another function to `propose` the candidates shows what some of them are worth.
    """
    # 1. Choose the labels that validate the candidates.
    validation = _in_order_of_content(views, whole)
    problem = whole.take(validation, whole)
    is_cut_off = _cut_off_when_held_out(views.fixed[0].bases[0], whole)[validation]

    # 2. Get every candidate's held-out scores, and keep those that may compete.
    candidates = _admitted(propose(views, problem), views, problem, is_cut_off)

    # 3. Blend them.
    chosen = _blended(candidates, views, problem, are_alike)
    table = _listed(candidates, chosen, problem)
    base = _base(views, table)

    # 4. Allow for what the labels could not show. A graph's vote that most of them could not test
    # either leads, and then they vouch for nothing, or counts only as far as it was tested.
    is_untested = np.array(
        [one.needs_a_path and not one.held_out[is_cut_off].any() for one in candidates]
    )
    can_vouch, weights = np.ones(len(problem), bool), chosen.weights.copy()
    if chosen.shares @ is_untested > 0.5:
        can_vouch = ~is_cut_off
    else:
        weights[is_untested] *= 1 - is_cut_off.mean()
    if not reached_from(base.graph.components, whole.rows).all():
        weights[_fallback_model(candidates, chosen)] = _FALLBACK_WEIGHT

    # 5. Score all rows, in one pass.
    scores, ensemble = _scored(candidates, weights, views, problem)
    held_out = scores[whole.rows].astype(float)
    held_out[validation] = chosen.held_out
    used = [candidates[at] for at in np.flatnonzero(chosen.shares)]
    learned = next((one.learned for one in used if one.learned), None)
    return Outcome(scores, ensemble, held_out, np.sort(validation[can_vouch]), table, base, learned)


def _in_order_of_content(views: Views, whole: Problem) -> np.ndarray:
    """The labels that the candidates see. In this order, no fold depends on that of the rows."""
    seen = whole.sample(_MOST_LABELS)
    if views.table is None:
        return seen
    return seen[np.argsort(Space.of(views.table).subset(whole.rows[seen]).keys(), kind="stable")]


def _cut_off_when_held_out(basis: Basis, problem: Problem) -> np.ndarray:
    """Marks the labels that lose the graph's vote when held out, if most do and most rows have it.

    Otherwise such labels are a fair sample of the rows that no label reaches.
    """
    components = basis.graph.components
    is_alone = problem.alone_in(components)
    is_reached = np.delete(reached_from(components, problem.rows), problem.rows)
    are_unlike_the_rows = is_alone.mean() > 0.5 and 2 * is_reached.sum() > len(is_reached)
    return is_alone & (are_unlike_the_rows and problem.holdout.can_judge)


def _admitted(
    candidates: list[Candidate], views: Views, problem: Problem, is_cut_off: np.ndarray
) -> list[Candidate]:
    if is_cut_off.any() and views.kind.source is Source.EDGES:
        # Such labels would favour any guess over the edges, which are all that the user gave.
        return [one for one in candidates if one.needs_a_path]
    if not views.kind.is_small and any(one.learned for one in candidates):
        # A learned metric needs a second search of a large table. Only the leader is worth that.
        losses = blend.losses_of_classes([one.held_out for one in candidates], problem)
        if not candidates[losses.mean(axis=1).argmin()].learned:
            return [one for one in candidates if not one.learned]
    return candidates


def _blended(candidates: list[Candidate], views: Views, problem: Problem, are_alike: bool) -> Blend:
    held_out = [one.held_out for one in candidates]
    priors = np.array([one.prior for one in candidates])
    priors = priors / priors.sum()
    if not problem.has_classes:
        return blend.of_numbers(held_out, priors, problem, are_alike)
    if not problem.has_lone_labels:
        return blend.of_classes(held_out, priors, problem)

    def scores_of(at: int) -> np.ndarray:
        return _scored([candidates[at]], np.ones((1, 1)), views, problem)[0]

    return blend.by_smoothness(held_out, priors, scores_of, views.fixed[0].bases[0].steps)


def _listed(candidates: list[Candidate], chosen: Blend, problem: Problem) -> pd.DataFrame:
    table = pd.DataFrame([one.name for one in candidates])
    table["loss"], table["weight"] = chosen.losses, chosen.shares
    if problem.has_classes:
        table["accuracy"] = [
            np.mean(one.held_out.argmax(axis=1) == problem.codes) for one in candidates
        ]
    return table


def _base(views: Views, candidates: pd.DataFrame) -> Basis:
    if views.kind.source is not Source.SEARCH:
        return views.fixed[0].bases[0]
    bases = {one.name: one.bases[0] for one in views.fixed if one.bases and one.name != PRINCIPAL}
    losses = candidates[candidates["n_neighbors"] > 0].groupby("features")["loss"].min().fillna(0)
    return bases[min(bases, key=lambda name: round(losses[name], 5))]


def _fallback_model(candidates: list[Candidate], chosen: Blend) -> list[int]:
    """The position of the best candidate that needs no graph, unless the blend has one already."""
    models = [at for at, one in enumerate(candidates) if not one.needs_a_path]
    if not models or chosen.shares[models].any():
        return []
    return [min(models, key=lambda at: chosen.losses[at])]


def _scored(
    candidates: list[Candidate], weights: np.ndarray, views: Views, problem: Problem
) -> tuple[np.ndarray, Ensemble]:
    total = ScoreSum(views.n_rows, problem)
    for at in track(np.flatnonzero(weights.any(axis=1)), "labelling the rows"):
        candidates[at].vote(total, np.broadcast_to(weights[at], problem.width).copy())
    return total.finished()
