# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Sends rows down the trees of a random forest."""
import numpy as np

from libc.stdint cimport int32_t, int64_t

from checks cimport require, within


def leaves(
    const float[:, ::1] values not None, const int64_t[::1] roots not None,
    const int64_t[:, ::1] children not None, const int64_t[::1] features not None,
    const double[::1] thresholds not None, int depth,
):
    """The leaf that each row reaches in each tree. A leaf is its own child."""
    cdef int64_t n_nodes = children.shape[0], n_trees = roots.shape[0], row, tree, node, other
    cdef bint moved
    require(children.shape[1] == 2, "two children to a node")
    require(features.shape[0] == thresholds.shape[0] == n_nodes, "one split to a node")
    require(within(&roots[0], n_trees, 0, n_nodes), "root out of range")
    require(within(&children[0, 0], 2 * n_nodes, 0, n_nodes), "child out of range")
    require(within(&features[0], n_nodes, 0, values.shape[1]), "feature out of range")
    require(depth <= n_nodes < 2**31, "depth or count of nodes")
    result = np.empty((values.shape[0], n_trees), np.int32)
    cdef int32_t[:, ::1] at = result
    with nogil:
        for row in range(values.shape[0]):
            for tree in range(n_trees):
                at[row, tree] = roots[tree]
            # All trees take a step together, so that no load waits for the one before it.
            for _ in range(depth):
                moved = False
                for tree in range(n_trees):
                    node = at[row, tree]
                    other = children[node, <int>(values[row, features[node]] > thresholds[node])]
                    moved |= other != node
                    at[row, tree] = other
                if not moved:
                    break
    return result
