"""How often a prediction of a given confidence is right, as far as the held-out labels can tell.

The chance is σ(a + b·logit(confidence)). A few labels leave a and b uncertain, so a grid of such
curves is kept, each with its posterior weight. Reading the curves at the confidences of the
unlabelled rows allows for labels that are harder or easier than those rows.

The constants were set on the tuning sets of `benchmarks.panel`.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, logit, softmax
from scipy.stats import beta

# Before any label is seen, a and log b are normal, round 0, with these deviations.
_OFFSET_SPREAD, _SLOPE_SPREAD = 0.6, 0.35
# A fit is right more often than its folds. Its odds grow as this power of its share of labels.
_LEARNING_POWER = 0.3
# The accepted rows may miss their target by this share of the errors that it allows, with at
# most this chance: at a target of 95%, they are under 92% at most one time in ten.
_SLACK, _RISK = 0.6, 0.1
# No few labels can vouch for a confidence beyond this.
_SUREST = 0.999
# Confidences are read in this many runs, which bounds the work on millions of rows.
_RUNS = 400

_STEPS = np.linspace(-3.5, 3.5, 29)
_OFFSET_STEPS, _SLOPE_STEPS = (grid.reshape(-1, 1) for grid in np.meshgrid(_STEPS, _STEPS[::2]))


def _log_odds(confidence: np.ndarray) -> np.ndarray:
    """A row for each curve."""
    odds = logit(np.clip(confidence, 1 - _SUREST, _SUREST))
    return _OFFSET_SPREAD * _OFFSET_STEPS + np.exp(_SLOPE_SPREAD * _SLOPE_STEPS) * odds


def _runs(count: int) -> np.ndarray:
    """The bounds of at most `_RUNS` runs of about equal length."""
    return np.linspace(0, count, min(count, _RUNS) + 1).astype(int)


@dataclass(eq=False)
class Reliability:
    """`posterior` weighs the curves. The labels are worth `n_labels` independent ones."""

    posterior: np.ndarray
    lift: float
    n_labels: float

    @classmethod
    def of(
        cls, confidence: np.ndarray, right: np.ndarray, weights: np.ndarray, kept: float
    ) -> "Reliability":
        """From held-out labels, each with the weight of its evidence, in folds that `kept` a share."""
        log_odds = _log_odds(confidence)
        evidence = log_expit(np.where(right, log_odds, -log_odds)) @ weights
        prior = -(_OFFSET_STEPS**2 + _SLOPE_STEPS**2)[:, 0] / 2
        return cls(softmax(prior + evidence), -_LEARNING_POWER * np.log(kept), weights.sum())

    def _leading(self, ranked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Counts of the most confident rows, and the accuracy of so many under each curve."""
        bounds = _runs(len(ranked))
        middles = ranked[(bounds[:-1] + bounds[1:]) // 2]
        right = expit(_log_odds(middles) + self.lift) * np.diff(bounds)
        return bounds[1:], right.cumsum(axis=1) / bounds[1:]

    def curve(self, confidence: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Counts of the most confident rows, their expected accuracy, and a cautious one."""
        counts, accuracy = self._leading(np.sort(confidence)[::-1])
        weights = np.broadcast_to(self.posterior[:, None], accuracy.shape)
        cautious = np.quantile(accuracy, _RISK, axis=0, weights=weights, method="inverted_cdf")
        return counts, self.posterior @ accuracy, cautious

    def estimate(self, confidence: np.ndarray) -> tuple[float, tuple[float, float]]:
        """The accuracy to expect on these rows, and Jeffreys' 95% interval round it."""
        estimate = float(self.posterior @ self._leading(np.sort(confidence))[1][:, -1])
        right = estimate * self.n_labels
        low, high = beta.ppf([0.025, 0.975], right + 0.5, self.n_labels - right + 0.5)
        return estimate, (float(min(low, estimate)), float(max(high, estimate)))

    def accepted(self, confidence: np.ndarray, target: float) -> np.ndarray:
        """The largest set of the most confident rows that can be expected to reach the target."""
        if len(confidence) == 0:
            return np.zeros(0, bool)
        counts, expected, cautious = self.curve(confidence)
        reaches = (expected >= target) & (cautious >= target - _SLACK * (1 - target))
        count = counts[reaches].max(initial=0)
        # Rows of equal confidence go together, so that their order cannot matter.
        return confidence > (np.sort(confidence)[-count - 1] if count < len(confidence) else -1)
