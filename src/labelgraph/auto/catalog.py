"""The one list of methods. An entry here makes a method a candidate, and a `--method`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from math import inf
from typing import Any

from labelgraph.inference.anchor import AnchorGraph
from labelgraph.inference.estimator import MethodEstimator
from labelgraph.inference.harmonic import Harmonic
from labelgraph.inference.matern import Matern
from labelgraph.inference.measure import MeasurePropagation
from labelgraph.inference.pgp import PGP
from labelgraph.inference.poisson import Poisson
from labelgraph.inference.spreading import Spreading

# A residual that is far finer than a few labels can tell apart.
_ROUGH = {"tol": 1e-5}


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
    # The time of its held-out scores, in solves of one column for each label.
    solves: float = 1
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
    return Variant(
        {"power": power, "tau": tau, "noise": noise},
        _ROUGH,
        Breadth.EVERY_GRAPH if power == 2 else Breadth.GOOD_GRAPHS,
        # An even power is the square of half of it, and the two noises share their solves.
        solves=max(1, power / 2) / 2,
        # Beyond these, its solve for each label takes minutes, and it gains little over the others.
        most_labels=1500,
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
            solves=8,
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
