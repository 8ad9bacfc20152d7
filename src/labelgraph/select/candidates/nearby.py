"""The mean of the labels a few steps away. Many labels hold more detail than a basis can show."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from labelgraph.select.candidates.base import Candidate, Name
from labelgraph.select.kernels import MOST_EXACT
from labelgraph.select.problem import Problem
from labelgraph.select.tally import Tally
from labelgraph.select.view import View

# A row's mean is drawn towards 0 as by a label of this weight. A neighbour's is about 0.04.
_DOUBT = 0.005


def nearby_labels(view: View, problem: Problem) -> Iterator[Candidate]:
    """It weighs label s for row i by (TTᵀ)_is, and takes every label, however many there are."""
    whole = problem.whole or problem
    if len(whole) <= MOST_EXACT or not view.bases:
        return
    basis, n_rows = view.bases[0], view.bases[0].graph.n
    steps = basis.stepped(basis.at(whole.rows)).astype("f4")
    # With a column for each pair of a row and a block, only labels of one block meet.
    blocks = np.repeat(whole.block_of, np.diff(steps.indptr)).astype(np.int64)
    pairs = np.unique(blocks * n_rows + steps.indices, return_inverse=True)[1]
    apart = sp.csr_array((steps.data, pairs, steps.indptr))
    values = np.column_stack([whole.values, np.ones(len(whole))]).astype("f4")
    sums = basis.smoothed(steps.T @ values, 1)
    sums[whole.rows] -= apart @ (apart.T @ values)
    # Only rounding is left of a label that has no other in its component.
    sums[whole.rows[whole.alone_in(basis.graph.components)]] = 0
    means = sums[:, :-1] / (sums[:, -1:] + _DOUBT)

    def vote(tally: Tally, weights: np.ndarray) -> None:
        tally.add_scores(basis.placement, means * weights.astype("f4"))

    name = Name(view.name, basis.n_neighbors, "nearby labels")
    yield Candidate(name, view.prior, means[problem.rows], vote, needs_a_path=True)
