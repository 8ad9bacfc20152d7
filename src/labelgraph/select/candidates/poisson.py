"""Poisson learning: the kernel of the longest reach, times the labels less their mean."""

from collections.abc import Iterator

import numpy as np

from labelgraph._core.targets import Targets
from labelgraph.inference.method import Task
from labelgraph.inference.poisson import PoissonMethod
from labelgraph.linalg.system import Solver
from labelgraph.select.basis import Basis
from labelgraph.select.blend import spread_of
from labelgraph.select.candidates.base import Candidate, Name
from labelgraph.select.problem import Problem
from labelgraph.select.tally import Tally
from labelgraph.select.view import View

# A residual that is far finer than a few labels can tell apart.
_SOLVER = Solver(tol=1e-4)
POISSON_PRIOR = 3


def solved(basis: Basis, problem: Problem) -> np.ndarray:
    """The scores on the whole graph, at a spread of 1."""

    def solve() -> np.ndarray:
        order = np.argsort(problem.rows)
        targets = Targets(basis.graph.n, problem.rows[order], problem.values[order])
        scores = PoissonMethod(_SOLVER).solve(Task(basis.graph, targets)).scores
        return (scores / spread_of(scores)).astype("f4")

    if basis not in problem.shared:
        problem.shared[basis] = solve()
    return problem.shared[basis]


def on_the_whole_graph(view: View, problem: Problem) -> Iterator[Candidate]:
    """With no folds to pay for, one solve is cheap. It shows detail that many classes need."""
    if not problem.has_classes or problem.holdout.can_judge:
        return
    for basis in view.bases[:1]:

        def vote(tally: Tally, weights: np.ndarray, basis: Basis = basis) -> None:
            tally.add_scores(basis.placement, solved(basis, problem) * weights.astype("f4"))

        name, held_out = (
            Name(view.name, basis.n_neighbors, "Poisson"),
            np.zeros(problem.values.shape),
        )
        yield Candidate(name, POISSON_PRIOR * view.prior, held_out, vote, needs_a_path=True)
