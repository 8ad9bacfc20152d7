"""The kernels of the automatic choice, literally and densely."""

import numpy as np
import scipy.linalg


def graph_kernel(weights, groups, labelled, power, tau, n_vectors=400, detail=True):
    """Between all rows and the labelled ones, without the constant 1."""
    degree = weights.sum(axis=1)
    members = np.eye(groups.max() + 1)[groups]
    lazy = 0.2 * np.eye(len(weights)) + 0.8 * weights / np.where(degree > 0, degree, 1)[:, None]
    reach, coarse = lazy @ lazy, members.T @ weights @ members
    is_joined = coarse.sum(axis=1) - coarse.diagonal() > 1e-12
    coarse = coarse[np.ix_(is_joined, is_joined)]
    mass = coarse.sum(axis=1)
    values, vectors = scipy.linalg.eigh(np.diag(mass) - coarse, np.diag(mass))
    vectors = (vectors - mass @ vectors / mass.sum())[:, :n_vectors]
    values = values[:n_vectors] * max(1, 0.5 / values[:n_vectors].max())
    features = vectors * (values + tau) ** (-power / 2)
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    smooth, whole = reach @ members[:, is_joined] @ features, reach @ members[:, ~is_joined]
    near = reach @ reach[labelled].T
    near = 0.2 * near / near[labelled].diagonal().mean()
    return smooth @ smooth[labelled].T + whole @ whole[labelled].T + near * detail


def refit(kernel, labelled, values, noise, without=()):
    """The scores of all rows, from the labels that are not at the positions `without`."""
    kept = np.setdiff1d(np.arange(len(labelled)), without)
    columns = kernel[:, kept] + 1
    system = columns[labelled[kept]] + noise * np.eye(len(kept))
    return columns @ np.linalg.solve(system, values[kept])
