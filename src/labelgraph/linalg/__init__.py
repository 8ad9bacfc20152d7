"""The random walk on a graph, the linear systems on it, and their solvers."""
