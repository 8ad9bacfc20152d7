"""The compiled kernels. Their sources are in cython_ext/."""

from importlib import import_module

from labelgraph._kernels.affinity import note_bound_cores, unpinned

# OpenMP looks at the cores once, as it loads. So it is loaded here, where it can see them all.
note_bound_cores()
with unpinned():
    import_module("labelgraph._kernels.openmp")
note_bound_cores()
