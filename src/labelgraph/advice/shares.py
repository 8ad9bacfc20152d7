"""Each class's share of the rows: the mean prediction, corrected by the errors on random labels."""

import numpy as np
import pandas as pd
from scipy.stats import chi2, t

from labelgraph._core.exceptions import InputError
from labelgraph.select.classes import ClassFit
from labelgraph.trust.arrivals import ranks_among

# Among fewer labels than the least, chosen ones cannot be told from random ones. So many are asked
# for, which gives a share to within about five points if the model is 90% right.
_LEAST_LABELS, _ASKED_LABELS = 30, 100
# Random labels fail each of the checks with about this chance, or at this many standard errors.
_BY_CHANCE, _STANDARD_ERRORS = 0.001, 3.3
# Labels that pass a check with less chance than this may still have been chosen by their classes.
_MAY_BE_CHOSEN = 0.1
# Labels do not count if rows that were added elsewhere could move a share by more than this.
_MOST_DRIFT = 0.05
# Held-out predictions are not quite those of other rows: their mean rank of confidence may differ
# by the first of these, and the mean of a class by the second.
_RANK_SLACK, _MEAN_SLACK = 0.08, 0.003
# With fewer groups of labels than this, a model without one group is too unlike the whole model.
_LEAST_GROUPS = 20
# The interval allows for this many more errors than were seen, which matters for a rare class.
_UNSEEN_ERRORS = 1.0
# The correction is noisy, so the share, though not its interval, goes this much of the way back to
# the mean prediction. On the tuning sets of benchmarks.panel that took a tenth off the error.
_SHRINKAGE = 0.4
_SIMULATIONS = 100


