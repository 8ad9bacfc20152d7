"""A fit in four paragraphs: the input, how good the result is, what to do, and what was chosen."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core.frames import counted, some_of
from labelgraph._estimator import inputs_of, result_of
from labelgraph.advice.labels import class_report, rare_classes, suspect_labels
from labelgraph.advice.methods import on_the_methods
from labelgraph.advice.remedies import IN_PYTHON, Remedies
from labelgraph.select.classes import ClassFit
from labelgraph.select.numbers import ValueFit
from labelgraph.tables import columns
from labelgraph.tables.encoding import Encoding, Unused
from labelgraph.tables.text import Sentences, Text

# More labels have stopped helping once the last two fifths of them have added less than a point,
# and each update has changed few predictions.
_RECENT_SHARE, _LEAST_GAIN, _FEW_CHANGES = 0.4, 0.01, 0.05
# More names than this would not be read.
_LISTED = 5
# Each rare class takes two sentences.
_LISTED_RARE = 3
_CONTENTS = {
    columns.NUMBER: "numbers",
    columns.CATEGORY: "categories",
    columns.DATE: "dates",
    columns.DURATION: "durations",
    columns.TEXT: "text",
    columns.VECTOR: "lists of numbers",
}

# A finding, and then what to do about it. Each is a line.
Step = tuple[str, ...]


def summary_of(model: Any, remedies: Remedies = IN_PYTHON, accept: float = 0.95) -> str:
    """The summary of a fitted `GraphClassifier` or `GraphRegressor`."""
    fit, encoding = result_of(model), inputs_of(model).encoding
    if isinstance(fit, ClassFit):
        labels = fit.labels
        sizes = f"{counted(len(labels.indices), 'label')}, {len(labels.classes):,} classes"
        quality = [*_on_accuracy(fit), *_on_accepted_rows(fit, remedies, accept)]
        steps = [*_for_labels(fit, remedies), *_for_sampling(fit, remedies), *_for_classes(fit)]
        steps += _for_rows(fit, remedies)
        last = _for_more_labels(fit, remedies)
    else:
        n_targets = fit.predictions.shape[1]
        sizes = f"{len(fit.values.rows):,} with known values, {counted(n_targets, 'target')}"
        quality, steps = _on_errors(fit, remedies), [*_for_unreached_rows(fit, remedies)]
        last = _for_more_values(fit, remedies)
    steps += [*_for_texts(encoding, remedies), *last]
    paragraphs = [
        [f"{len(fit.reached):,} {remedies.rows}, {sizes}.", *on_columns(encoding)],
        quality,
        ["What to do next:", *("- " + "\n  ".join(filter(None, step)) for step in steps)],
        on_the_methods(fit.selection.candidates),
    ]
    if not steps:
        del paragraphs[2]
    return "\n\n".join(map("\n".join, paragraphs))


def findings(fit: ClassFit, remedies: Remedies) -> list[str]:
    """The estimated accuracy, and then whatever else bears on trusting the result as a whole."""
    steps = [*_for_sampling(fit, remedies), *_for_classes(fit), *_for_more_labels(fit, remedies)]
    return [*_on_accuracy(fit), *(" ".join(filter(None, step)) for step in steps)]


def on_new_rows(results: pd.DataFrame, accept: float) -> Iterator[str]:
    """What the results of some new rows say."""
    yield f"Predicted {counted(len(results), 'new row')}."
    if count := np.count_nonzero(results.get("far_from_labels", 0)):
        yield (
            f"{counted(count, 'row is', 'rows are')} unlike the fitted rows or their labels, and "
            "may be of a new kind. The column 'far_from_labels' marks them."
        )
    if "accepted" in results:
        yield (
            f"You can accept {results['accepted'].sum():,} of the predictions, and expect "
            f"{100 * accept:g}% of those to be right. The column 'accepted' marks them."
        )


def on_columns(encoding: Encoding | None) -> Iterator[str]:
    """Count the columns of each kind, name those left out, and name any sentence model."""
    if encoding is None:
        return
    kinds = Counter(part.kind for part in encoding.parts if not isinstance(part, Unused))
    used = ", ".join(f"{count:,} of {_CONTENTS[kind]}" for kind, count in kinds.items())
    gaps = f" The table has {counted(n, 'empty value')}." if (n := sum(encoding.n_gaps)) else ""
    yield f"Columns used: {used}.{gaps}"
    left_out = defaultdict(list)
    for name, part in zip(encoding.names, encoding.parts, strict=True):
        if isinstance(part, Unused):
            left_out[part.reason].append(name)
    for reason, names in left_out.items():
        subject = "it" if len(names) == 1 else "each"
        yield f"Left out, because {subject} {reason}: {some_of(names, _LISTED)}."
    for model in {part.model for part in encoding.parts if isinstance(part, Sentences)}:
        yield f"Texts are compared by the sentence model {model}."


def _for_texts(encoding: Encoding | None, remedies: Remedies) -> Iterator[Step]:
    if encoding is not None and any(isinstance(part, Text) for part in encoding.parts):
        yield (
            "Texts are compared by their spelling. Comparing their meaning is often far more "
            "accurate.",
            remedies.use_a_sentence_model,
        )


def _why_no_estimate(fit: ClassFit) -> tuple[str, str]:
    """The cause, and what would remove it."""
    few = "To get an estimate, label at least three rows of each class."
    if len(fit.labels.indices) == 0:
        return "there is no label yet to test the predictions on", few
    if fit.judging and len(fit.judging.judges) == 0 and fit.grouped_labels.holdout.can_judge:
        return (
            "no part of the graph has a second label to test the first one on",
            "To get an estimate, label some more rows at random.",
        )
    if fit.grouped_labels.holdout.can_judge:
        return (
            "the graph was learned from labels, and may have seen these",
            "To get an estimate, fit again without that graph.",
        )
    if fit.labels.holdout.can_judge:
        return (
            "most classes are labelled in only one group of rows",
            "To get an estimate, label each class in several groups. Copies count as one group.",
        )
    return "most classes have only one label, so none can be held out as a test", few


def _on_accuracy(fit: ClassFit) -> Iterator[str]:
    if fit.is_judged:
        (low, high), sizes = fit.accuracy_interval, fit.class_sizes
        name, share = fit.labels.classes.tolist()[sizes.argmax()], sizes.max()
        rows = "the unlabelled rows" if fit.labels.unlabeled.any() else "new rows"
        rows = rows if fit.groups is None else "rows of other groups"
        yield (
            f"Estimated accuracy on {rows}: {fit.estimated_accuracy:.1%} "
            f"(95% interval {low:.0%} to {high:.0%})."
        )
        yield f"Always guessing the commonest class, {name!r}, would be {share:.1%} right."
        if low <= share:
            yield "The estimate is too uncertain or too low to show that the model does better."
        for name, share, auc, found in rare_classes(fit).head(_LISTED_RARE).itertuples():
            yield (
                f"The rare class {name!r} ({share:.1%} of the rows) is ranked with an AUC of "
                f"{auc:.2f}, where 0.5 is chance. The tenth of the rows that are likeliest to "
                f"have it hold about {found:.0%} of it."
            )
    else:
        yield f"The accuracy cannot be estimated: {_why_no_estimate(fit)[0]}."
    if (guesses := fit.selection.views.guesses) is not None and len(fit.labels.indices):
        hits, count = guesses.agreement(fit.labels)
        if count:
            yield f"The descriptions alone get {hits:,} of {counted(count, 'label')} right."


def _on_accepted_rows(fit: ClassFit, remedies: Remedies, accept: float) -> Iterator[str]:
    if not fit.labels.unlabeled.any():
        return
    accepted, target = fit.results(None, accept)["accepted"][fit.labels.unlabeled], 100 * accept
    if accepted.any():
        yield (
            f"You can accept {accepted.sum():,} of the {counted(len(accepted), 'prediction')}, and "
            f"expect {target:g}% of those to be right."
        )
        yield f"The column 'accepted' of {remedies.output} marks them."
    elif not fit.is_judged:
        yield "Without an estimate, no prediction is marked as safe to accept."
    else:
        yield f"No predictions are certain enough yet to accept as {target:g}% right."
        if len(fit.progress) > 1:
            yield "Label some random rows too: suggested ones say little about the confident rows."


def _for_labels(fit: ClassFit, remedies: Remedies) -> Iterator[Step]:
    if fit.is_judged and (count := np.count_nonzero(suspect_labels(fit)["suspicion"] > 0.5)):
        yield f"{counted(count, 'label looks', 'labels look')} wrong.", remedies.check_labels


def _for_sampling(fit: ClassFit, remedies: Remedies) -> Iterator[Step]:
    if not fit.labels_are_random:
        yield (
            "The labelled rows are not a random sample, so any estimate is rough. Label some "
            "random rows.",
            remedies.give_groups,
        )


def _for_classes(fit: ClassFit) -> Iterator[Step]:
    report = class_report(fit)
    unused = (report["predictions"] == 0) & fit.labels.unlabeled.any()
    missed = (report["recall"] == 0) & (report["labels"] > 1) & ~unused & fit.is_judged
    # With no label at all, the line on the accuracy has said this.
    described = (report["labels"] == 0) & report["labels"].any()
    findings = (
        (unused, "No unlabelled row is predicted as {}."),
        (missed, "The model never gets {} right for a row whose label it was not shown."),
        (described, "There is only a description of {}, so no such prediction is accepted."),
    )
    for is_meant, finding in findings:
        if is_meant.any():
            which = "that class" if is_meant.sum() == 1 else "those classes"
            names = some_of(report.index[is_meant], _LISTED)
            yield finding.format(names), f"Label more rows of {which}."


def _for_rows(fit: ClassFit, remedies: Remedies) -> Iterator[Step]:
    if count := np.count_nonzero(fit.far_from_labels & fit.reached):
        known = "labelled rows" if len(fit.labels.indices) else "described classes"
        rows = counted(count, "row is", "rows are")
        yield (
            f"{rows} unlike the {known}. Such a row may be unusual, or of a new class.",
            f"Label some rows where 'far_from_labels' is true in {remedies.output}.",
        )
    yield from _for_unreached_rows(fit, remedies)


def _for_unreached_rows(fit: ClassFit | ValueFit, remedies: Remedies) -> Iterator[Step]:
    if count := np.count_nonzero(~fit.reached):
        known, verb = (
            ("label", "Label") if isinstance(fit, ClassFit) else ("known value", "Measure")
        )
        basis = (
            "rests on the features alone" if fit.placement.takes_features else "is a blind guess"
        )
        yield (
            f"The graph joins {counted(count, 'row')} to no {known}. Such a prediction {basis}.",
            f"{verb} some rows where 'reached' is false in {remedies.output}.",
        )


def _for_more_labels(fit: ClassFit, remedies: Remedies) -> Iterator[Step]:
    if not fit.is_judged:
        # More labels are no remedy for a graph that has seen them.
        is_graph = len(fit.labels.indices) and fit.grouped_labels.holdout.can_judge
        yield _why_no_estimate(fit)[1], "" if is_graph else remedies.label_more
        return
    if not fit.labels.unlabeled.any():
        return
    counts, estimates, changes = np.array(fit.progress).reshape(-1, 3).T
    earlier = np.flatnonzero(counts[:-2] <= (1 - _RECENT_SHARE) * counts[-1:].sum())
    if len(earlier) == 0:
        yield "For a higher accuracy, label more rows.", remedies.label_more
        return
    since = earlier[-1]
    gain, added = estimates[-1] - estimates[since], int(counts[-1] - counts[since])
    change = f"the last {added:,} changed the estimated accuracy by {100 * gain:+.1f} points"
    if gain >= _LEAST_GAIN:
        yield f"More labels may still help: {change}.", remedies.label_more
    elif (changed := changes[since + 1 :].mean()) >= _FEW_CHANGES:
        change = f"each recent update changed about {changed:.0%} of the predictions"
        yield f"More labels may still help: {change}.", remedies.label_more
    else:
        yield f"More labels have stopped helping: {change}.", "You can stop labelling."


def _on_errors(fit: ValueFit, remedies: Remedies) -> list[str]:
    values, count = fit.values, fit.predictions.shape[1]
    names = values.names or (["y"] if values.is_flat else [f"column {at}" for at in range(count)])
    targets = pd.DataFrame({"name": names, "spread": values.spread, "error": fit.relative_errors})
    worst = f", for the {_LISTED} hardest targets" if count > _LISTED else ""
    return [
        f"Estimated error of a prediction (root mean square){worst}:",
        *(
            f"  {name}: {error * spread:.5g}, against {spread:.5g} for always guessing the mean "
            f"(R² {1 - error**2:.2f})"
            for name, spread, error in targets.nlargest(_LISTED, "error").itertuples(index=False)
        ),
        f"Each prediction has an interval in {remedies.output}, from 'low' to 'high'.",
    ]


def _for_more_values(fit: ValueFit, remedies: Remedies) -> Iterator[Step]:
    if np.count_nonzero(fit.values.known) < fit.predictions.size:
        yield "For a smaller error, measure more rows.", remedies.measure_more
