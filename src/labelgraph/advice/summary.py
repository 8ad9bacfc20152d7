"""A fit in four paragraphs: the input, how good the result is, what to do, and what was chosen."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from labelgraph._core.frames import counted, some_of
from labelgraph.advice.findings import FitFindings
from labelgraph.advice.labels import rare_classes
from labelgraph.advice.methods import on_the_methods
from labelgraph.advice.remedies import IN_PYTHON, Remedies
from labelgraph.inference.method_fit import MethodFit
from labelgraph.select.classes import ClassFit
from labelgraph.select.numbers import ValueFit
from labelgraph.select.selection import guesses_of
from labelgraph.tables import columns
from labelgraph.tables.encoding import Encoding, Unused
from labelgraph.tables.text import Text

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
    columns.IMAGE: "images",
    columns.VECTOR: "lists of numbers",
}

# A finding, and then what to do about it. Each is a line, and the second may be empty.
Step = tuple[str, str]


class Summary(NamedTuple):
    """The sentences of each paragraph. A terminal gets them as text, and the report as HTML."""

    given: list[str]
    quality: list[str]
    steps: list[Step]
    methods: list[str]

    @classmethod
    def of(cls, found: FitFindings, remedies: Remedies) -> "Summary":
        fit, encoding = found.fit, found.encoding
        given = [f"{found.n_rows:,} {remedies.rows}, {_sizes(found)}.", *_on_columns(encoding)]
        unreached = _for_unreached_rows(found, remedies)
        if isinstance(fit, MethodFit):
            return cls(given, [_on_leave_one_out(fit)], [*unreached], [])
        if isinstance(fit, ClassFit):
            quality = [*_on_accuracy(found, fit), *_on_accepted_rows(found, fit, remedies)]
            first, last = [*_for_labels(found, fit, remedies)], _for_more_labels(fit, remedies)
        else:
            quality = [*_on_errors(found.targets, remedies)]
            first, last = [], _for_more_values(fit, remedies)
        steps = [*first, *unreached, *_for_texts(encoding, remedies), *last]
        methods = [*_on_groups(found), *on_the_methods(fit.selection.candidates)]
        return cls(given, quality, steps, methods)

    def __str__(self) -> str:
        steps = ["What to do next:"] if self.steps else []
        for finding, remedy in self.steps:
            steps += [f"- {finding}", f"  {remedy}"] if remedy else [f"- {finding}"]
        paragraphs = filter(None, [self.given, self.quality, steps, self.methods])
        return "\n\n".join("\n".join(map(printable, lines)) for lines in paragraphs)


def summary_of(model: Any, remedies: Remedies = IN_PYTHON, accept: float = 0.95) -> str:
    return str(Summary.of(FitFindings(model, accept), remedies))


def printable(line: str) -> str:
    """Control characters are spelled out, since a name that holds some could steer a terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in line)


def rounded(value: float) -> str:
    """A value in a target's units, with no exponent unless it is huge or tiny."""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"


def _sizes(found: FitFindings) -> str:
    if isinstance(fit := found.fit, ValueFit):
        return (
            f"{len(fit.values.rows):,} with known values, {counted(len(found.targets), 'target')}"
        )
    return f"{counted(found.n_labels, 'label')}, {len(fit.labels.classes):,} classes"


def _on_columns(encoding: Encoding | None) -> Iterator[str]:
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
    for kind, model in encoding.models.items():
        subject = "Images" if kind == columns.IMAGE else "The meanings of texts"
        yield f"{subject} are compared by {model.title}."


def _on_groups(found: FitFindings) -> Iterator[str]:
    if found.column_groups is None:
        return
    if isinstance(found.fit, ClassFit) and not found.fit.is_judged:
        yield "The labels are too few to weigh the groups of columns, so these weights are guesses:"
    else:
        yield "The groups of columns have these weights:"
    for group, weight in found.column_groups.itertuples(index=False):
        yield f"  {weight:4.0%}  {group}"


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


def _on_leave_one_out(fit: MethodFit) -> str:
    if not fit.is_judged:
        return "The accuracy cannot be estimated, because most classes have only one label."
    return (
        f"When each label is held out in turn, {fit.estimated_accuracy:.0%} are predicted "
        "correctly. That is optimistic if these labels were used to choose the settings."
    )