class _Evidence:
    """A fit's labels beside its unlabelled rows. A `sample` holds positions among the labels."""

    def __init__(self, fit: ClassFit) -> None:
        self.fit, self.labels, self.arrivals = fit, fit.labels, fit.known_arrivals
        self.is_open = is_open = fit.labels.unlabeled
        self.n_open = np.count_nonzero(is_open)
        self.mean = is_open @ fit.scores / self.n_open
        self.variance = np.einsum("i,ij,ij->j", is_open, fit.scores, fit.scores) / self.n_open
        self.variance = np.maximum(self.variance - self.mean**2, 0)
        self.units = fit.grouped_labels.holdout.units
        self.is_comparable = fit.is_judged and self.units.max() + 1 >= _LEAST_GROUPS
        degree, confidence = fit.graph.walk.degree, fit.scores.max(axis=1)
        self.degree_ranks = ranks_among(degree[fit.labels.indices], degree)
        self.held_out_ranks = ranks_among(fit.held_out.max(axis=1), confidence[is_open])

    def random_labels(self) -> np.ndarray:
        """The latest labels that pass for random, both update by update and all together."""
        updates = self.arrivals.updates
        batches = [np.flatnonzero(updates == number) for number in np.unique(updates)]
        batches = [batch for batch in batches if not self._were_chosen(batch)]
        while batches and self._were_chosen(np.concatenate(batches)):
            del batches[0]
        return np.concatenate([updates[:0], *batches])

    def _were_chosen(self, sample: np.ndarray) -> bool:
        ranks = self.arrivals.ranks[sample]
        first = sample[np.isnan(ranks)]
        return (
            (len(first) > 0 and not self.fit.labels_are_random)
            # Suggested rows are doubtful and typical.
            or _are_off(ranks[~np.isnan(ranks)])
            or (self.is_comparable and _are_off(self.held_out_ranks[first], _RANK_SLACK))
            or _are_off(self.degree_ranks[sample])
            or self._evenness(sample) < _BY_CHANCE
            or self._fairness(sample) < _BY_CHANCE
            or self._contradict_the_prior(sample)
            or self.arrivals.drift(self.fit.graph.walk, self.labels.indices[sample]) > _MOST_DRIFT
            or self._favour_some_groups(sample)
        )

    def _evenness(self, sample: np.ndarray) -> float:
        """The chance that random labels of equally large classes are this even."""
        counts = np.bincount(self.labels.given[sample], minlength=len(self.mean))
        if counts.min() == 0:
            return 1.0
        return chi2.cdf((counts.var() * len(counts) + 0.5) / counts.mean(), len(counts) - 1)

    def _contradict_the_prior(self, sample: np.ndarray) -> bool:
        if self.fit.prior is None:
            return False
        counts = np.bincount(self.labels.given[sample], minlength=len(self.mean))
        expected = len(sample) * self.fit.class_sizes
        surprise = np.sum((counts - expected) ** 2 / (expected + 1))
        return chi2.sf(surprise, len(counts) - 1) < _BY_CHANCE

    def _fairness(self, sample: np.ndarray) -> float:
        """The chance that the predictions of random labels favour some classes this much."""
        if not self.is_comparable:
            return 1.0
        gaps = np.abs(self.fit.held_out[sample].mean(axis=0) - self.mean)
        # The second term keeps one row of a rare class from counting as a great surprise.
        variance = self.variance * (1 / len(sample) + 1 / self.n_open) + 1 / len(sample) ** 2
        surprise = np.sum(np.maximum(gaps - _MEAN_SLACK, 0) ** 2 * (1 - self.mean) / variance)
        return chi2.sf(surprise, len(gaps) - 1)

    def _favour_some_groups(self, sample: np.ndarray) -> bool:
        if (groups := self.fit.groups) is None:
            return False

        def pairs(rows: np.ndarray) -> float:
            return np.sum(np.unique(groups[rows], return_counts=True)[1] ** 2.0)

        rng = np.random.default_rng(0)
        usual = [pairs(rng.choice(len(groups), len(sample), False)) for _ in range(_SIMULATIONS)]
        return pairs(self.labels.indices[sample]) > np.mean(usual) + 5 * np.std(usual) + 2

    def among_open_rows(self, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The shares of the unlabelled rows, and the half-widths of their intervals."""
        truth, guesses, n = self.labels.one_hot[sample], self.fit.held_out[sample], len(sample)
        seen, guessed = truth - truth.mean(axis=0), guesses - guesses.mean(axis=0)
        covariance = np.sum(seen * guesses)
        # The weight of the predictions, and how much of a change in a share they would show.
        weight = np.clip(covariance / (np.sum(guessed**2) or 1), 0, 1.2) * self.is_comparable
        response = np.clip(covariance / (np.sum(seen**2) or 1), 0.01, 1)
        gaps = self.mean - guesses.mean(axis=0)
        shares = truth.mean(axis=0) + weight * gaps
        errors = np.sum((seen - weight * guessed) ** 2, axis=0) + _UNSEEN_ERRORS
        expected = n * (self.mean * (1 - self.mean) - self.variance)
        variance = np.maximum(errors, (errors + expected) / 2) / (n - 2) * (1 / n + 1 / self.n_open)
        margins = t.ppf(0.975, n - 2) * np.sqrt(variance)
        if min(self._evenness(sample), self._fairness(sample)) < _MAY_BE_CHOSEN:
            # Chosen labels tell only how each class is predicted, and nothing of its size.
            margins = (margins + np.abs(gaps) * (1 - weight * response)) / response
        return shares, margins + self._drift(sample, response)

    def _drift(self, sample: np.ndarray, response: float) -> np.ndarray | float:
        """How much the shares may differ because added rows have fewer or more of the labels."""
        starts, fit = self.arrivals.starts, self.fit
        if len(starts) == 1:
            return 0.0
        sizes = np.diff([*starts, len(fit.scores)])
        sampled = np.histogram(self.labels.indices[sample], [*starts, len(fit.scores)])[0]
        weights = (sizes / sizes.sum() - sampled / len(sample)) / sizes
        novel = max(0, weights @ np.add.reduceat(fit.far_from_labels, starts, dtype=float))
        return np.abs(weights @ np.add.reduceat(fit.scores, starts)) / response + novel * self.mean


def _are_off(ranks: np.ndarray, slack: float = 0) -> bool:
    """Whether ranks, which would be uniform for random rows, lie too high or too low."""
    error = np.sqrt(1 / (12 * max(1, len(ranks))))
    return len(ranks) > 0 and abs(ranks.mean() - 0.5) > _STANDARD_ERRORS * error + slack + 0.01


def _too_few(n_random: int, n_labels: int, n_open: int) -> InputError:
    cause = f"there are only {n_labels}"
    if n_random < n_labels:
        cause = (
            f"{n_labels - n_random:,} of the {n_labels:,} labels look chosen. Labels do not count "
            "if they were suggested, are equally many for each class, come from a few groups, "
            "contradict the classes' prior, or are unlike the rows that were added later"
        )
    count = min(_ASKED_LABELS, n_open)
    return InputError(
        f"The shares need labels of random rows (at least {_LEAST_LABELS}), and {cause}.",
        f"Label {count} random rows of those that have no label, and give them to update().",
        flags=f"Label {count} random rows: --suggest SHEET --random --count {count} writes them "
        "out, and `labelgraph update` reads them back.",
    )


def class_shares(fit: ClassFit) -> pd.DataFrame:
    labels = fit.labels
    n_labels, n_open = len(labels.indices), labels.n_rows - len(labels.indices)
    shares, margins = np.zeros((2, len(labels.classes)))
    if n_open:
        if n_labels < _LEAST_LABELS:
            raise _too_few(n_labels, n_labels, n_open)
        evidence = _Evidence(fit)
        if len(sample := evidence.random_labels()) < _LEAST_LABELS:
            raise _too_few(len(sample), n_labels, n_open)
        shares, margins = evidence.among_open_rows(sample)
        low, high = shares - margins, shares + margins
        shares += np.clip(_SHRINKAGE * (evidence.mean - shares), -margins / 4, margins / 4)
        shares = np.maximum(shares, 0) / np.maximum(shares, 0).sum()
        bounds = np.clip([np.minimum(low, shares), np.maximum(high, shares)], 0, 1)
    else:
        bounds = np.array([shares, shares])
    columns = (labels.counts + n_open * np.vstack([shares, bounds])) / labels.n_rows
    return pd.DataFrame(columns.T, pd.Index(labels.classes, name="class"), ["share", "low", "high"])
