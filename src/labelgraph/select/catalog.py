"""What the automatic choice tries, when, and why: one table of views, and one of candidates.

A *prior* is the share of the blend that something is expected to earn before any label has judged
it. A candidate's prior is that of its view, times that of its family, times that of its variant.
They were tuned on other draws of labels than the docs report, over tables, text, cells and
networks. `python -m benchmarks.candidates` measures what each family earns.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from operator import call
from typing import NamedTuple

import numpy as np

from labelgraph._core.progress import track
from labelgraph._core.threads import parallel_map
from labelgraph.select import kinds, network
from labelgraph.select.axes import FEW_AXES, MANY_COLUMNS, MOST_AXES
from labelgraph.select.candidates import forest, kernel_ridge, linear, spreading
from labelgraph.select.candidates.base import Candidate
from labelgraph.select.candidates.class_means import class_means, smoothed_points
from labelgraph.select.candidates.kernel_ridge import Noises
from labelgraph.select.candidates.linear import Shrinkage
from labelgraph.select.kernels import LONG, MOST_EXACT, SMOOTH
from labelgraph.select.kinds import Columns, Counts, Kind, Source
from labelgraph.select.problem import Problem
from labelgraph.select.view import View

# Without a given graph, the likeliest view comes first, and its prior is multiplied by this.
LIKELIEST_FACTOR = 2
# With fewer columns there is no axis to drop, and with more their covariance takes too long.
_PRINCIPAL_COLUMNS = range(10, 2001)
# With fewer labels than this, a learned metric fits their noise.
_LEAST_LEARNING_LABELS = 20
# A metric is learned from at most so many labels, which bounds its time.
MOST_LEARNING_LABELS = 250
# It is learned from pairs of one class, so it needs this many labels of a class on average.
_LEARNING_LABELS_PER_CLASS = 3
# With more columns than this, a few labels cannot show their covariance.
_DISCRIMINANT_COLUMNS = 256
# Trees serve up to so many classes or targets, however few the labels are.
_FEW_TARGETS = 30
# With more, they need so many labels for each.
_LABELS_PER_TARGET = 10


class ViewRule(NamedTuple):
    prior: float
    when: Callable[[Kind], bool]


def _from(*sources: Source) -> Callable[[Kind], bool]:
    return lambda kind: kind.source in sources


def _searched(when: Callable[[Kind], bool]) -> Callable[[Kind], bool]:
    return lambda kind: kind.source is Source.SEARCH and when(kind)


def _may_standardize(kind: Kind) -> bool:
    """It would blow up a mixed table's rare categories, and gained nothing on embeddings.

    The view of counts standardises too, so a large table of those does without it.
    """
    is_covered = kind.counts is not Counts.NONE and not kind.is_small
    return kind.columns is Columns.UNLIKE_UNITS or (
        kind.columns is Columns.LIKE_UNITS and not is_covered
    )


def _has_principal_axes(kind: Kind) -> bool:
    return kind.is_small and kind.n_rows >= FEW_AXES and kind.n_columns in _PRINCIPAL_COLUMNS


def _may_learn(kind: Kind) -> bool:
    is_narrow = 1 < kind.n_columns <= kind.effort.learning_columns
    return is_narrow and kind.counts is not Counts.LONG_TAILED


VIEWS = {
    kinds.RAW: ViewRule(1, _searched(lambda kind: kind.columns is not Columns.SPARSE)),
    kinds.STANDARDIZED: ViewRule(1, _searched(_may_standardize)),
    # Lengths swamp Euclidean distances among long rows, such as word counts.
    kinds.COSINE: ViewRule(
        1, _searched(lambda kind: kind.columns in (Columns.SPARSE, Columns.WIDE))
    ),
    # The axes that stand above the noise.
    kinds.PRINCIPAL: ViewRule(1, _searched(_has_principal_axes)),
    # A row's total says how deeply it was sampled, and not what it is.
    kinds.COUNTS: ViewRule(1, _searched(lambda kind: kind.counts is not Counts.NONE)),
    kinds.GIVEN: ViewRule(2, _from(Source.BUILDER, Source.EDGES)),
    # In a network, either the edges or the features may be useless.
    network.EDGES: ViewRule(0.5, _from(Source.NETWORK)),
    network.FEATURES: ViewRule(0.7, _from(Source.NETWORK)),
    # Where edges join unlike nodes, a class often shows in how its nodes are connected.
    network.PLACE: ViewRule(0.15, _from(Source.NETWORK, Source.EDGES)),
    # Where they join like nodes, averaging along them removes the features' noise.
    network.FAR: ViewRule(2, _from(Source.NETWORK)),
    network.NEAR: ViewRule(1, _from(Source.NETWORK)),
    # Neighbours may speak for another class than their own.
    network.BESIDE: ViewRule(0.5, _from(Source.NETWORK)),
    # On many tables the unlabelled rows do not help.
    kinds.LABELS_ONLY: ViewRule(1, lambda kind: kind.columns is not Columns.NONE),
    # Many columns may be irrelevant. The labels must also pass `can_learn_a_metric`.
    kinds.LEARNED: ViewRule(1.5, _searched(_may_learn)),
}


def can_learn_a_metric(problem: Problem) -> bool:
    if not problem.can_refit_classes:
        return False
    counts = np.bincount(problem.strata)
    n_used = min(len(problem), MOST_LEARNING_LABELS)
    has_pairs = _LEARNING_LABELS_PER_CLASS * problem.width <= n_used
    return has_pairs and counts[counts > 1].sum() >= _LEAST_LEARNING_LABELS


class Case(NamedTuple):
    """What a family's condition may ask about."""

    kind: Kind
    view: View
    problem: Problem

    @property
    def has_few_labels(self) -> bool:
        """Whether a matrix of all pairs of labels is cheap."""
        return len(self.problem) <= MOST_EXACT

    @property
    def has_graph(self) -> bool:
        return bool(self.view.bases)

    @property
    def has_fixed_graph(self) -> bool:
        """A learned view has a graph for each fold, so only the closed forms are tried on it."""
        return self.has_graph and self.view.name != kinds.LEARNED


