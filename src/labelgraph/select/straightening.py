"""A table's numbers as they were before `TableEncoder` drew in their tails.

Drawing them in helps every distance, but bends a line: a price that follows an area would no longer
be linear in it. So ridge regression is tried on both forms.
"""

from dataclasses import dataclass

import numpy as np

from labelgraph.graph.metric import Metric
from labelgraph.storage.records import stored
from labelgraph.tables.encoding import Encoding
from labelgraph.tables.parts import Number

# sinh of this is far beyond any real value, and its square is still finite.
_MOST_BEND = 100


@stored("straightening")
@dataclass(eq=False)
class Straightening:
    """Each of the standardised `columns` z becomes (sinh(slope·z + offset) - center) / spread."""

    columns: np.ndarray
    slope: np.ndarray
    offset: np.ndarray
    center: np.ndarray
    spread: np.ndarray

    @classmethod
    def of(
        cls, encoding: Encoding | None, metric: Metric, rows: np.ndarray
    ) -> "Straightening | None":
        """Scaled to suit some standardised rows. It is None if no column was bent."""
        if encoding is None or metric.center is None:
            return None
        bent = {
            int(np.argmax(encoding.sources == at)): part
            for at, part in enumerate(encoding.parts)
            if isinstance(part, Number) and part.knee is not None
        }
        if not bent:
            return None
        columns = np.array(list(bent))
        slope = 1 / (metric.scale[columns] * [part.scale for part in bent.values()])
        offset = slope * metric.center[columns] + [part.center for part in bent.values()]
        unscaled = cls(columns, slope, offset, np.zeros(len(bent)), np.ones(len(bent)))
        straight = unscaled(rows)[:, columns]
        # A column that is constant on these rows shows no scale; 1 is that of its knee.
        spread = np.where(np.ptp(straight, axis=0) > 0, straight.std(axis=0), 1)
        return cls(columns, slope, offset, straight.mean(axis=0), spread)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        bends = np.clip(rows[:, self.columns] * self.slope + self.offset, -_MOST_BEND, _MOST_BEND)
        rows = rows.copy()
        rows[:, self.columns] = (np.sinh(bends) - self.center) / self.spread
        return rows
