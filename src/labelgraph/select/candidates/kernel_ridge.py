"""Kernel ridge regression, on a view's graphs and on its points."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from labelgraph.select.basis import Basis
from labelgraph.select.candidates.base import LABELS_ONLY, Candidate, Name
from labelgraph.select.candidates.poisson import POISSON_PRIOR
from labelgraph.select.kernels import (
    MOST_EXACT,
    GaussianKernel,
    GraphKernel,
    Kernel,
    LinearKernel,
    Reach,
)
from labelgraph.select.problem import Problem
from labelgraph.select.ridge import ridges
from labelgraph.select.tally import Tally
from labelgraph.select.view import View
from labelgraph.select.views import Views

# The Matérn kernels, as (p, τ): one that reaches along a whole graph, as Poisson learning does, one
# for clean clusters, and a smooth one for noisy rows.
POISSON, LONG, SMOOTH = (1, 1e-5), (2, 0.01), (8, 0.3)
# Each kernel's noises ν, with their priors. Numbers also get those of `_FOR_NUMBERS`.
_NOISES: dict[object, dict[float, float]] = {
    LONG: {0.5: 1},
    SMOOTH: {0.03: 1.5, 0.5: 1.5},
    "linear": {0.01: 0.3, 1: 0.5},
    "wide": {0.03: 1},
    "narrow": {0.3: 1},
}
# They reach from exact formulas to mostly noise.
_FOR_NUMBERS: dict[object, dict[float, float]] = {
    LONG: {0.01: 1},
    SMOOTH: {3: 0.5},
    "linear": {1e-6: 0.5, 0.1: 0.5, 10: 0.5},
    "wide": {0.001: 1, 0.3: 1},
    "narrow": {0.01: 1},
}
# How far a Gaussian kernel has fallen at the mean squared distance, as a logarithm.
_SHARPNESS = {"wide": 0.5, "narrow": 2}


def _fits(
    kernel: Kernel, kind: object, name: Name, prior: float, problem: Problem
) -> Iterator[Candidate]:
    noises = _NOISES[kind] | ({} if problem.has_classes else _FOR_NUMBERS[kind])
    for noise, ridge in zip(noises, ridges(kernel, noises, problem), strict=True):
        shown = name._replace(method=f"{name.method}, noise {noise:g}")
        yield _linear_in(kernel, ridge.coefficients, ridge.held_out(), shown, prior * noises[noise])


def _linear_in(
    kernel: Kernel, coefficients: np.ndarray, held_out: np.ndarray, name: Name, prior: float
) -> Candidate:
    def vote(tally: Tally, weights: np.ndarray) -> None:
        tally.add_coefficients(kernel, coefficients * weights)

    return Candidate(name, prior, held_out, vote, isinstance(kernel, GraphKernel))


def _poisson(kernel: Kernel, name: Name, prior: float, problem: Problem) -> Candidate:
    """K(Y − mean Y), as in Poisson learning. It is the limit of much noise, with no intercept."""
    is_other = problem.block_of[:, None] != problem.block_of
    others = kernel.gram * is_other
    means = problem.times_values(is_other / np.maximum(is_other.sum(axis=1, keepdims=True), 1))
    held_out = problem.times_values(others) - others.sum(axis=1, keepdims=True) * means
    return _linear_in(kernel, problem.values - problem.values.mean(axis=0), held_out, name, prior)


def on_graphs(view: View, problem: Problem) -> Iterator[Candidate]:
    for basis in view.bases:
        reach, is_alone = Reach(basis, problem.rows), problem.alone_in(basis.graph.components)
        found: list[Candidate] = []
        for power, tau in (LONG, SMOOTH):
            name = Name(view.name, basis.n_neighbors, f"Matern(power={power}, tau={tau})")
            found += _fits(GraphKernel(reach, power, tau), (power, tau), name, view.prior, problem)
        if problem.can_refit_classes and len(problem) <= MOST_EXACT:
            name = name._replace(method="Poisson")
            found.append(
                _poisson(GraphKernel(reach, *POISSON), name, POISSON_PRIOR * view.prior, problem)
            )
        for candidate in found:
            candidate.held_out[is_alone] = 0
            yield candidate


def on_points(view: View, problem: Problem) -> Iterator[Candidate]:
    if view.points is None:
        return
    rows = view.points.at(problem.rows)
    if not sp.issparse(rows) or len(problem) <= MOST_EXACT:
        name = Name(view.name, 0, "ridge")
        yield from _fits(LinearKernel(view.points, rows), "linear", name, view.prior, problem)
    for kind, sharpness in _SHARPNESS.items():
        kernel = GaussianKernel(view.points, rows, problem, sharpness)
        yield from _fits(
            kernel, kind, Name(view.name, 0, f"{kind} kernel ridge"), view.prior, problem
        )


def on_straight_numbers(views: Views, problem: Problem) -> Iterator[Candidate]:
    if not problem.has_classes and (points := views.straightened):
        name = Name(LABELS_ONLY, 0, "ridge on the numbers as given")
        yield from _fits(LinearKernel(points, points.at(problem.rows)), "linear", name, 2, problem)


def influences(basis: Basis, problem: Problem, row: int) -> np.ndarray:
    """Each label's part in a row's scores under the smooth kernel: its kernel row times C."""
    kernel = GraphKernel(Reach(basis, problem.rows), *SMOOTH)
    (ridge,) = ridges(kernel, [max(_NOISES[SMOOTH])], problem)
    is_joined = basis.graph.components[problem.rows] == basis.graph.components[row]
    return ridge.times_inverse(kernel.row(row)[:, None])[:, 0] * is_joined.any()
