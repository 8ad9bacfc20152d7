"""How much work `GraphClassifier` does at each level of effort."""

from dataclasses import dataclass

from labelgraph.auto.arena import NARROW


@dataclass(frozen=True)
class Effort:
    # The size of the sample on which candidates are screened.
    n_unlabeled: int
    n_labels: int
    neighbor_counts: tuple[int, ...]
    learning_folds: int
    learning_rounds: int
    # How many graphs go on to all rows, when that is more than the sample.
    n_graphs: int
    # What one step of the screening may spend beyond its best choice, in a candidate's `cost`.
    budget: float


# A budget of 4e6 is about a second. It affords every candidate at 1,000 rows and 100 labels.
EFFORTS = {
    "low": Effort(1500, 300, (NARROW,), 0, 0, 1, 2e6),
    "medium": Effort(2000, 400, (NARROW, 30), 4, 4, 2, 4e6),
    "high": Effort(8000, 1000, (NARROW, 5, 30), 8, 6, 4, 4e8),
}
