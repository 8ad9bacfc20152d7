"""The estimated accuracy of a fit, from the labels that were held out."""

from dataclasses import dataclass

import numpy as np

from labelgraph._core.labels import Labels
from labelgraph.storage.records import stored
from labelgraph.trust.novelty import largest
from labelgraph.trust.reliability import Reliability


def confidences(labels: Labels, held_out: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Those of the unlabelled rows or, if there is none, of the held-out labels."""
    return largest(scores)[labels.unlabeled] if labels.unlabeled.any() else held_out.max(axis=1)


def estimated(
    reliability: Reliability, labels: Labels, confidence: np.ndarray, scores: np.ndarray
) -> tuple[float, tuple[float, float]]:
    estimate, (low, high) = reliability.estimate(confidence)
    # No label vouches for the rows of a class that has only a description.
    return estimate, (low * float(1 - scores[:, labels.counts == 0].sum() / len(scores)), high)


@stored("judging")
@dataclass(eq=False)
class Judging:
    """The labels that judged the blend, by position, and the group of every label."""

    judges: np.ndarray
    units: np.ndarray
    is_random: bool

    def reliability(self, labels: Labels, held_out: np.ndarray, scores: np.ndarray) -> Reliability:
        rows = labels.unlabeled if labels.unlabeled.any() else ~labels.unlabeled
        shares, usual = rows @ scores, confidences(labels, held_out, scores).mean()
        judges = Labels(labels.classes, labels.given, self.units).take(self.judges)
        return Reliability.of(judges, held_out[self.judges], shares, usual, self.is_random)