class Family(NamedTuple):
    """`make` yields its candidates on each view for which the condition `when` holds."""

    name: str
    prior: float
    when: Callable[[Case], bool]
    make: Callable[[View, Problem], Iterable[Candidate]]


def _suits_ridge(case: Case) -> bool:
    points = case.view.points
    return points is not None and (case.has_few_labels or not points.is_sparse)


def _suits_class_means(case: Case) -> bool:
    return case.view.smoothed is not None and case.problem.has_classes


def _suits_a_discriminant(case: Case) -> bool:
    is_narrow = case.kind.n_columns <= _DISCRIMINANT_COLUMNS
    return case.view.columns is not None and case.problem.can_refit_classes and is_narrow


def _suits_logistic_regression(case: Case) -> bool:
    if (columns := case.view.columns) is None or not case.problem.can_refit_classes:
        return False
    return not case.has_few_labels if columns.is_sparse else case.kind.columns is Columns.MIXED


def _suits_trees(case: Case) -> bool:
    kind, view, problem = case
    # A large table of many columns is most often of pixels or embeddings, where trees lose.
    may_win = kind.is_small or kind.columns is Columns.MIXED or kind.n_columns <= MOST_AXES
    has_enough = problem.width <= max(_FEW_TARGETS, len(problem) / _LABELS_PER_TARGET)
    return view.columns is not None and problem.holdout.can_judge and may_win and has_enough


_RIDGE_NOISES = Noises((0.01, 1), for_numbers=(1e-6, 0.1, 10))

# Their held-out scores have a closed form. The slowest come first, which evens the threads' work.
KERNEL_FAMILIES = (
    # For noisy rows.
    Family(
        "smooth Matern",
        prior=1.5,
        when=lambda case: case.has_graph,
        make=partial(kernel_ridge.matern, SMOOTH, Noises((0.03, 0.5))),
    ),
    # For classes or values that bend gently.
    Family(
        "wide Gaussian",
        prior=1,
        when=lambda case: case.view.points is not None,
        make=partial(kernel_ridge.gaussian, "wide", 0.5, Noises((0.03,), (0.001, 0.3))),
    ),
    # For those that bend sharply, which labels can show only in a few dimensions.
    Family(
        "narrow Gaussian",
        prior=1,
        when=lambda case: case.view.points is not None and case.kind.n_columns < MANY_COLUMNS,
        make=partial(kernel_ridge.gaussian, "narrow", 2, Noises((0.3,), (0.01,))),
    ),
    # For clean clusters.
    Family(
        "long Matern",
        prior=1,
        when=lambda case: case.has_graph,
        make=partial(kernel_ridge.matern, LONG, Noises((0.5,), for_numbers=(0.01,))),
    ),
    # A few labels must reach along the whole graph.
    Family(
        "Poisson",
        prior=3,
        when=lambda case: case.has_graph and case.problem.can_refit_classes and case.has_few_labels,
        make=kernel_ridge.poisson,
    ),
    # For classes or values that are linear in the features.
    Family("ridge", prior=0.5, when=_suits_ridge, make=partial(kernel_ridge.ridge, _RIDGE_NOISES)),
    # The encoder compresses tails, which bends a line: a price is no longer linear in an area.
    Family(
        "ridge on the numbers as given",
        prior=1,
        when=lambda case: case.view.uncompressed is not None and not case.problem.has_classes,
        make=partial(kernel_ridge.ridge_on_uncompressed, _RIDGE_NOISES),
    ),
)

