"""The non-smoothness ns_l: how much of the weight between labelled rows joins different classes."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp


@dataclass(eq=False)
class Gate:
    n_edges: int
    nonsmoothness: float
    without_each: np.ndarray  # ns_l with each label hidden in turn

    @classmethod
    def of(cls, between_labels: sp.csr_array, codes: np.ndarray) -> "Gate":
        entries = between_labels.tocoo()
        weights = entries.data / entries.data.max(initial=1e-300)
        crossing = weights * (codes[entries.row] != codes[entries.col])
        # One more slot, of no label, gives the value with nothing hidden.
        cut, total = (
            part.sum() - 2 * np.bincount(entries.row, part, len(codes) + 1)
            for part in (crossing, weights)
        )
        ratios = np.divide(cut, total, out=np.zeros(len(cut)), where=total > 1e-12 * total[-1])
        return cls(entries.nnz // 2, float(ratios[-1]), ratios[:-1])
