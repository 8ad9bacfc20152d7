"""The one list of methods. An entry here makes a method a candidate, and a `--method`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf, sqrt
from typing import Any

from labelgraph.inference.anchor import AnchorGraph
from labelgraph.inference.estimator import MethodEstimator
from labelgraph.inference.harmonic import Harmonic
from labelgraph.inference.matern import Matern
from labelgraph.inference.measure import MeasurePropagation
from labelgraph.inference.pgp import PGP
from labelgraph.inference.poisson import Poisson
from labelgraph.inference.spreading import Spreading
from labelgraph.linalg.probes import N_GROUPS

# A residual that is far finer than a few labels can tell apart.
_ROUGH = {"tol": 1e-5}
# The error of a polynomial is bounded on every row, so it can be larger than a residual.
_POLYNOMIAL = {"tol": 1e-4}
# With more labels than this, candidates estimate their folds by groups.
EXACT_LABELS = 256


def _closed_form(n_labels: int, n_classes: int) -> float:
    """A column for each class, and one for each label or group of labels."""
    return n_classes + (n_labels if n_labels <= EXACT_LABELS else N_GROUPS)


def _refitted(n_labels: int, n_classes: int) -> float:
    """Ten refits, each of which took about three times as long as a plain solve on banking77."""
    return 30 * n_classes


class Breadth(Enum):
    """On which graphs a variant is tried."""

    EVERY_GRAPH = auto()  # it is the probe by which graphs are ranked
    GOOD_GRAPHS = auto()
    BEST_GRAPH = auto()


@dataclass(frozen=True, eq=False)
class Variant:
    """One setting of a method, and where it is worth trying."""

    # The parameters that name it in `candidates_`, and those that only say how it is solved.
    shown: dict[str, Any] = field(default_factory=dict)
    hidden: dict[str, Any] = field(default_factory=dict)
    breadth: Breadth = Breadth.BEST_GRAPH
    # The time of its held-out scores, as the columns of a linear solve, given labels and classes.
    columns: Callable[[int, int], float] = _closed_form
    most_rows: float = inf
    most_labels: float = inf
    most_rows_by_labels: float = inf
    # Whether it is only for graphs on which neighbouring labels often disagree.
    needs_rough_graph: bool = False
    # Whether its scores have the same scale on a sample of the rows as on all of them.
    scale_free: bool = False
    # Whether it steps in for variants that are past their limits.
    stands_in: bool = False

    def allows(self, n_rows: int, n_labels: int) -> bool:
        sizes = n_rows / self.most_rows, n_labels / self.most_labels
        return max(*sizes, n_rows * n_labels / self.most_rows_by_labels) <= 1


def _matern(power: int, tau: float, noise: float) -> Variant:
    # The two noises share one column for each label. From the power 2 on that is no solve but a
    # polynomial, whose degree falls as τ grows.
    share = 0.5 if power == 1 else 0.03 / sqrt(tau)
    return Variant(
        {"power": power, "tau": tau, "noise": noise},
        _ROUGH if power == 1 else _POLYNOMIAL,
        Breadth.EVERY_GRAPH if power == 4 else Breadth.GOOD_GRAPHS,
        columns=lambda n_labels, _: share * n_labels,
        # Beyond these, its column for each label takes minutes, and it gains little over others.
        most_labels=3000 if power >= 4 else 1500,
        most_rows_by_labels=3e8,
        scale_free=True,
    )


METHODS: dict[type[MethodEstimator], list[Variant]] = {
    Harmonic: [Variant(hidden={"tol": 1e-6}, stands_in=True)],
    Spreading: [
        Variant(stands_in=True),
        Variant(
            {"importance": "ambiguity"},
            {"importance_threshold": None, "tol": 1e-4},
            columns=_refitted,
            most_rows=20_000,
            needs_rough_graph=True,
        ),
    ],
    PGP: [Variant()],
    MeasurePropagation: [],
    AnchorGraph: [],
    Poisson: [Variant(hidden=_ROUGH, breadth=Breadth.GOOD_GRAPHS)],
    # From rough kernels of long reach, for clean clusters, to smooth ones, for noisy rows.
    Matern: [
        _matern(power, tau, noise)
        for power, tau in ((1, 0.001), (2, 0.02), (4, 0.1), (8, 0.3))
        for noise in (0.01, 0.3)
    ],
}
# The method for one label a class, where nothing can be held out to compare by.
WITHOUT_COMPARING = "Poisson()"


def variants() -> Iterator[tuple[str, Variant, MethodEstimator]]:
    """Each variant with its name and its estimator, by name, so that the list's order is moot."""
    named = {
        f"{kind.__name__}({', '.join(f'{key}={value!r}' for key, value in one.shown.items())})": (
            one,
            kind(**one.shown, **one.hidden),
        )
        for kind, listed in METHODS.items()
        for one in listed
    }
    return ((name, *named[name]) for name in sorted(named))
