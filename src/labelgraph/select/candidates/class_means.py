"""Each class's mean, estimated from the unlabelled rows too, by expectation-maximisation.

The model is a mixture of Gaussians with one covariance, which is shrunk halfway to a sphere. It
starts from a ridge regression on the graph's basis and the points, and assumes nothing of the
classes' sizes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from labelgraph._core.blocks import by_blocks
from labelgraph._core.products import product
from labelgraph.linalg.walk import csr_parts, lazy_step
from labelgraph.select.axes import FEW_AXES
from labelgraph.select.basis import Basis
from labelgraph.select.candidates.base import Candidate, Name
from labelgraph.select.candidates.spreading import poisson_scores
from labelgraph.select.kernels import SMOOTH, Reach
from labelgraph.select.models import LEAST_EXPONENT, exponentiated, lowered, squashed
from labelgraph.select.problem import Problem
from labelgraph.select.view import View, count_axes
from labelgraph.select.votes import ScoreSum, Unspread

# Each figure was tuned on sentence embeddings, images and tables at 1 and 5 labels a class, on
# other classes and draws than those that the docs report.

# Rounds of expectation-maximisation.
_ROUNDS = 4
# The start regresses on so many vectors of the basis.
_START_VECTORS = 96
# It also regresses on the points, at this scale.
_START_POINTS = 0.35
# The penalty of that regression.
_START_NOISE = 0.5
# At one label a class, the start also has this multiple of Poisson's scores.
_POISSON_START = 2.5
# A row's score is the start's, plus this multiple of its nearness to the class's mean.
_NEARNESS = 25
# It also has this multiple of the class's share among the row's neighbours.
_NEIGHBORS = 3
# The inverse temperature of the first round, in which the start's scores decide alone.
_FIRST_INVERSE_TEMPERATURE = 3
# The labelled rows' share of each mean, which keeps a class from drifting away from its labels.
_ANCHORING = 0.15
# The means are estimated on a sample of so many rows for each class.
_ROWS_PER_CLASS = 200
# The bounds of that sample's size.
_FEWEST_ROWS, _MOST_ROWS = 5000, 25_000


class Fitted(NamedTuple):
    """The scores of the sample, and the terms of any other row's: by its group and its point."""

    scores: np.ndarray
    on_vectors: np.ndarray
    slopes: np.ndarray
    intercept: np.ndarray


def _softmax(scores: np.ndarray) -> np.ndarray:
    """It overwrites the scores."""
    odds = exponentiated(lowered(scores))
    odds /= odds @ np.ones((odds.shape[1], 1), "f4")
    return odds


