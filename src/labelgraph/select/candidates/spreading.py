"""Candidates that spread the labels over the whole graph, and not over its coarse basis."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelgraph.graph.row_graph import RowGraph
from labelgraph.inference.decision import Decision, Evidence, normalized
from labelgraph.inference.method import Task
from labelgraph.inference.poisson import PoissonMethod
from labelgraph.labels.targets import Targets
from labelgraph.linalg.damped import ClampedSystem
from labelgraph.linalg.system import Solver
from labelgraph.select.basis import Basis
from labelgraph.select.blend import spread_of
from labelgraph.select.candidates.base import Candidate, Name
from labelgraph.select.problem import Problem
from labelgraph.select.view import View
from labelgraph.select.votes import ScoreSum

# Along a path of thousands of rows, the error is far larger than the residual.
_HARMONIC_SOLVER = Solver(tol=1e-6)
# A residual that is far finer than a few labels can tell apart.
_POISSON_SOLVER = Solver(tol=1e-4)
# A row's mean is drawn towards 0 as by a label of this weight. A neighbour's is about 0.04.
_DOUBT = 0.005


def _harmonic_scores(basis: Basis, problem: Problem, kept: np.ndarray) -> np.ndarray:
    """The scores of all rows from the labels at these positions, as `Harmonic` gives them."""
    kept = kept[np.argsort(problem.rows[kept])]
    targets = Targets(basis.graph.n, problem.rows[kept], problem.values[kept])
    system = ClampedSystem(basis.graph.walk, targets.rows, 1.0, _HARMONIC_SOLVER)
    scores = system.absorb(targets.values)
    system.linear.free_workspace()
    if not problem.has_classes:
        return scores
    scores = np.maximum(scores, 0)
    evidence = Evidence(scores, system.reached, targets.unknown @ scores, follows_scores=True)
    factors = Decision("auto").fitted_factors(evidence, Task(basis.graph, targets))
    return normalized(scores * factors, np.zeros(problem.width))


def harmonic(view: View, problem: Problem, prior_if_never_wrong: float = 1) -> Iterator[Candidate]:
    """On a thin shape, a label must reach far along the graph and no farther than the next label.

    The kernels on the basis have fixed reaches, and too few vectors for that.
    """
    basis, whole = view.bases[0], problem.whole or problem
    # Each part of the graph needs its own label, so a sample of the labels would not do.
    every = whole if len(whole) > len(problem) else problem

    def vote(total: ScoreSum, weights: np.ndarray) -> None:
        scores = _harmonic_scores(basis, every, np.arange(len(every)))
        total.add_scores(basis.placement, scores.__getitem__, weights)

    held_out = np.zeros(every.values.shape)
    if problem.holdout.can_judge:
        held_out = every.by_refits(
            lambda kept, fold: _harmonic_scores(basis, every, kept)[every.rows[fold]], map
        )
    held_out = held_out[pd.Index(every.rows).get_indexer(problem.rows)]
    is_wrong = (held_out.argmax(axis=1) != problem.strata) & held_out.any(axis=1)
    prior = prior_if_never_wrong if problem.has_classes and not is_wrong.any() else 1
    name = Name(view.name, basis.n_neighbors, "Harmonic")
    yield Candidate(name, held_out, vote, needs_a_path=True, prior=prior)


def rough_poisson(graph: RowGraph, targets: Targets) -> np.ndarray:
    return PoissonMethod(_POISSON_SOLVER).solve(Task(graph, targets)).scores


def poisson_scores(basis: Basis, problem: Problem) -> np.ndarray:
    """Poisson learning's scores on the whole graph, at a spread of 1."""

    def solve() -> np.ndarray:
        order = np.argsort(problem.rows)
        targets = Targets(basis.graph.n, problem.rows[order], problem.values[order])
        scores = rough_poisson(basis.graph, targets)
        return (scores / spread_of(scores)).astype("f4")

    return problem.once((poisson_scores, basis), solve)


def poisson(view: View, problem: Problem) -> Iterator[Candidate]:
    """It is for labels that cannot be held out, so its held-out scores are 0."""
    basis = view.bases[0]

    def vote(total: ScoreSum, weights: np.ndarray) -> None:
        total.add_scores(basis.placement, poisson_scores(basis, problem).__getitem__, weights)

    name = Name(view.name, basis.n_neighbors, "Poisson")
    yield Candidate(name, np.zeros(problem.values.shape), vote, needs_a_path=True)


def nearby_labels(view: View, problem: Problem) -> Iterator[Candidate]:
    """It weighs label s for row i by (TTᵀ)_is, and takes every label, however many there are."""
    whole = problem.whole or problem
    basis, n_rows = view.bases[0], view.bases[0].graph.n
    steps = basis.step_from(whole.rows).astype("f4")
    # With a column for each pair of a row and a block, only labels of one block meet.
    blocks = np.repeat(whole.block_of, np.diff(steps.indptr)).astype(np.int64)
    pairs = np.unique(blocks * n_rows + steps.indices, return_inverse=True)[1]
    apart = sp.csr_array((steps.data, pairs, steps.indptr))
    values = sp.hstack([whole.sparse_values, np.ones((len(whole), 1))], "csr", "f4")
    unspread = sp.csr_array(steps.T @ values)

    def held_out() -> np.ndarray:
        sums = (steps @ unspread - apart @ (apart.T @ values)).toarray()
        # Only rounding is left of a label that has no other in its component.
        sums[whole.alone_in(basis.graph.components)] = 0
        return sums

    def vote(total: ScoreSum, weights: np.ndarray) -> None:
        sums = basis.smoothed(unspread.toarray(), 1)
        sums[whole.rows] = held_out()
        total.add_scores(basis.placement, lambda part: _means(sums[part]), weights)

    name = Name(view.name, basis.n_neighbors, "nearby labels")
    seen = pd.Index(whole.rows).get_indexer(problem.rows)
    yield Candidate(name, _means(held_out()[seen]), vote, needs_a_path=True)


def _means(sums: np.ndarray) -> np.ndarray:
    """The last column has the sum of the weights."""
    return sums[:, :-1] / (sums[:, -1:] + _DOUBT)
