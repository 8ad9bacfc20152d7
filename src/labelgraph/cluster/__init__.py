"""Work spread over many processes: the neighbour search on Dask, and sweeps of settings."""

from labelgraph.cluster.search import kneighbors_graph
from labelgraph.cluster.sweeps import sweep

__all__ = ["kneighbors_graph", "sweep"]