FAMILIES = (
    *KERNEL_FAMILIES,
    # With no folds to pay for, one exact solve is cheap. It shows detail that many classes need.
    Family(
        "Poisson",
        prior=3,
        when=lambda case: case.has_graph and case.problem.has_lone_labels,
        make=spreading.poisson,
    ),
    # For thin shapes. It copies the labels' noise, so its prior is ordinary. But while it gets no
    # held-out label wrong it outweighs all the others, some of which fit a few labels by chance.
    # Both figures were tuned on noisy lines, spirals and rings, with 2 to 30 labels.
    Family(
        "Harmonic",
        prior=3,
        when=lambda case: case.has_fixed_graph and case.view.bases[0].spectrum.is_thin,
        make=partial(spreading.harmonic, prior_if_never_wrong=100),
    ),
    # Many labels hold more detail than a basis can show.
    Family(
        "nearby labels",
        prior=1,
        when=lambda case: case.has_fixed_graph and not case.has_few_labels,
        make=spreading.nearby_labels,
    ),
    # In many dimensions a class is often one round cloud, whose mean the unlabelled rows show.
    Family("class means", prior=5, when=_suits_class_means, make=class_means),
    # For classes that lie along thin directions. The usual shrinkage can hide the thinnest.
    Family(
        "discriminant",
        prior=1,
        when=_suits_a_discriminant,
        make=partial(
            linear.discriminants,
            [
                Shrinkage("discriminant, shrunk", divisor=1, prior=2),
                Shrinkage("discriminant", divisor=30, prior=1),
                Shrinkage("discriminant, unshrunk", divisor=1e5, prior=0.5),
            ],
        ),
    ),
    # Ridge regression falls short on mixed tables, and is too slow on many labelled texts.
    Family("logistic regression", 8, _suits_logistic_regression, linear.logistic_regression),
    # For tables in which thresholds on a few columns decide.
    Family("random forest", 4, _suits_trees, partial(forest.trees, "random forest", "best")),
    # Random thresholds give smoother values.
    Family(
        "extra trees",
        prior=4,
        when=lambda case: _suits_trees(case) and not case.problem.has_classes,
        make=partial(forest.trees, "extra trees", "random"),
    ),
)


def _prepare(cases: list[Case]) -> None:
    """Each basis's eigenvectors take one thread, so the others project the rows meanwhile."""
    bases = [basis for case in cases for basis in case.view.bases]
    for basis in bases:
        basis.grouped()
    spectra = [partial(getattr, basis, "spectrum") for basis in bases]
    suited = filter(_suits_class_means, cases)
    points = [partial(smoothed_points, case.view, case.problem) for case in suited]
    list(parallel_map(call, spectra + points))


def candidates_on(
    views: list[View], priors: dict[str, float], kind: Kind, problem: Problem
) -> list[Candidate]:
    """Those of every family that applies to each view. `priors` has those of the views."""

    def made(job: tuple[Family, Case]) -> list[Candidate]:
        family, view = job[0], job[1].view
        prior = priors[view.name] * family.prior
        found = family.make(view, problem)
        return [replace(one, family=family.name, prior=prior * one.prior) for one in found]

    cases = [Case(kind, view, problem) for view in views]
    _prepare(cases)
    jobs = [(family, case) for family in FAMILIES for case in cases if family.when(case)]
    # A closed form of few labels is too small to share among the threads, so they take one each.
    small = [job for job in jobs if job[0] in KERNEL_FAMILIES and job[1].has_few_labels]
    large = [job for job in jobs if job not in small]
    found = [*parallel_map(made, small), *map(made, track(large, "trying the candidates"))]
    return [one for own in found for one in own]
