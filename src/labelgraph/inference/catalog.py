"""The one list of methods. An entry here makes a method a `--method`, and lets it be saved."""

from labelgraph.inference.anchor import AnchorGraph
from labelgraph.inference.estimator import MethodEstimator
from labelgraph.inference.harmonic import Harmonic
from labelgraph.inference.matern import Matern
from labelgraph.inference.measure import MeasurePropagation
from labelgraph.inference.pgp import PGP
from labelgraph.inference.poisson import Poisson
from labelgraph.inference.spreading import Spreading

METHODS: list[type[MethodEstimator]] = [
    Harmonic,
    Spreading,
    PGP,
    MeasurePropagation,
    AnchorGraph,
    Poisson,
    Matern,
]
