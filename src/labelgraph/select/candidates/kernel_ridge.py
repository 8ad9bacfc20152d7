"""Kernel ridge regression, on a view's graphs and on its points."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from labelgraph._core.validation import Table
from labelgraph.select.basis import Basis
from labelgraph.select.candidates.base import Candidate, Name
from labelgraph.select.kernels import (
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
    for_numbers: tuple[float, ...]


def _candidate(kernel: RidgeKernel, name: Name, noise: float, fit: Ridge) -> Candidate:
    held_out, own, needs_a_path = fit.held_out(), fit.weights, isinstance(kernel, GraphKernel)
    if isinstance(kernel, GraphKernel):
        held_out[fit.problem.alone_in(kernel.reach.basis.graph.components)] = 0

    def vote(total: ScoreSum, weights: np.ndarray) -> None:
        total.add_weights(kernel, own * weights)

    shown = name._replace(method=f"{name.method}, noise {noise:g}")
    return Candidate(shown, held_out, vote, needs_a_path)


def _fits(kernel: RidgeKernel, noises: Noises, name: Name, problem: Problem) -> Iterator[Candidate]:
    tried = noises.always + (() if problem.has_classes else noises.for_numbers)
    return map(partial(_candidate, kernel, name), tried, ridges(kernel, tried, problem))


def _graph_kernel(basis: Basis, shape: tuple[int, float], problem: Problem) -> GraphKernel:
    return GraphKernel(Reach.of_labels(basis, problem), *shape)


def matern(
    shape: tuple[int, float], noises: Noises, view: View, problem: Problem
) -> Iterator[Candidate]:
    for basis in view.bases:
        name = Name(view.name, basis.n_neighbors, f"Matern(power={shape[0]}, tau={shape[1]})")
        yield from _fits(_graph_kernel(basis, shape, problem), noises, name, problem)


def _labelled(points: Points | None, problem: Problem) -> tuple[Points, Table]:
    assert points is not None
    return points, problem.once(points, partial(points.at, problem.rows))


def ridge(noises: Noises, view: View, problem: Problem) -> Iterator[Candidate]:
    kernel = LinearKernel(*_labelled(view.points, problem))
    return _fits(kernel, noises, Name(view.name, 0, "ridge"), problem)


def ridge_on_uncompressed(noises: Noises, view: View, problem: Problem) -> Iterator[Candidate]:
    kernel = LinearKernel(*_labelled(view.uncompressed, problem))
    return _fits(kernel, noises, Name(view.name, 0, "ridge on the numbers as given"), problem)


def gaussian(decay: float, noises: Noises, view: View, problem: Problem) -> Iterator[Candidate]:
    kernel = GaussianKernel(*_labelled(view.points, problem), problem, decay)
    return _fits(kernel, noises, Name(view.name, 0, "wide kernel ridge"), problem)


def influences(basis: Basis, problem: Problem, row: int) -> np.ndarray:
    """Each label's part in a row's scores under the smooth kernel: its kernel row times C."""
    kernel = _graph_kernel(basis, SMOOTH, problem)
    (fit,) = ridges(kernel, [_INFLUENCE_NOISE], problem)
    is_joined = basis.graph.components[problem.rows] == basis.graph.components[row]
    return fit.times_inverse(kernel.row(row)[:, None])[:, 0] * is_joined.any()