def _on_accuracy(found: FitFindings, fit: ClassFit) -> Iterator[str]:
    if fit.is_judged:
        (low, high), (name, share) = fit.accuracy_interval, found.commonest
        rows = "the unlabelled rows" if fit.labels.unlabeled.any() else "new rows"
        rows = rows if fit.groups is None else "rows of other groups"
        yield (
            f"Estimated accuracy on {rows}: {fit.estimated_accuracy:.1%} "
            f"(95% interval {low:.0%} to {high:.0%})."
        )
        yield f"Always guessing the commonest class, {name!r}, would be {share:.1%} right."
        if low <= share:
            yield "The estimate is too uncertain or too low to show that the model does better."
        for name, share, auc, held in rare_classes(fit).head(_LISTED_RARE).itertuples():
            yield (
                f"The rare class {name!r} ({share:.1%} of the rows) is ranked with an AUC of "
                f"{auc:.2f}, where 0.5 is chance. The tenth of the rows that are likeliest to "
                f"have it hold about {held:.0%} of it."
            )
    else:
        yield f"The accuracy cannot be estimated: {_why_no_estimate(fit)[0]}."
    if (guesses := guesses_of(fit.selection.groups)) is not None and len(fit.labels.indices):
        hits, count = guesses.agreement(fit.labels)
        if count:
            yield f"The descriptions alone get {hits:,} of {counted(count, 'label')} right."


def _on_accepted_rows(found: FitFindings, fit: ClassFit, remedies: Remedies) -> Iterator[str]:
    if found.unlabelled.empty:
        return
    predictions, target = counted(len(found.unlabelled), "prediction"), 100 * found.accept
    if found.n_accepted:
        yield (
            f"You can accept {found.n_accepted:,} of the {predictions}, and expect {target:g}% of "
            "those to be right."
        )
        yield f"The column 'accepted' of {remedies.output} marks them."
    elif not fit.is_judged:
        yield "Without an estimate, no prediction is marked as safe to accept."
    else:
        yield f"No predictions are certain enough yet to accept as {target:g}% right."
        if len(fit.progress) > 1:
            yield "Label some random rows too: suggested ones say little about the confident rows."


def _for_labels(found: FitFindings, fit: ClassFit, remedies: Remedies) -> Iterator[Step]:
    """What is amiss with the labels: wrong ones, chosen ones, and classes or rows that lack any."""
    if fit.is_judged and (count := len(found.suspects)):
        yield f"{counted(count, 'label looks', 'labels look')} wrong.", remedies.check_labels
    if not fit.labels_are_random:
        yield (
            "The labelled rows are not a random sample, so any estimate is rough. Label some "
            "random rows.",
            remedies.give_groups,
        )
    yield from _for_classes(found.classes, fit)
    if n_far := np.count_nonzero(fit.far_from_labels & fit.reached):
        known = "labelled rows" if found.n_labels else "described classes"
        rows = counted(n_far, "row is", "rows are")
        yield (
            f"{rows} unlike the {known}. Such a row may be unusual, or of a new class.",
            f"Label some rows where 'far_from_labels' is true in {remedies.output}.",
        )


def _for_classes(report: pd.DataFrame, fit: ClassFit) -> Iterator[Step]:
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
            names = some_of(report["class"][is_meant], _LISTED)
            yield finding.format(names), f"Label more rows of {which}."


def _for_unreached_rows(found: FitFindings, remedies: Remedies) -> Iterator[Step]:
    if found.n_unreached:
        rows = counted(found.n_unreached, "row")
        known, verb = ("label", "Label") if found.has_classes else ("known value", "Measure")
        uses_features = found.fit.placement.takes_features and not found.is_single_method
        basis = "rests on the features alone" if uses_features else "is a blind guess"
        yield (
            f"The graph joins {rows} to no {known}. Such a prediction {basis}.",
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


def _on_errors(targets: pd.DataFrame, remedies: Remedies) -> Iterator[str]:
    worst = f", for the {_LISTED} hardest targets" if len(targets) > _LISTED else ""
    yield f"Estimated error of a prediction (root mean square){worst}:"
    for one in targets.nsmallest(_LISTED, "r2").itertuples():
        yield (
            f"  {one.target}: {rounded(one.error)}, against {rounded(one.spread)} for always "
            f"guessing the mean (R² {one.r2:.2f})"
        )
    yield f"Each prediction has an interval in {remedies.output}, from 'low' to 'high'."


def _for_more_values(fit: ValueFit, remedies: Remedies) -> Iterator[Step]:
    if np.count_nonzero(fit.values.known) < fit.predictions.size:
        yield "For a smaller error, measure more rows.", remedies.measure_more
