"""Kernel ridge regression, on a view's graphs and on its points."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from labelgraph._core.validation import Table
from labelgraph.select.basis import Basis
from labelgraph.select.candidates.base import Candidate, Name
from labelgraph.select.kernels import (
    MOST_EXACT,
    POISSON,
    SMOOTH,
    GaussianKernel,
    GraphKernel,
    LinearKernel,
    Reach,
    RidgeKernel,
)
from labelgraph.select.points import Points
from labelgraph.select.problem import Problem
from labelgraph.select.ridge import Ridge, ridges
from labelgraph.select.view import View
from labelgraph.select.votes import ScoreSum

# Influences are those of the smooth kernel's noisier candidate.
_INFLUENCE_NOISE = 0.5


class Noises(NamedTuple):
    """The noises ν under which a kernel is tried."""

    always: tuple[float, ...]
    # Numbers need more, since they range from exact formulas to mostly noise.
    for_numbers: tuple[float, ...] = ()


def _linear_in(
    kernel: RidgeKernel, weights: np.ndarray, held_out: np.ndarray, name: Name, problem: Problem
) -> Candidate:
    def vote(total: ScoreSum, factors: np.ndarray) -> None:
        total.add_weights(kernel, weights * factors)

    if isinstance(kernel, GraphKernel):
        held_out[problem.alone_in(kernel.reach.basis.graph.components)] = 0
    return Candidate(name, held_out, vote, needs_a_path=isinstance(kernel, GraphKernel))


def _fits(kernel: RidgeKernel, noises: Noises, name: Name, problem: Problem) -> Iterator[Candidate]:
    def candidate(noise: float, fit: Ridge) -> Candidate:
        shown = name._replace(method=f"{name.method}, noise {noise:g}")
        return _linear_in(kernel, fit.weights, fit.held_out(), shown, problem)

    tried = noises.always + (() if problem.has_classes else noises.for_numbers)
    # Unlike a loop, this frees each fit before it makes the next.
    return map(candidate, tried, ridges(kernel, tried, problem))


def _graph_kernel(basis: Basis, shape: tuple[int, float], problem: Problem) -> GraphKernel:
    return GraphKernel(Reach.of_labels(basis, problem), *shape)


def matern(
    shape: tuple[int, float], noises: Noises, view: View, problem: Problem
) -> Iterator[Candidate]:
    # Other counts of neighbours earned nothing where labels are many, and each costs a large fit.
    for basis in view.bases if len(problem) <= MOST_EXACT else view.bases[:1]:
        name = Name(view.name, basis.n_neighbors, f"Matern(power={shape[0]}, tau={shape[1]})")
        yield from _fits(_graph_kernel(basis, shape, problem), noises, name, problem)


def poisson(view: View, problem: Problem) -> Iterator[Candidate]:
    """K(Y − mean Y), as in Poisson learning. It is the limit of much noise, with no intercept."""
    is_other = problem.block_of[:, None] != problem.block_of
    means = problem.times_values(is_other / np.maximum(is_other.sum(axis=1, keepdims=True), 1))
    centered = problem.values - problem.values.mean(axis=0)
    for basis in view.bases:
        kernel = _graph_kernel(basis, POISSON, problem)
        others = kernel.gram() * is_other
        held_out = problem.times_values(others) - others.sum(axis=1, keepdims=True) * means
        name = Name(view.name, basis.n_neighbors, "Poisson")
        yield _linear_in(kernel, centered, held_out, name, problem)


def _labelled(points: Points | None, problem: Problem) -> tuple[Points, Table]:
    assert points is not None
    return points, problem.once(points, partial(points.at, problem.rows))


def ridge(noises: Noises, view: View, problem: Problem) -> Iterator[Candidate]:
    kernel = LinearKernel(*_labelled(view.points, problem))
    return _fits(kernel, noises, Name(view.name, 0, "ridge"), problem)


def ridge_on_uncompressed(noises: Noises, view: View, problem: Problem) -> Iterator[Candidate]:
    kernel = LinearKernel(*_labelled(view.uncompressed, problem))
    return _fits(kernel, noises, Name(view.name, 0, "ridge on the numbers as given"), problem)


def gaussian(
    width: str, decay: float, noises: Noises, view: View, problem: Problem
) -> Iterator[Candidate]:
    """`width` is a word for how slowly the kernel falls."""
    kernel = GaussianKernel(*_labelled(view.points, problem), problem, decay)
    return _fits(kernel, noises, Name(view.name, 0, f"{width} kernel ridge"), problem)


def influences(basis: Basis, problem: Problem, row: int) -> np.ndarray:
    """Each label's part in a row's scores under the smooth kernel: its kernel row times C."""
    kernel = _graph_kernel(basis, SMOOTH, problem)
    (fit,) = ridges(kernel, [_INFLUENCE_NOISE], problem)
    is_joined = basis.graph.components[problem.rows] == basis.graph.components[row]
    return fit.times_inverse(kernel.row(row)[:, None])[:, 0] * is_joined.any()
