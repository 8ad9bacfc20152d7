"""The cores of a process whose threads are bound, as clusters often arrange.

With OMP_PROC_BIND or OMP_PLACES set, loading GCC's OpenMP pins the loading thread to one core. That
is then the only core of every thread that it starts, and of every OpenMP that is loaded later, such
as ours after scikit-learn's. Only the first runtime still knows the cores that the process had.
"""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import ThreadpoolController

_BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")

_bound_cores: set[int] = set()


def note_bound_cores() -> None:
    """Remember the cores to which the runtimes that are loaded by now bind their threads."""
    if not hasattr(os, "sched_setaffinity") or not any(map(os.environ.get, _BINDING_VARIABLES)):
        return
    for runtime in ThreadpoolController().select(prefix="libgomp").lib_controllers:
        for place in range(runtime.dynlib.omp_get_num_places()):
            cores = (ctypes.c_int * runtime.dynlib.omp_get_place_num_procs(place))()
            runtime.dynlib.omp_get_place_proc_ids(place, cores)
            _bound_cores.update(cores)


def unpin() -> None:
    """Let the calling thread run on all those cores."""
    if _bound_cores:
        os.sched_setaffinity(0, _bound_cores)


@contextmanager
def unpinned() -> Iterator[None]:
    before = os.sched_getaffinity(0) if _bound_cores else None
    unpin()
    try:
        yield
    finally:
        if before:
            os.sched_setaffinity(0, before)
