from . import cluster as cluster
from . import model_selection as model_selection
from . import plot as plot
from ._core.exceptions import LowRecallWarning as LowRecallWarning
from ._core.exceptions import UnreachedWarning as UnreachedWarning
from .auto.classifier import GraphClassifier as GraphClassifier
from .auto.first_labels import suggest_first_labels as suggest_first_labels
from .graph.knn import KNNGraph as KNNGraph
from .graph.public import Graph as Graph
from .inference.anchor import AnchorGraph as AnchorGraph
from .inference.harmonic import Harmonic as Harmonic
from .inference.matern import Matern as Matern
from .inference.measure import MeasurePropagation as MeasurePropagation
from .inference.pgp import PGP as PGP
from .inference.poisson import Poisson as Poisson
from .inference.spreading import Spreading as Spreading
from .io.models import load as load
from .io.models import save as save
from .io.single_cell import annotate as annotate
from .learning.cross_validation import BandwidthCV as BandwidthCV
from .learning.gradient import robust_objective as robust_objective
from .learning.robust import LOOHL as LOOHL
from .learning.robust import MinEnt as MinEnt
from .learning.robust import RobustHL as RobustHL
from .regression.regressor import GraphRegressor as GraphRegressor
from .tables.encoder import TableEncoder as TableEncoder

__version__: str
