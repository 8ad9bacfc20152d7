"""From views and a problem to scores on all rows: candidates, their blend, and one pass."""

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
from labelgraph.select.candidates import ON_EACH_VIEW, ON_THE_INPUT
from labelgraph.select.candidates.base import Candidate
from labelgraph.select.candidates.learned import learn
from labelgraph.select.problem import Problem
from labelgraph.select.tally import Tally
from labelgraph.select.views import PRINCIPAL, Views
from labelgraph.select.votes import Ensemble

# Candidates see a sample of at most so many labels, which bounds their time and memory. Only the
# mean of the nearby labels takes them all.
_MOST_LABELS = 20_000
# Where nothing can be held out, the candidates with this share of the largest prior are blended.
_DEFAULT_SHARE = 0.3
# Their cuts are measured on about so many rows, which cannot show less than the least.
_CUT_ROWS, _LEAST_CUT = 50_000, 1e-3
# The weight of a model that speaks only for the rows that no graph joins to a label.
_WHISPER = 1e-3


@dataclass(eq=False)
class Outcome:
    """`held_out` follows the problem's labels, of which the `judges` took part in the choice.

    Those that could not test the vote of the graph are no judges, so there may be none.
    """

    scores: np.ndarray
    ensemble: Ensemble
    held_out: np.ndarray
    judges: np.ndarray
    # A line for each candidate, with its `loss`, its `accuracy` and its `weight`.
    candidates: pd.DataFrame
    # The best graph whose metric a user can read.
    base: Basis
    learned: LearnedMetric | None


def run(views: Views, whole: Problem, are_alike: bool = False) -> Outcome:
    """`are_alike` says that numeric targets are all chances, such as tags."""
    judges = _in_order_of_content(views, whole)
    problem = whole.take(judges, whole)
    candidates = [
        one
        for view in track(views.of_width(problem.width), "trying the candidates")
        for kind in ON_EACH_VIEW
        for one in kind(view, problem)
    ]
    candidates += [one for kind in ON_THE_INPUT for one in kind(views, problem)]
    is_blind = _cannot_test_the_graph(views.fixed[0].bases[0], whole)[judges]
    if is_blind.any() and views.table is None:
        # They would favour any guess over the edges, which are all that the user gave.
        candidates = [one for one in candidates if one.needs_a_path]
    learning = learn(views, problem)
    chosen = _blended(
        candidates + (learning.candidates if learning else []), views, problem, are_alike
    )
    if learning and not views.is_thorough and chosen.losses.argmin() < len(candidates):
        # A second search of a large table is only worth it for the leader.
        learning, chosen = None, _blended(candidates, views, problem, are_alike)
    candidates += learning.candidates if learning else []

    table = pd.DataFrame([one.name for one in candidates]).assign(
        loss=chosen.losses, weight=chosen.shares
    )
    if problem.has_classes:
        table["accuracy"] = [
            np.mean(one.held_out.argmax(axis=1) == problem.codes) for one in candidates
        ]
    base = _base(views, table)
    # A vote that most labels could not test either leads, and then those labels vouch for nothing,
    # or counts only as far as it was tested.
    is_mute = np.array(
        [one.needs_a_path and not one.held_out[is_blind].any() for one in candidates]
    )
    if not (graph_leads := chosen.shares @ is_mute > 0.5):
        chosen.weights[is_mute] *= 1 - is_blind.mean()
    if not reached_from(base.graph.components, whole.rows).all():
        _give_unreached_rows_a_model(candidates, chosen)
    scores, ensemble = _pass(candidates, chosen.weights, views, problem)
    held_out = scores[whole.rows].astype(float)
    held_out[judges] = chosen.held_out
    judges = judges[~is_blind] if graph_leads else judges
    is_used = learning and chosen.shares[-len(learning.candidates) :].any()
    learned = learning.shown if learning and is_used else None
    return Outcome(scores, ensemble, held_out, np.sort(judges), table, base, learned)


