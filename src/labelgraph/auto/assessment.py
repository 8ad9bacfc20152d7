"""Blends the finalists, runs the blend on all rows, and says how far to trust it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import beta

from labelgraph._core.progress import track
from labelgraph.auto.advice import closeness
from labelgraph.auto.blend import Blend, sharpened, unit_of
from labelgraph.auto.candidates import GraphCandidate, scoreboard
from labelgraph.auto.ensemble import BlendFit, Ensemble, GraphVote, tempered
from labelgraph.auto.learned import LEARNED
from labelgraph.auto.promotion import Finalists, can_compare
from labelgraph.graph.metric import LearnedMetric
from labelgraph.inference.classifier import GraphInUse
from labelgraph.inference.gate import Gate
from labelgraph.learning.learner import feature_importances
from labelgraph.linalg.walk import reached_from

# More labels than this would narrow the interval by less than a point.
_MOST_JUDGES = 5000
# Beyond this many labels, counting the right ones is more exact than any calibration.
_FEW_JUDGES = 300


@dataclass(eq=False)
class Verdict:
    """The blend, and how it did. `accuracy` is None if no label could be held out."""

    blend: Blend
    held_out: np.ndarray
    accuracy: float | None
    n_judges: int
    candidates: pd.DataFrame


def blended(finalists: Finalists) -> Verdict:
    labels, seed, judges = finalists.arena.labels, finalists.arena.seed, finalists.judges
    scores, accuracy = [one.held_out for one in finalists.scored], None
    if len(judges) > _MOST_JUDGES:
        judges = np.random.default_rng(seed).choice(judges, _MOST_JUDGES, replace=False)
    judged = [one.on(judges) for one in finalists.scored]
    if can_compare(labels):
        board = scoreboard(judged, labels.take(labels.indices[judges]))
        blend, distributions = board.judged_blend(seed)
        held_out = sharpened(blend.mix(scores) + 1e-100, blend.exponent)
        held_out[judges] = distributions
        accuracy = float(np.mean(distributions.argmax(axis=1) == labels.given[judges]))
    else:
        only = finalists.scored[0].candidate
        assert isinstance(only, GraphCandidate)
        blend = Blend(np.array([1 / unit_of(only.scores()[0])]), np.ones(1))
        held_out = blend.mix(scores)
    table = {
        "features": [one.site.view for one in judged],
        "n_neighbors": [one.site.n_neighbors for one in judged],
        "method": [one.method for one in judged],
        "accuracy": [one.accuracy for one in judged],
        "brier": [one.calibration.loss for one in judged],
        "weight": blend.weights,
    }
    order = {"by": ["weight", "brier"], "ascending": [False, True], "ignore_index": True}
    candidates = pd.DataFrame(table).sort_values(**order)
    return Verdict(blend, held_out, accuracy, len(finalists.judges), candidates)


def assessed(finalists: Finalists, verdict: Verdict, base: GraphInUse) -> BlendFit:
    arena, labels = finalists.arena, finalists.arena.labels
    ensemble, n_iter, residual = _ensemble(finalists, verdict.blend)
    scores, walk = ensemble.on_fitted_rows(arena.table), base.graph.walk
    near, reached = closeness(walk, labels), reached_from(walk.components, labels.indices)
    distributions = tempered(scores, near, reached, labels.frequencies)
    estimate, interval = _estimate(verdict, distributions.max(axis=1)[labels.unlabeled])
    gate, learned = Gate.of(arena.task(finalists.base)), None
    if LEARNED.view in arena.views:
        importances = feature_importances(arena.views[LEARNED.view].space(arena.table))
        learned = LearnedMetric(None, importances, pd.DataFrame(finalists.history))
    return BlendFit(
        labels=labels,
        public_graph=base.public,
        graph=base.graph,
        placement=base.placement,
        scores=scores,
        reached=reached,
        n_iter=n_iter,
        residual=residual,
        nonsmoothness=gate.nonsmoothness,
        nonsmoothness_edges=gate.n_edges,
        ensemble=ensemble,
        closeness=near,
        held_out=verdict.held_out,
        estimated_accuracy=estimate,
        accuracy_interval=interval,
        candidates=verdict.candidates,
        learned=learned,
    )


def _ensemble(finalists: Finalists, blend: Blend) -> tuple[Ensemble, int, float]:
    """The candidates that have weight, fitted, with the most steps and the worst residual."""
    graph_votes: dict[int, GraphVote] = {}
    model_votes, n_iter, residual = [], 1, 0.0
    for at in track(np.flatnonzero(blend.weights), "spreading the labels"):
        vote, steps, left = finalists.scored[at].candidate.fit(blend.factors[at], blend.weights[at])
        n_iter, residual = max(n_iter, steps), max(residual, left)
        if not isinstance(vote, GraphVote):
            model_votes.append(vote)
        elif graph_votes.setdefault(id(vote.placement), vote) is not vote:
            graph_votes[id(vote.placement)].votes += vote.votes
    return Ensemble(list(graph_votes.values()), model_votes, blend.exponent), n_iter, residual


def _estimate(verdict: Verdict, confidences: np.ndarray) -> tuple[float, tuple[float, float]]:
    """The accuracy to expect on rows with these confidences, and Jeffreys' 95% interval for it."""
    accuracy, n_judges = verdict.accuracy, verdict.n_judges
    confidence = float(confidences.mean()) if len(confidences) else accuracy or 0.5
    if accuracy is None:
        return confidence, (0.0, 1.0)
    # Calibrated confidence on the other rows is a second reading, with less noise. Its weight
    # falls as the count of right labels becomes exact.
    share = 0.5 * min(1, _FEW_JUDGES / n_judges, len(confidences) / n_judges)
    estimate = (1 - share) * accuracy + share * confidence
    right = estimate * n_judges
    low, high = beta.ppf([0.025, 0.975], right + 0.5, n_judges - right + 0.5)
    return estimate, (float(min(low, estimate)), float(max(high, estimate)))
