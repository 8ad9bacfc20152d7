"""Which labels look wrong."""

import numpy as np

from labelgraph._core.labels import Labels

# A label looks wrong once its rival is this many times as likely, after the allowances below, times
# the root of the number of rivals. On the tuning sets of `benchmarks.panel`, that held for 3% of
# the true labels.
_CLEAR_ODDS = 3.3


def suspicion(labels: Labels, held_out: np.ndarray) -> np.ndarray:
    """From each label's calibrated held-out distribution. Above 0.5, the label looks wrong."""
    given, rows = labels.given, np.arange(len(labels.given))
    own, others = held_out[rows, given], held_out.copy()
    others[rows, given] = -1
    rival = others.argmax(axis=1)
    # A rare class is unlikely everywhere, which is no evidence against its labels.
    rarity = np.minimum(1, labels.counts[given] / np.maximum(labels.counts[rival], 1))
    # Nor is being missed, in a class whose other labels are missed too. A class starts as if it had
    # half a label of the usual ease.
    ease = np.bincount(given, own)[given] - own + own.mean() / 2
    ease /= labels.counts[given] - 0.5
    against = (others[rows, rival] * rarity * ease / _CLEAR_ODDS) ** 2 / (len(labels.classes) - 1)
    return against / np.maximum(against + own**2, 1e-300)
