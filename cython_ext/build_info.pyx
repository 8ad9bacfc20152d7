# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""What the kernels were compiled with."""

cdef extern from "simd.h":
    const char* c_vector_instructions "vector_instructions"()
    const bint c_has_openmp "has_openmp"


def vector_instructions():
    return c_vector_instructions().decode()


def has_openmp():
    return c_has_openmp
