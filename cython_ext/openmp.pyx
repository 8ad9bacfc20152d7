# cython: language_level=3
"""The OpenMP runtime that all kernels share. Importing this module loads it."""

cdef extern from *:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #else
    static int omp_get_max_active_levels() { return 0; }
    static void omp_set_max_active_levels(int) {}
    #endif
    """
    int omp_get_max_active_levels()
    void omp_set_max_active_levels(int levels)


def swap_parallel_levels(int levels):
    """Set how deeply loops may start threads, and return the old depth. At 0, none starts any."""
    cdef int before = omp_get_max_active_levels()
    omp_set_max_active_levels(levels)
    return before
