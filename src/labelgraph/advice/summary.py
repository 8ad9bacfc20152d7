"""A fit in a few sentences: what was chosen, and how far to trust it."""

import numpy as np
import pandas as pd

from labelgraph.advice.labels import class_report, suspect_labels
from labelgraph.select.classes import ClassFit
from labelgraph.select.network import BESIDE, EDGES, FAR, NEAR, PLACE
from labelgraph.select.numbers import ValueFit

# More labels have stopped helping once the last two fifths of them have added less than a point,
# and each update has changed few predictions.
_RECENT_SHARE, _LEAST_GAIN, _FEW_CHANGES = 0.4, 0.01, 0.05
# More names than this would not be read.
_NAMED = 5


def commonest_class(fit: ClassFit) -> tuple[object, float]:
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
    more = f" and {count} more" if (count := len(classes) - _NAMED) > 0 else ""
    return ", ".join(map(repr, classes[:_NAMED].tolist())) + more


def _on_classes(fit: ClassFit) -> list[str]:
    report, lines = class_report(fit), []
    unused = (report["predictions"] == 0) & fit.labels.unlabeled.any()
    missed = (report["recall"] == 0) & (report["labels"] > 1) & ~unused & fit.is_judged
    if unused.any():
        lines.append(f"Never found among the unlabelled rows: {_names(report.index[unused])}.")
    if missed.any():
        lines.append(f"Never found when its labels are held out: {_names(report.index[missed])}.")
    return lines


def _on_descriptions(fit: ClassFit) -> list[str]:
    labels, guesses, lines = fit.labels, fit.selection.views.guesses, []
    if guesses is None or len(labels.indices) == 0:
        return []
    hits, count = guesses.agreement(labels)
    if count:
        lines.append(f"The descriptions alone predict {hits:,} of {count:,} labels.")
    if not labels.counts.all():
        names = _names(pd.Index(labels.classes[labels.counts == 0]))
        lines.append(f"Described but not labelled, so no row is accepted as: {names}.")
    return lines


def _on_progress(fit: ClassFit) -> list[str]:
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


def findings(fit: ClassFit) -> list[str]:
    """Sentences on how far the result can be trusted."""
    cause = "most classes have only one label, or one group"
    if len(fit.labels.indices) == 0:
        cause = "there is no label yet, and descriptions do not count"
    elif fit.grouped_labels.holdout.can_judge:
        cause = "the graph was learned from labels, which may be these"
    lines = [f"The accuracy cannot be estimated: {cause}."]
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
    return lines + _on_descriptions(fit) + _on_classes(fit) + _on_progress(fit)


def _on_the_blend(candidates: pd.DataFrame) -> list[str]:
    views, weights, lines = candidates["features"], candidates["weight"], []
    if (views == EDGES).any():
        edges, both = views.isin([EDGES, PLACE]), views.isin([NEAR, FAR, BESIDE])
        kinds = {"edges alone": edges, "features alone": ~(edges | both), "both": both}
        shares = (f"{name} {weights[chosen].sum():.0%}" for name, chosen in kinds.items())
        lines.append(f"Weight in the blend: {', '.join(shares)}.")
    lines.append(f"The heaviest of {len(candidates)} candidates:")
    for one in candidates.query("weight > 0").head(_NAMED).itertuples():
        where = f"{one.features}, {one.n_neighbors} neighbours" if one.n_neighbors else one.features
        lines.append(f"  {one.weight:4.0%}  {one.method} ({where})")
    return lines


def of_classes(fit: ClassFit, accept: float) -> list[str]:
    labels = fit.labels
    accepted = fit.results(None, accept)["accepted"][labels.unlabeled]
    return [
        f"{len(labels.codes):,} rows, {len(labels.indices):,} labels, "
        f"{len(labels.classes)} classes.",
        *findings(fit),
        f"Unlabelled rows that can be accepted at {accept:.0%} accuracy: {accepted.sum():,} of "
        f"{len(accepted):,}.",
        f"Rows far from every label: {fit.far_from_labels.sum():,}; "
        f"reached by none: {np.count_nonzero(~fit.reached):,}.",
        *_on_the_blend(fit.selection.candidates),
    ]


def of_numbers(fit: ValueFit) -> list[str]:
    values, count = fit.values, fit.predictions.shape[1]
    names = values.names or (["y"] if values.is_flat else range(count))
    targets = pd.DataFrame({"name": names, "spread": values.spread, "error": fit.relative_errors})
    worst = f", for the {_NAMED} hardest targets" if count > _NAMED else ""
    return [
        f"{values.n_rows:,} rows, {len(values.rows):,} with known values, "
        f"{count:,} target{'s' * (count > 1)}.",
        f"Held-out root mean squared error{worst}:",
        *(
            f"  {name}: {error * spread:.5g} (R² {1 - error**2:.2f})"
            for name, spread, error in targets.nlargest(_NAMED, "error").itertuples(index=False)
        ),
        f"Rows that the graph joins to no known value: {np.count_nonzero(~fit.reached):,}.",
        *_on_the_blend(fit.selection.candidates),
    ]
