"""The second paper's methods, and those beyond it."""

import numpy as np

from tests.reference.harmonic import one_hot, squared_distances


def importance(F, criterion, among=None):
    among = np.ones(len(F), bool) if among is None else among
    live = among & (F.sum(axis=1) > 0)
    p, c = F[live] / F[live].sum(axis=1, keepdims=True), F.shape[1]
    ordered = np.sort(p, axis=1)
    value = {
        "minmax": 1 - ordered[:, 0] / ordered[:, -1],
        "ambiguity": 1 - ordered[:, -2] / ordered[:, -1],
        "kld": (p * np.log(np.maximum(c * p, 1e-300))).sum(axis=1),
        "variance": ((p - 1 / c) ** 2).sum(axis=1),
    }[criterion]
    omega = np.ones(len(F))
    omega[live] = value / value.max(initial=1e-300) if criterion in ("kld", "variance") else value
    return omega


def fixed_point(step, F):
    for _ in range(50_000):
        previous, F = F, step(F)
        if np.abs(F - previous).max() < 1e-12:
            return F
    raise AssertionError("the reference did not settle")


def grf_with_importance(W, y, criterion, epsilon):
    def step(F):
        weighted = W * importance(F, criterion, y < 0)
        mean = weighted @ F / np.maximum(weighted.sum(axis=1, keepdims=True), 1e-300)
        new = 0.1 * F + 0.9 * ((1 - epsilon) * mean + epsilon * F.mean(axis=0))
        return np.where(y[:, None] < 0, new, F)

    return fixed_point(step, one_hot(y))


def normalized_weights(W):
    root = np.sqrt(W.sum(axis=1))
    return W / root / root[:, None]


def spreading(W, y, alpha, criterion=None):
    S, Y = normalized_weights(W), one_hot(y)
    if criterion is None:
        return (1 - alpha) * np.linalg.solve(np.eye(len(W)) - alpha * S, Y)

    def step(F):
        omega = importance(F, criterion)[:, None]
        return alpha * (omega * (S @ F) + (1 - omega) * F) + (1 - alpha) * Y

    return fixed_point(step, Y)


def pgp(W, y, alpha, criterion=None):
    degree = W.sum(axis=1)
    omega = np.ones(len(W)) if criterion is None else importance(pgp(W, y, alpha), criterion)
    columns = []
    for label in range(y.max() + 1):
        q = degree * (y == label) / degree[y == label].sum()
        P = (1 - alpha) * W / degree[:, None] * (y < 0)
        P = (P + np.outer(1 - P.sum(axis=1), q)) * omega
        P /= P.sum(axis=1, keepdims=True)
        columns.append((y == label).sum() * fixed_point(P.T.dot, q))
    return np.column_stack(columns)


def measure_propagation(W, y, mu, nu, alpha):
    A, Y = mu * (W + alpha * np.eye(len(W))), one_hot(y)
    g = A.sum(axis=1, keepdims=True)

    def p_of(q):
        p = np.exp(A @ np.log(q) / (nu + g))
        return p / p.sum(axis=1, keepdims=True)

    uniform = np.full(Y.shape, 1 / Y.shape[1])
    return p_of(fixed_point(lambda q: (Y + A @ p_of(q)) / ((y >= 0)[:, None] + g), uniform))


def anchor_graph(X, y, anchors, gamma):
    squared = squared_distances(np.vstack([X, anchors]))[: len(X), len(X) :]
    third = np.sort(squared, axis=1)[:, 2:3]
    Z = np.exp(-squared / np.sqrt(third).mean() ** 2) * (squared <= third)
    Z /= Z.sum(axis=1, keepdims=True)
    T, known = Z.T @ Z, Z[y >= 0]
    R = T - T @ np.diag(1 / Z.sum(axis=0)) @ T
    matrix = known.T @ known + gamma * R + 1e-6 * np.eye(len(T))
    F = Z @ np.linalg.solve(matrix, known.T @ one_hot(y)[y >= 0])
    return F / F.sum(axis=0)


def green(W, power, tau):
    degree, N = W.sum(axis=1), np.eye(len(W)) - normalized_weights(W)
    inverse = np.linalg.inv(N + tau * np.eye(len(W))) if tau else np.linalg.pinv(N, 1e-12, True)
    G = np.linalg.matrix_power(inverse, power) / np.sqrt(np.outer(degree, degree))
    return G - degree @ G / degree.sum()


def poisson(W, y):
    Y = one_hot(y)[y >= 0]
    return green(W, 1, 0)[:, y >= 0] @ (Y - Y.mean(axis=0))


def matern(W, y, power, tau, noise, scale_rows=None):
    G, L = green(W, power, tau), y >= 0
    G = G / G.diagonal()[L if scale_rows is None else scale_rows].mean() + 1
    return G[:, L] @ np.linalg.solve(G[L][:, L] + noise * np.eye(L.sum()), one_hot(y)[L])


def nonsmoothness(W, y):
    between, given = W[y >= 0][:, y >= 0], y[y >= 0]
    return between[given[:, None] != given].sum() / between.sum()