def _in_order_of_content(views: Views, whole: Problem) -> np.ndarray:
    """The labels that the candidates see. In this order, no fold depends on that of the rows."""
    seen = whole.sample(_MOST_LABELS)
    if views.table is None:
        return seen
    return seen[np.argsort(Space.of(views.table).subset(whole.rows[seen]).keys(), kind="stable")]


def _cannot_test_the_graph(basis: Basis, problem: Problem) -> np.ndarray:
    """Marks the labels that lose the graph's vote when held out, if most do and most rows have it.

    Otherwise such labels are a fair sample of the rows that no label reaches.
    """
    components = basis.graph.components
    is_alone = problem.alone_in(components)
    is_reached = np.delete(reached_from(components, problem.rows), problem.rows)
    are_unlike_the_rows = is_alone.mean() > 0.5 and 2 * is_reached.sum() > len(is_reached)
    return is_alone & (are_unlike_the_rows and problem.holdout.can_judge)


def _blended(candidates: list[Candidate], views: Views, problem: Problem, are_alike: bool) -> Blend:
    scores, priors = (
        [one.held_out for one in candidates],
        np.array([one.prior for one in candidates]),
    )
    priors = priors / priors.sum()
    if not problem.has_classes:
        return blend.of_numbers(scores, priors, problem, are_alike)
    if problem.holdout.can_judge:
        return blend.of_classes(scores, priors, problem)
    # A class's only label cannot be predicted without it. So the likeliest candidates are blended,
    # and judged only by how seldom they part neighbours.
    shares, units = np.zeros((2, len(priors)))
    for at in np.flatnonzero(priors >= _DEFAULT_SHARE * priors.max()):
        own = _pass([candidates[at]], np.ones((1, 1)), views, problem)[0]
        shares[at] = priors[at] / _cut(views.fixed[0].bases[0], own.argmax(axis=1))
        units[at] = 1 / blend.spread_of(own)
    shares /= shares.sum()
    weights = (shares * units)[:, None]
    held_out = np.tensordot(weights[:, 0], scores, 1)
    return Blend(weights, shares, held_out, np.full(len(shares), np.nan))


def _cut(basis: Basis, classes: np.ndarray) -> float:
    """The chance that a step changes the class, over what it would be between random rows."""
    rows = np.arange(0, len(classes), 1 + len(classes) // _CUT_ROWS)
    steps = basis.steps[rows].tocoo()
    changes = steps.data @ (classes[rows[steps.row]] != classes[steps.col]) / len(rows)
    by_chance = 1 - np.sum((np.bincount(classes) / len(classes)) ** 2)
    return float((changes + _LEAST_CUT) / (by_chance + _LEAST_CUT))


def _pass(
    candidates: list[Candidate], weights: np.ndarray, views: Views, problem: Problem
) -> tuple[np.ndarray, Ensemble]:
    tally = Tally(views.n_rows, problem.width, (problem.whole or problem).rows)
    for at in track(np.flatnonzero(weights.any(axis=1)), "labelling the rows"):
        candidates[at].vote(tally, np.broadcast_to(weights[at], problem.width).copy())
    return tally.finished()


def _base(views: Views, candidates: pd.DataFrame) -> Basis:
    bases = {one.name: one.bases[0] for one in views.fixed if one.bases and one.name != PRINCIPAL}
    if views.given is not None:
        return views.fixed[0].bases[0]
    losses = candidates.query("n_neighbors > 0").groupby("features")["loss"].min().fillna(0)
    return bases[min(bases, key=lambda name: round(losses[name], 5))]


def _give_unreached_rows_a_model(candidates: list[Candidate], chosen: Blend) -> None:
    models = [at for at, one in enumerate(candidates) if not one.needs_a_path]
    if models and not chosen.shares[models].any():
        chosen.weights[min(models, key=chosen.losses.__getitem__)] = _WHISPER
