"""What the held-out labels say of each label and of each class. It works for every classifier."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from labelgraph.inference.fit import Fit
from labelgraph.labels.classes import Labels
from labelgraph.select.blend import TemperatureScaling, spread_of
from labelgraph.select.classes import ClassFit
from labelgraph.trust.arrivals import ranks_among

# A label looks wrong once its rival is this many times as likely, after the allowances below, times
# the root of the number of rivals. On the tuning sets of `benchmarks.panel`, that held for 3% of
# the true labels.
_CLEAR_ODDS = 3.3
# A class is rare if it has less than this part of an equal share of the rows.
_RARE = 1 / 3
# Fewer labels than this say nothing of how their class is ranked.
_LEAST_RANKED = 3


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


def suspect_labels(fit: Fit) -> pd.DataFrame:
    labels, held_out = fit.labels, fit.held_out
    if not isinstance(fit, ClassFit):
        # A single method's distributions are often nearly flat, or nearly certain.
        (factor,) = TemperatureScaling(
            held_out[None], labels.given, spread_of(held_out[None])
        ).factors
        held_out = softmax(factor * held_out, axis=1)
    table = pd.DataFrame(
        {
            "row": labels.indices,
            "label": labels.classes[labels.given],
            "held_out_prediction": labels.classes[fit.held_out.argmax(axis=1)],
            "suspicion": suspicion(labels, held_out) if len(held_out) else [],
        }
    )
    return table.sort_values("suspicion", ascending=False, kind="stable", ignore_index=True)


def class_report(fit: Fit) -> pd.DataFrame:
    labels, guesses = fit.labels, fit.held_out.argmax(axis=1)

    def counted(codes: np.ndarray) -> np.ndarray:
        return np.bincount(codes, minlength=len(labels.classes))

    found, weights = counted(guesses[guesses == labels.given]), np.ones(len(labels.classes))
    if isinstance(fit, ClassFit):
        # A class whose labels were sought out has fewer of the rows, and so a lower precision.
        weights = fit.class_sizes / np.maximum(labels.counts, 1)
    guessed = np.bincount(guesses, weights[labels.given], len(weights))
    columns = {
        "labels": labels.counts,
        "predictions": counted(fit.distributions.argmax(axis=1)[labels.unlabeled]),
        "precision": found * weights / np.where(guessed > 0, guessed, 1),
        "recall": found / np.maximum(labels.counts, 1),
    }
    return pd.DataFrame(columns, pd.Index(labels.classes, name="class"))


def rare_classes(fit: ClassFit) -> pd.DataFrame:
    """How well the held-out labels of each rare class are ranked, the rarest first.

    `auc` is the chance that a row of the class comes before another row. `first_tenth` is the share
    of the class among the tenth of the rows that are likeliest to have it.
    """
    labels, sizes, lines = fit.labels, fit.class_sizes, {}
    is_rare = (sizes < _RARE / len(sizes)) & (labels.counts >= _LEAST_RANKED) & fit.is_judged
    for code in sorted(np.flatnonzero(is_rare), key=sizes.__getitem__):
        own, chances = labels.given == code, fit.held_out[:, code]
        weights = (sizes / np.maximum(labels.counts, 1))[labels.given]
        cut = np.quantile(chances, 0.9, weights=weights, method="inverted_cdf")
        auc = ranks_among(chances[own], chances[~own]).mean()
        lines[labels.classes.tolist()[code]] = sizes[code], auc, np.mean(chances[own] > cut)
    return pd.DataFrame.from_dict(lines, "index", columns=["share", "auc", "first_tenth"])
