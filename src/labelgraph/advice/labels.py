"""What the held-out labels say of each label and of each class. It works for every classifier."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from labelgraph.inference.fit import Fit
from labelgraph.select.blend import Sharpness, spread_of
from labelgraph.select.classes import ClassFit
from labelgraph.trust.suspicion import suspicion


def suspect_labels(fit: Fit) -> pd.DataFrame:
    labels, held_out = fit.labels, fit.held_out
    if not isinstance(fit, ClassFit):
        # A single method's distributions are often nearly flat, or nearly certain.
        (factor,) = Sharpness(held_out[None], labels.given, spread_of(held_out[None])).factors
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

    found, guessed = counted(guesses[guesses == labels.given]), counted(guesses)
    columns = {
        "labels": labels.counts,
        "predictions": counted(fit.distributions.argmax(axis=1)[labels.unlabeled]),
        "precision": found / np.maximum(guessed, 1),
        "recall": found / np.maximum(labels.counts, 1),
    }
    return pd.DataFrame(columns, pd.Index(labels.classes, name="class"))
