"""The non-smoothness ns_l: how much of the weight between labelled rows joins different classes."""

from dataclasses import dataclass

import numpy as np

from labelgraph.inference.method import Task


@dataclass(eq=False)
class Gate:
    n_edges: int
    nonsmoothness: float
    without_each: np.ndarray  # ns_l with each label hidden in turn

    @classmethod
    def of(cls, task: Task) -> "Gate":
        entries = task.graph.weights_between(task.targets.rows).tocoo()
        codes = task.targets.values.argmax(axis=1)
        weights = entries.data / entries.data.max(initial=1e-300)
        crossing = weights * (codes[entries.row] != codes[entries.col])
        # Entry t leaves out label t's edges. The extra last entry leaves out none.
        cut, total = (
            part.sum() - 2 * np.bincount(entries.row, part, len(codes) + 1)
            for part in (crossing, weights)
        )
        ratios = np.divide(cut, total, out=np.zeros(len(cut)), where=total > 1e-12 * total[-1])
        return cls(entries.nnz // 2, float(ratios[-1]), ratios[:-1])
