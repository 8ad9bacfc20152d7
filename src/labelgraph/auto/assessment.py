"""Blends the finalists, runs the blend on all rows, and says how far to trust it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from labelgraph._core.labels import Labels
from labelgraph._core.progress import track
from labelgraph.auto.arena import Arena
from labelgraph.auto.blend import Blend, sharpened
from labelgraph.auto.blend_fit import BlendFit, Judging, novelty_of
from labelgraph.auto.candidates import Scored, on_labels, scoreboard
from labelgraph.auto.ensemble import Ensemble, GraphVote, ModelVote
from labelgraph.auto.learned import LEARNED
from labelgraph.auto.promotion import Finalists, can_compare, fixed_blend
from labelgraph.graph.metric import LearnedMetric
from labelgraph.inference.gate import Gate
from labelgraph.inference.on_graph import GraphInUse
from labelgraph.learning.learner import feature_importances
from labelgraph.linalg.walk import reached_from
from labelgraph.trust.novelty import closeness

# More labels than this would narrow the interval by less than a point.
_MOST_JUDGES = 5000
# Shares are matched on about so many rows, which gives each to within half a point.
_PRIOR_ROWS, _PRIOR_STEPS = 20_000, 100
# A given share may outweigh the evidence by this factor, but no more.
_MOST_FACTOR = 1e4


@dataclass(eq=False)
class Verdict:
    """The blend, each label's held-out distribution, and the labels that judged it."""

    blend: Blend
    held_out: np.ndarray
    judges: np.ndarray
    candidates: pd.DataFrame


def blended(finalists: Finalists) -> Verdict:
    labels, seed, judges = finalists.arena.labels, finalists.arena.seed, finalists.judges
    scores = [one.held_out for one in finalists.scored]
    if len(judges) > _MOST_JUDGES:
        judges = np.random.default_rng(seed).choice(judges, _MOST_JUDGES, replace=False)
    judged = [one.on(judges) for one in finalists.scored]
    if can_compare(labels):
        board = scoreboard(judged, labels.take(labels.indices[judges]))
        blend, distributions = board.judged_blend(seed)
        held_out = sharpened(blend.mix(scores) + 1e-100, blend.exponent)
        held_out[judges] = distributions
    else:
        blend = fixed_blend(finalists)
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
    return Verdict(blend, held_out, judges, candidates)


def assessed(
    finalists: Finalists, verdict: Verdict, base: GraphInUse, given: Labels, is_random: bool
) -> BlendFit:
    """`given` are the labels with the user's own groups. The arena's may have more."""
    arena, labels = finalists.arena, finalists.arena.labels
    reached = reached_from(base.graph.components, labels.indices)
    ensemble, n_iter, residual = _ensemble(finalists, verdict.blend)
    has_features = base.placement.takes_features
    if has_features and not reached.all() and not ensemble.model_votes:
        ensemble.model_votes.append(_for_unreached_rows(arena))
    scores = ensemble.on_fitted_rows(arena.table)
    if labels.prior is not None:
        ensemble.class_factors = _factors_for(labels.prior, scores, labels)
    scores, held_out = ensemble.with_factors(scores), ensemble.with_factors(verdict.held_out)
    novelty = novelty_of(base.graph, labels, scores)
    judging = Judging(verdict.judges, labels.holdout.units, is_random)
    reliability = judging.reliability(labels, held_out, scores)
    confidence = (scores[labels.unlabeled] if labels.unlabeled.any() else held_out).max(axis=1)
    estimate, interval = float(confidence.mean()), (0.0, 1.0)
    if labels.holdout.can_judge:
        estimate, interval = reliability.estimate(confidence)
    shares = labels.frequencies if labels.prior is None else labels.prior / labels.prior.sum()
    gate, learned = Gate.of(arena.task(finalists.base)), None
    if LEARNED.view in arena.views:
        importances = feature_importances(arena.views[LEARNED.view].space(arena.table))
        learned = LearnedMetric(None, importances, pd.DataFrame(finalists.history))
    fit = BlendFit(
        labels=Labels(labels.classes, labels.codes),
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
        closeness=closeness(novelty.scores),
        fallback=None if has_features else shares,
        groups=given.groups,
        prior=given.prior,
        held_out=held_out,
        estimated_accuracy=estimate,
        accuracy_interval=interval,
        candidates=verdict.candidates,
        learned=learned,
        judging=judging,
        choice=None,
        progress=[(len(labels.indices), estimate, 0.0)] * labels.holdout.can_judge,
    )
    return fit.knowing(novelty=novelty, reliability=reliability)


def _for_unreached_rows(arena: Arena) -> ModelVote:
    """A model with too little weight to matter, except on rows where every graph abstains."""
    models = on_labels(arena)
    model = Scored.of(models.get("kernel ridge, wide", models["logistic regression"]), arena.labels)
    trial = model.calibration
    vote = model.candidate.fit(trial.factors[trial.losses.sum(axis=1).argmin()], 1e-9).vote
    assert isinstance(vote, ModelVote)
    return vote


def _factors_for(prior: np.ndarray, scores: np.ndarray, labels: Labels) -> np.ndarray:
    """What to multiply each class by, so that the unlabelled rows have these shares on average."""
    rows = np.flatnonzero(labels.unlabeled) if labels.unlabeled.any() else labels.indices
    sample, factors = scores[rows[:: 1 + len(rows) // _PRIOR_ROWS]] + 1e-12, np.ones(len(prior))
    for _ in range(_PRIOR_STEPS):
        factors = prior / (1 / (sample @ factors) @ sample)
        factors = np.maximum(factors / factors.max(), 1 / _MOST_FACTOR)
    return factors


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