class Mixture:
    """On a sample of the rows that begins with the labelled ones."""

    def __init__(self, points: np.ndarray, basis: Basis, problem: Problem) -> None:
        assert problem.codes is not None
        self.problem, self.codes, is_joined = problem, problem.codes, basis.spectrum.is_joined
        leading = basis.features(*SMOOTH)[:, :_START_VECTORS]
        self.vectors = np.zeros((len(is_joined), leading.shape[1]), "f4")
        self.vectors[is_joined] = leading
        count = int(np.clip(_ROWS_PER_CLASS * problem.width, _FEWEST_ROWS, _MOST_ROWS))

        sample = np.sort(
            np.random.default_rng(problem.seed).choice(len(points), min(count, len(points)), False)
        )
        of_sample = basis.once(
            (Mixture, count), lambda: product(basis.reach_of_groups(sample), self.vectors)
        )
        is_other = ~np.isin(sample, problem.rows)
        self.rows = np.concatenate([problem.rows, sample[is_other]])
        self.points = points[self.rows]
        self.moments = self.points.T @ self.points / len(self.rows)
        self.neighbors = csr_parts(_NEIGHBORS * basis.steps[self.rows][:, self.rows])
        of_labels = Reach.of_labels(basis, problem).on_joined @ leading
        vectors, ones = np.vstack([of_labels, of_sample[is_other]]), np.ones((len(self.rows), 1))
        self.design = np.hstack([vectors, _START_POINTS * self.points, ones], dtype="f4")
        self.poisson = (
            None if problem.holdout.can_judge else _POISSON_START * poisson_scores(basis, problem)
        )

    def fit(self, kept: np.ndarray) -> Fitted:
        """With only the labels at these positions."""
        points, n_classes, codes = self.points, self.problem.width, self.codes[kept]
        members = sp.csr_array(
            (np.ones(len(kept)), (codes, np.arange(len(kept)))), (n_classes, len(kept))
        )
        counts, known = np.bincount(codes, minlength=n_classes), self.design[kept].astype(float)
        normal = known.T @ known + _START_NOISE * np.eye(known.shape[1])
        weights = np.linalg.solve(normal, (members @ known).T).astype("f4")
        start = self.design @ weights
        start -= start @ np.full((n_classes, 1), 1 / n_classes, "f4")
        unit = float(np.linalg.norm(start)) / start.size**0.5 or 1
        start /= unit
        if self.poisson is not None:
            start += self.poisson[self.rows]
        # A class whose labels are all held out must win no row.
        start[:, counts == 0] = -1e3
        anchors = members @ points[kept] / np.maximum(counts, 1)[:, None]
        scores = _FIRST_INVERSE_TEMPERATURE * start
        for _ in range(_ROUNDS):
            shares = _softmax(scores)
            shares[kept] = 0
            shares[kept, codes] = 1
            sizes = np.ones(len(shares), "f4") @ shares + 1e-9
            means = shares.T @ points / sizes[:, None]
            covariance = self.moments - (means.T * sizes) @ means / len(points)
            means += _ANCHORING * (anchors - means)
            shrunk = covariance / max(covariance.diagonal().mean(), 1e-5) + np.eye(len(covariance))
            slopes = _NEARNESS * np.linalg.solve(shrunk, means.T)
            intercept = (-(slopes * means.T).sum(axis=0) / 2).astype("f4")
            scores = lazy_step(self.neighbors, shares, 0)
            scores += start
            scores += np.matmul(points, slopes.astype("f4"), out=shares)
            scores += intercept
        on_vectors, on_points, constant = np.split(weights / unit, [self.vectors.shape[1], -1])
        return Fitted(
            scores,
            on_vectors,
            (slopes + _START_POINTS * on_points).astype("f4"),
            intercept + constant,
        )


def smoothed_points(view: View, problem: Problem) -> tuple[np.ndarray, Basis]:
    """They need no label, so the view keeps them."""
    assert view.smoothed is not None
    make, basis = view.smoothed
    return make(int(np.clip(problem.width, FEW_AXES, count_axes(basis.graph.n)))), basis


def class_means(view: View, problem: Problem) -> Iterator[Candidate]:
    points, basis = smoothed_points(view, problem)
    mixture = Mixture(points, basis, problem)

    def of_any_rows(fit: Fitted) -> np.ndarray:
        by_graph = Unspread(mixture.vectors @ fit.on_vectors, []).spread(basis)
        if mixture.poisson is not None:
            by_graph += mixture.poisson

        def of_block(part: slice) -> np.ndarray:
            scores = points[part] @ fit.slopes
            scores += fit.intercept
            scores += by_graph[part]
            return scores

        return by_blocks(of_block, len(points))

    def vote(total: ScoreSum, weights: np.ndarray) -> None:
        fit, has_others = mixture.fit(np.arange(len(problem))), len(mixture.rows) < len(points)
        scores = of_any_rows(fit) if has_others else np.empty_like(fit.scores)
        scores[mixture.rows] = fit.scores
        total.add_scores(
            basis.placement, lambda part: squashed(scores[part], LEAST_EXPONENT), weights
        )

    held_out = np.zeros(problem.values.shape, "f4")
    if problem.holdout.can_judge:
        held_out = problem.by_refits(lambda kept, fold: mixture.fit(kept).scores[fold])
    name = Name(view.name, basis.n_neighbors, "class means")
    yield Candidate(name, squashed(held_out, LEAST_EXPONENT), vote)
