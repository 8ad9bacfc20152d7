"""The harmonic solution, for thin shapes and for graphs of very many parts.

There a label must reach far along the graph and no farther than the next label. The kernels on the
basis have fixed reaches and too few vectors for that, so this candidate solves on the whole graph.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from labelgraph._core.targets import Targets
from labelgraph.inference.decision import Decision, Evidence, normalized
from labelgraph.inference.method import Task
from labelgraph.linalg.damped import ClampedSystem
from labelgraph.linalg.system import Solver
from labelgraph.select.basis import Basis
from labelgraph.select.candidates.base import Candidate, Name
from labelgraph.select.problem import Problem
from labelgraph.select.tally import Tally
from labelgraph.select.view import View

# Along a path of thousands of rows, the error is far larger than the residual.
_SOLVER = Solver(tol=1e-6)
# It copies the noise of the labels, so its prior is ordinary. Tuned on noisy lines and spirals.
_PRIOR = 3
# While no held-out label contradicts it, it outweighs all the other candidates together, some of
# which fit a handful of labels by chance. Tuned on spirals and rings, with 2 to 30 labels.
_UNCONTRADICTED_PRIOR = 300


def _solved(basis: Basis, problem: Problem, kept: np.ndarray) -> np.ndarray:
    """The scores of all rows from the labels at these positions, as `Harmonic` gives them."""
    kept = kept[np.argsort(problem.rows[kept])]
    targets = Targets(basis.graph.n, problem.rows[kept], problem.values[kept])
    system = ClampedSystem(basis.graph.walk, targets.rows, 1.0, _SOLVER)
    scores = system.absorb(targets.values)
    system.linear.free_workspace()
    if not problem.has_classes:
        return scores
    scores = np.maximum(scores, 0)
    evidence = Evidence(scores, system.reached, targets.unknown @ scores, follows_scores=True)
    factors = Decision("auto").fitted_factors(evidence, Task(basis.graph, targets))
    return normalized(scores * factors, np.zeros(problem.width))


def harmonic(view: View, problem: Problem) -> Iterator[Candidate]:
    if not view.bases or not view.bases[0].spectrum.is_thin:
        return
    basis, whole = view.bases[0], problem.whole or problem
    # Each part of the graph needs its own label, so a sample of the labels would not do.
    every = whole if len(whole) > len(problem) else problem

    def vote(tally: Tally, weights: np.ndarray) -> None:
        scores = _solved(basis, every, np.arange(len(every)))
        tally.add_scores(basis.placement, (scores * weights).astype("f4"))

    held_out = np.zeros(every.values.shape)
    if problem.holdout.can_judge:
        held_out = every.by_refits(lambda kept, fold: _solved(basis, every, kept)[every.rows[fold]])
    held_out = held_out[pd.Index(every.rows).get_indexer(problem.rows)]
    is_wrong = (held_out.argmax(axis=1) != problem.strata) & held_out.any(axis=1)
    prior = _UNCONTRADICTED_PRIOR if problem.has_classes and not is_wrong.any() else _PRIOR
    name = Name(view.name, basis.n_neighbors, "Harmonic")
    yield Candidate(name, prior * view.prior, held_out, vote, needs_a_path=True)
