"""Work spread over many processes: labelling and the neighbour search on Dask, and sweeps."""

from labelgraph.cluster.labelling import label
from labelgraph.cluster.search import kneighbors_graph
from labelgraph.cluster.sweeps import sweep

__all__ = ["kneighbors_graph", "label", "sweep"]
