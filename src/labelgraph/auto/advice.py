"""What to tell the user beside the predictions: which labels and classes to doubt, and why."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from labelgraph.auto.blend import Calibration
from labelgraph.auto.blend_fit import BlendFit
from labelgraph.auto.network import what_helped
from labelgraph.inference.fit import Fit
from labelgraph.trust.suspicion import suspicion

# More labels have stopped helping once the last two fifths of them have added less than a point,
# and each update has changed few predictions.
_RECENT_SHARE, _LEAST_GAIN, _FEW_CHANGES = 0.4, 0.01, 0.05
# More names than this would not be read.
_NAMED_CLASSES = 5


def suspect_labels(fit: Fit) -> pd.DataFrame:
    labels, held_out = fit.labels, fit.held_out
    if not isinstance(fit, BlendFit):
        # A single method's distributions are often nearly flat, or nearly certain.
        trial = Calibration.of(held_out, labels.given)
        held_out = softmax(trial.factors[trial.losses.sum(axis=1).argmin()] * held_out, axis=1)
    table = pd.DataFrame(
        {
            "row": labels.indices,
            "label": labels.classes[labels.given],
            "held_out_prediction": labels.classes[fit.held_out.argmax(axis=1)],
            "suspicion": suspicion(labels, held_out),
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
        "recall": found / labels.counts,
    }
    return pd.DataFrame(columns, pd.Index(labels.classes, name="class"))


def commonest_class(fit: BlendFit) -> tuple[object, float]:
    """The class that a blind guess should name, and how often that guess would be right."""
    labels, shares = fit.labels, fit.labels.frequencies
    were_chosen = labels.holdout.is_even or len(fit.progress) > 1 or not fit.labels_are_random
    if fit.prior is not None:
        shares = fit.prior / fit.prior.sum()
    elif were_chosen and labels.unlabeled.any():
        # Labels that are equal on purpose, suggested or in runs say little of the classes' sizes.
        shares = fit.scores.mean(axis=0)
    return labels.classes.tolist()[shares.argmax()], float(shares.max())


def _names(classes: pd.Index) -> str:
    more = f" and {count} more" if (count := len(classes) - _NAMED_CLASSES) > 0 else ""
    return ", ".join(map(repr, classes[:_NAMED_CLASSES].tolist())) + more


def _on_classes(fit: BlendFit) -> list[str]:
    report, lines = class_report(fit), []
    unused = (report["predictions"] == 0) & fit.labels.unlabeled.any()
    missed = (report["recall"] == 0) & (report["labels"] > 1) & ~unused & fit.is_judged
    if unused.any():
        lines.append(f"Never found among the unlabelled rows: {_names(report.index[unused])}.")
    if missed.any():
        lines.append(f"Never found when its labels are held out: {_names(report.index[missed])}.")
    return lines


def _on_progress(fit: BlendFit) -> list[str]:
    if len(fit.progress) < 3:
        return []
    counts, estimates, changes = np.array(fit.progress).T
    earlier = np.flatnonzero(counts[:-2] <= (1 - _RECENT_SHARE) * counts[-1])
    if len(earlier) == 0:
        return []
    since = earlier[-1]
    gain, added = estimates[-1] - estimates[since], int(counts[-1] - counts[since])
    change = f"the last {added} changed the estimate by {100 * gain:+.1f} points"
    if gain < _LEAST_GAIN and changes[since + 1 :].mean() < _FEW_CHANGES:
        return [f"More labels have stopped helping: {change}."]
    return [f"More labels may still help: {change}."]


def findings(fit: BlendFit) -> list[str]:
    """Sentences on how far the result can be trusted."""
    lines = ["The accuracy cannot be estimated: most classes have only one label, or one group."]
    if fit.is_judged:
        (low, high), (name, share) = fit.accuracy_interval, commonest_class(fit)
        doubted = np.count_nonzero(suspect_labels(fit)["suspicion"] > 0.5)
        lines = [
            f"Estimated accuracy {fit.estimated_accuracy:.1%} (95% interval {low:.0%} to "
            f"{high:.0%}). Labels that look wrong: {doubted}.",
            f"Always guessing the commonest class, {name!r}, would be {share:.1%} right.",
        ]
    if not fit.labels_are_random:
        lines.append("The labels are no random sample of the rows, so the estimate is rough.")
    return lines + _on_classes(fit) + _on_progress(fit)


def summary(fit: BlendFit, accept: float) -> list[str]:
    labels = fit.labels
    accepted = fit.results(None, accept)["accepted"][labels.unlabeled]
    lines = [
        f"{len(labels.codes):,} rows, {len(labels.indices):,} labels, "
        f"{len(labels.classes)} classes.",
        *findings(fit),
        f"Unlabelled rows that can be accepted at {accept:.0%} accuracy: {accepted.sum():,} of "
        f"{len(accepted):,}.",
        f"Rows far from every label: {fit.far_from_labels.sum():,}; "
        f"reached by none: {np.count_nonzero(~fit.reached):,}.",
        *what_helped(fit.candidates),
        f"The heaviest of {len(fit.candidates)} candidates:",
    ]
    for one in fit.candidates.query("weight > 0").head(4).itertuples():
        where = f"{one.features}, {one.n_neighbors} neighbours" if one.n_neighbors else one.features
        lines.append(f"  {one.weight:4.0%}  {one.method} ({where})")
    return lines
