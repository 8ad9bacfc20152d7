"""A fixed sample of a table's rows, and the statistics of its columns."""

import numpy as np

from labelgraph._core.validation import Table


def fixed_sample(n_rows: int, most: int) -> np.ndarray:
    """The ascending positions of at most so many random rows. Every call gives the same ones."""
    return np.sort(np.random.default_rng(0).choice(n_rows, min(n_rows, most), replace=False))


def moments(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and variance."""
    rows = table.astype(float)
    if isinstance(rows, np.ndarray):
        return rows.mean(axis=0), rows.var(axis=0)
    means = rows.mean(axis=0)
    return means, np.maximum((rows * rows).mean(axis=0) - means**2, 0)
