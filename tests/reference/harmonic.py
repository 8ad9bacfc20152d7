"""The first paper, fold by fold. Labels are integers, and -1 is no label."""

import numpy as np


def one_hot(y, n_classes=None):
    return (y[:, None] == np.arange(n_classes or y.max() + 1)).astype(float)


def hidden(y, row):
    return np.where(np.arange(len(y)) == row, -1, y)


def squared_distances(X):
    return ((X[:, None] - X[None]) ** 2).sum(axis=2)


def gaussian_weights(X, bandwidths, pattern):
    return np.exp(-squared_distances(X / bandwidths)) * pattern


def local_weights(X, pattern, sharpness=2.0):
    squared = squared_distances(X)
    widths = (squared * pattern).sum(axis=1) / pattern.sum(axis=1)
    return np.exp(-sharpness * 2 * squared / (widths[:, None] + widths)) * pattern


def knn_pattern(X, k):
    if k is None:
        return ~np.eye(len(X), dtype=bool)
    nearest = np.argsort(squared_distances(X), axis=1)[:, 1 : k + 1]
    pattern = np.zeros((len(X), len(X)), bool)
    np.put_along_axis(pattern, nearest, True, axis=1)
    return pattern | pattern.T


def harmonic(W, y, epsilon, n_classes=None):
    P = epsilon / len(W) + (1 - epsilon) * W / W.sum(axis=1, keepdims=True)
    F, U = one_hot(y, n_classes), y < 0
    F[U] = np.linalg.solve(np.eye(U.sum()) - P[U][:, U], P[U][:, ~U] @ F[~U])
    return F


def folds(W, y, epsilon):
    """The held-out scores, and the mean solution over the folds."""
    rows = np.flatnonzero(y >= 0)
    solutions = [harmonic(W, hidden(y, t), epsilon, y.max() + 1) for t in rows]
    return np.array([F[t] for F, t in zip(solutions, rows, strict=True)]), np.mean(solutions, 0)


def entropy(F):
    return -(F * np.log2(np.maximum(F, 1e-300))).sum(axis=1)


def objective(W, y, gamma, epsilon, loss="squared"):
    held_out, mean = folds(W, y, epsilon)
    targets = one_hot(y)[y >= 0]
    own = (held_out * targets).sum(axis=1)
    losses = {
        "squared": lambda: ((held_out - targets) ** 2).sum() / 2,
        "absolute": lambda: (1 - own).sum(),
        "log": lambda: -np.log(own).sum(),
    }
    return gamma * losses[loss]() + (1 - gamma) * entropy(mean[y < 0]).sum()


def cmn(F, y):
    return (F * (one_hot(y, F.shape[1]).sum(axis=0) + 1) / F[y < 0].sum(axis=0)).argmax(axis=1)


def central_differences(function, point, step=1e-5):
    steps = step * np.eye(len(point))
    return np.array([(function(point + h) - function(point - h)) / (2 * step) for h in steps])
