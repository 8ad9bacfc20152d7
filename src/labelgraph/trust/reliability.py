"""How often a prediction of a given confidence is right, as far as the held-out labels can tell.

The chance is σ(a + b·logit(confidence)). A few labels leave a and b uncertain, so a grid of such
curves is kept, each with its posterior weight. Reading the curves at the confidences of the
unlabelled rows allows for labels that are harder or easier than those rows.

The constants were set on the tuning sets of `benchmarks.panel`.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, logit, ndtri, softmax
from scipy.stats import beta

from labelgraph._core.threads import chunks, parallel_map
from labelgraph.labels.classes import Labels
from labelgraph.storage.records import stored
from labelgraph.trust.novelty import largest

# Before any label is seen, a and log b are normal, round 0, with these deviations.
_OFFSET_SPREAD, _SLOPE_SPREAD = 0.5, 0.3
# A fit is right more often than its folds. Its odds grow as this power of its share of labels.
_LEARNING_POWER = 0.3
# Labels that were chosen for being hard are wrong more often than even their confidence says. The
# odds are raised by this power of how much more confident the unlabelled rows are.
_SELECTION_POWER = 0.3
# The accepted rows may miss their target by this share of the errors that it allows: a target of
# 95% should give at least 92%.
_SLACK = 0.6
# The chance of a wider miss, if the curves were the whole truth.
_RISK = 0.02
# Labels of one group are taken to agree in being right or wrong at least this much.
_LEAST_CORRELATION = 0.1
# Labels that are plainly no random sample say no more than this many random ones would.
_WORTH_IF_NOT_RANDOM = 8
# Held-out labels are predicted from each other, so their errors go together. For the interval, each
# counts as this much of an independent one.
_WORTH = 0.7
# Confidences are read in this many runs, which bounds the work on millions of rows.
_RUNS = 400
# Labels to weigh at a time: few enough for the cache.
_RUN_LABELS = 64

# The grid, in deviations. It is finest in the middle, where many labels put all the weight.
_STEPS = np.sinh(np.linspace(-3, 3, 41)) / 3
_OFFSET_STEPS, _SLOPE_STEPS = (grid.reshape(-1, 1) for grid in np.meshgrid(_STEPS, _STEPS[::2]))
_LOG_PRIOR = (
    np.log(np.outer(np.gradient(_STEPS[::2]), np.gradient(_STEPS))).ravel()
    - (_OFFSET_STEPS**2 + _SLOPE_STEPS**2).ravel() / 2
)


def _log_odds(confidence: np.ndarray, n_labels: float) -> np.ndarray:
    """A row for each curve. However many labels were right, the next might have been wrong."""
    doubt = 1 / (n_labels + 2)
    odds = logit(doubt + (1 - 2 * doubt) * confidence)
    return _OFFSET_SPREAD * _OFFSET_STEPS + np.exp(_SLOPE_SPREAD * _SLOPE_STEPS) * odds


def _runs(count: int) -> np.ndarray:
    """The bounds of at most `_RUNS` runs of about equal length."""
    return np.linspace(0, count, min(count, _RUNS) + 1).astype(int)


def _copies(units: np.ndarray, surprises: np.ndarray) -> float:
    """How many labels count as one, given how alike the surprises within each group are."""
    size = np.bincount(units)[units].mean()
    measured = np.sum(np.bincount(units, surprises) ** 2) / max(surprises @ surprises, 1e-300)
    return float(np.clip(measured, 1 + _LEAST_CORRELATION * (size - 1), size))


@dataclass(eq=False)
class Reliability:
    """`posterior` weighs the curves. The labels are worth `n_labels` independent ones."""

    posterior: np.ndarray
    lift: float
    n_labels: float

    @classmethod
    def of(
        cls, labels: Labels, held_out: np.ndarray, shares: np.ndarray, usual: float, is_random: bool
    ) -> "Reliability":
        """From held-out labels, for rows with these class `shares` and this `usual` confidence."""
        confidence, right = held_out.max(axis=1), held_out.argmax(axis=1) == labels.given
        holdout, weights = labels.holdout, shares[labels.given] / labels.counts[labels.given]
        # Scaled so that they sum to the number of equal, independent labels that they are worth.
        weights *= weights.sum() / (weights @ weights) / _copies(holdout.units, right - confidence)
        if not is_random:
            weights *= min(1, _WORTH_IF_NOT_RANDOM / weights.sum())

        def evidence_of(part: slice) -> np.ndarray:
            log_odds = _log_odds(confidence[part], weights.sum())
            return log_expit(np.where(right[part], log_odds, -log_odds)) @ weights[part]

        evidence = sum(parallel_map(evidence_of, chunks(len(right), _RUN_LABELS)))
        kept = 1 - 1 / (holdout.per_class or max(2, holdout.n_units))
        odds = logit(np.clip([usual, confidence.mean()], 0.01, 0.99))
        lift = max(-_LEARNING_POWER * np.log(kept), _SELECTION_POWER * (odds[0] - odds[1]))
        return cls(softmax(_LOG_PRIOR + evidence), lift, weights.sum())

    def _leading(self, ranked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Counts of the most confident rows, and the accuracy of so many under each curve."""
        bounds = _runs(len(ranked))
        middles = ranked[(bounds[:-1] + bounds[1:]) // 2]
        right = expit(_log_odds(middles, self.n_labels) + self.lift) * np.diff(bounds)
        return bounds[1:], right.cumsum(axis=1) / bounds[1:]

    def curve(self, confidence: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Counts of the most confident rows, their expected accuracy, and a cautious one."""
        counts, accuracy = self._leading(np.sort(confidence)[::-1])
        weights = np.broadcast_to(self.posterior[:, None], accuracy.shape)
        low = np.quantile(accuracy, _RISK, axis=0, weights=weights, method="inverted_cdf")
        expected = self.posterior @ accuracy
        # Even under the true curve, a few rows may be unlucky.
        luck = ndtri(_RISK) * np.sqrt(expected * (1 - expected) / counts)
        return counts, expected, expected - np.hypot(expected - low, luck)

    def chances(self, confidence: np.ndarray) -> np.ndarray:
        """How likely a prediction of each confidence is to be right."""
        grid = np.linspace(0, 1, _RUNS + 1)
        chances = self.posterior @ expit(_log_odds(grid, self.n_labels) + self.lift)
        return np.interp(confidence, grid, chances)

    def estimate(self, confidence: np.ndarray) -> tuple[float, tuple[float, float]]:
        """The accuracy to expect on these rows, and Jeffreys' 95% interval round it."""
        estimate = float(self.posterior @ self._leading(np.sort(confidence))[1][:, -1])
        count = _WORTH * self.n_labels
        right = estimate * count
        low, high = beta.ppf([0.025, 0.975], right + 0.5, count - right + 0.5)
        return estimate, (float(min(low, estimate)), float(max(high, estimate)))

    def bar(self, confidence: np.ndarray, target: float) -> float:
        """The least confidence down to which these rows can be expected to reach the target."""
        if len(confidence) == 0:
            return np.inf
        counts, expected, cautious = self.curve(confidence)
        reaches = (expected >= target) & (cautious >= target - _SLACK * (1 - target))
        count = counts[reaches].max(initial=0)
        if count == len(confidence):
            # A new row may be less confident than all of these, and still reach the target.
            return float(min(confidence.min(), target))
        # Rows of equal confidence go together, so that their order cannot matter.
        refused = np.sort(confidence)[-count - 1]
        return float(confidence[confidence > refused].min(initial=np.inf))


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
