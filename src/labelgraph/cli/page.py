"""What the HTML report says: how good a model is, and which rows a person should look at."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from labelgraph import plot
from labelgraph._estimator import inputs_of, result_of
from labelgraph.cli import markup
from labelgraph.cli.findings import Findings
from labelgraph.cli.markup import Html, picture, table, tag
from labelgraph.cli.rows import Rows

# A section's title, its first paragraph, and the tables and pictures below that.
Section = tuple[Any, ...]

_HEADINGS = {
    "row": "Row",
    "label": "Given label",
    "target": "Target",
    "known_value": "Given value",
    "held_out_prediction": "The model would say",
    "prediction": "Prediction",
    "confidence": "Confidence",
    "suspicion": "Suspicion",
    "novelty": "Novelty",
}
# More doubtful labels than this would not be checked by hand.
_MOST_LISTED = 200
# The picture of the confusions names every class up to this many.
_MOST_DRAWN_CLASSES = 20
_AS_A_SHEET = tag("code", "labelgraph update MODEL TABLE --output FILE --suggest SHEET")


def _listed(found: pd.DataFrame, rows: Rows) -> Html:
    """Some rows, each with its number, its ids, its values, and what was found about it."""
    found = found.head(_MOST_LISTED).reset_index(drop=True)
    positions = found["row"].to_numpy(int)
    facts = found.drop(columns="row")
    for name in facts:
        if name in ("confidence", "suspicion", "novelty"):
            facts[name] = facts[name].map("{:.0%}".format)
        elif name == "known_value":
            facts[name] = facts[name].map("{:.12g}".format)
        elif not hasattr(rows.model, "classes_") and name != "target":
            facts[name] = facts[name].map(_number)
    facts.columns = [_HEADINGS.get(n, n.replace("prediction_", "Predicted ", 1)) for n in facts]
    columns = [pd.Series(rows.places[positions] + 1, name="Row"), rows.ids(positions)]
    if any(values := rows.values(positions)):
        columns.append(pd.Series([*map(markup.values, values)], dtype=object, name="Values"))
    return table(pd.concat([*columns, facts], axis=1))


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


def _headline(findings: Findings) -> str:
    model = findings.model
    if not findings.has_classes:
        if len(targets := findings.targets) > 1:
            return f"{len(targets):,} targets are predicted for {len(findings.results):,} rows."
        return f"The predictions are typically off by {_number(targets['error'][0])}."
    if not findings.is_judged:
        return "The accuracy cannot be estimated yet."
    if findings.is_single_method:
        return f"The accuracy on held-out labels is {result_of(model).estimated_accuracy:.0%}."
    low, high = model.accuracy_interval_
    return (
        f"The estimated accuracy is {model.estimated_accuracy_:.0%} "
        f"(95% interval {low:.0%} to {high:.0%})."
    )


def _on_the_rows(rows: Rows) -> Html:
    if rows.dataset:
        lead = (
            "Rows are numbered from 1, in the order of the table below its header. To see a column "
            "that the model does not use, run "
        )
        return tag("p", lead, tag("code", "labelgraph report MODEL TABLE --show COLUMN"), ".")
    source, order = rows.source, "in the order in which the model was given them"
    if source and source.may_be_a_folder:
        order += " (if it labelled a folder, that was only a sample)"
    lead = (
        f"This page was made from the model alone. Rows are numbered from 1, {order}. A model does "
        "not keep its rows as they were written, so values may be rounded or missing, and a text "
        "shows at most its main words. To see the rows themselves, run "
    )
    return tag("p", lead, tag("code", "labelgraph report MODEL TABLE"), ".")


def _labels_to_check(findings: Findings, rows: Rows) -> Section:
    if not findings.is_judged:
        return "Labels to check", "The labels cannot be checked against each other yet."
    if not (count := len(findings.suspects)):
        return "Labels to check", "No label looks wrong."
    first = f" These are the {_MOST_LISTED} most doubtful." * (count > _MOST_LISTED)
    lead = (
        f"The other labels speak against {count:,} of the {findings.n_labels:,} labels.{first} "
        "Read each row. If its label is wrong, correct it in the table or in a sheet, and run "
    )
    advice = tag("span", lead, tag("code", "labelgraph update"), ".")
    return "Labels to check", advice, _listed(findings.suspects, rows)


def _rows_to_label(findings: Findings, rows: Rows) -> Section:
    if findings.suggestions.empty:
        return "Rows to label next", "No row is left to label."
    lead = "Labels for these rows should help the model most: they are uncertain, and varied."
    if findings.asks_at_random:
        lead = "These rows were drawn at random, as the estimate of the shares needs."
    advice = tag("span", lead, " To get a sheet to fill in, run ", _AS_A_SHEET, ".")
    is_one_column = findings.has_classes or len(findings.targets) == 1
    listed = _listed(findings.suggestions, rows)
    return "Rows to label next", advice if is_one_column else lead, listed


def _confusions(findings: Findings) -> Section:
    title, pairs = "Classes that are confused", findings.confusions
    if not findings.is_judged:
        return title, "This cannot be told until the labels can be checked against each other."
    if pairs.empty:
        return title, "None: every label is predicted correctly when it is hidden from the model."
    lead = (
        "Each label was hidden from the model, and then predicted. These mistakes were the "
        "commonest. Label more rows of both classes or, if the two mean the same, merge them."
    )
    counts = pairs["count"].astype(str) + " of " + pairs["labels"].astype(str) + " labels"
    shown = {"Class": pairs["label"], "Mistaken for": pairs["held_out_prediction"]}
    parts = [table(pd.DataFrame(shown | {"How often": counts}))]
    if len(findings.classes) <= _MOST_DRAWN_CLASSES:
        parts.append(picture(plot.confusion_matrix, findings.model, "Labels against predictions"))
    return title, lead, *parts


def _classes(findings: Findings) -> Section:
    classes, shares, percent = findings.classes, findings.shares, "{:.1%}".format
    shown, sizes = {"Class": classes["class"]}, classes["labels"] + classes["predictions"]
    if isinstance(shares, str):
        lead = f"{shares} Counting the predictions instead would favour the large classes."
    else:
        lead, sizes = "The share is that of all the rows, labelled or not.", shares["share"]
        shown["Share"] = sizes.map(percent)
        shown[""] = pd.Series([markup.bar(one / sizes.max()) for one in sizes], dtype=object)
        shown["95% interval"] = shares["low"].map(percent) + " to " + shares["high"].map(percent)
    shown["Labels"] = classes["labels"].map("{:,}".format)
    shown["Unlabelled rows predicted"] = classes["predictions"].map("{:,}".format)
    if findings.is_judged:
        lead += (
            " Recall is how many of a class's labels the model finds when they are hidden from it."
            " Precision is how often it is then right when it predicts that class."
        )
        for name in ("recall", "precision"):
            shown[name.title()] = (
                classes[name].map("{:.0%}".format).where(classes["labels"] > 0, "")
            )
    largest_first = np.argsort(-sizes.to_numpy(), kind="stable")
    return "Classes and their shares", lead, table(pd.DataFrame(shown).iloc[largest_first])


def _accepted(findings: Findings) -> Section:
    model, accept, rows = findings.model, findings.accept, findings.unlabelled
    lead = f"No rows can yet be expected to be {accept:.0%} right. Label more, or lower --accept."
    if count := rows["accepted"].sum():
        lead = (
            f"{count:,} of the {len(rows):,} unlabelled rows can be taken without a look: together "
            f"they should be {accept:.0%} right. The output's column 'accepted' marks them."
        )
    if not findings.is_judged:
        return "Rows to accept", lead
    curve = picture(partial(plot.acceptance, accept=accept), model, "Accuracy of the accepted rows")
    return "Rows to accept", lead, curve, picture(plot.calibration, model, "Calibration")


def _on_classes(findings: Findings, rows: Rows) -> Iterator[Section]:
    yield _labels_to_check(findings, rows)
    yield _rows_to_label(findings, rows)
    yield _confusions(findings)
    yield _classes(findings)
    if findings.is_single_method and findings.is_judged:
        lead = "The confidence can be trusted only where these points lie near the diagonal."
        yield "Confidence", lead, picture(plot.calibration, findings.model, "Calibration")
    if not findings.is_single_method and len(unlabelled := findings.unlabelled):
        yield _accepted(findings)
        if count := unlabelled["far_from_labels"].sum():
            lead = (
                f"{count:,} of the unlabelled rows are far from every label. A few percent usually "
                "are. If some of these, the most unusual, are of a class that has no label yet, "
                "label them."
            )
            yield "Rows that may be a new class", lead, _listed(findings.novel, rows)
    lead = "Each point is a row, and similar rows lie together. A large table is sampled."
    yield "Map", lead, picture(plot.prediction_map, findings.model, "Map of the predictions")
    if result_of(findings.model).learned is not None:
        lead = "The model learned how much each feature should count when rows are compared."
        yield "Features", lead, picture(plot.feature_importances, findings.model, "Importances")


def _on_numbers(findings: Findings, rows: Rows) -> Iterator[Section]:
    lead = (
        "Each given value was hidden from the model, and then predicted. These were missed by the "
        "most. They may be mistakes, or only unusual rows."
    )
    is_one = len(findings.targets) == 1
    yield "Values to check", lead, _listed(findings.misses.drop(columns=["target"] * is_one), rows)
    yield _rows_to_label(findings, rows)
    lead = (
        "The error is the root mean square on held-out values. R² is 1 for perfect predictions, "
        "and 0 for those that are no better than the mean."
    )
    targets = findings.targets.round({"r2": 2}).assign(error=findings.targets["error"].map(_number))
    yield "Targets", lead, table(targets.set_axis(["Target", "Given", "Error", "R²"], axis=1))


def render(findings: Findings, rows: Rows, name: str, notes: Mapping[str, str]) -> str:
    """`notes` has the kind of each message that the command has printed."""
    sections = [*(_on_classes if findings.has_classes else _on_numbers)(findings, rows)]
    if encoding := inputs_of(findings.model).encoding:
        columns = encoding.report().rename(columns=str.title)
        sections.append(("Columns", "This is how each column was read.", table(columns)))
    if plain := [tag("li", text) for text, kind in notes.items() if kind == "note"]:
        sections.append(("Notes", "The command printed these notes.", tag("ul", *plain)))
    below = "The rows are listed below."
    links = (tag("a", title, href=f"#{at}") for at, (title, *_) in enumerate(sections))
    parts = [
        tag("p", _headline(findings), class_="headline"),
        tag("nav", *(Html(f"{link} ") for link in links)),
        tag("pre", findings.overview(check_labels=below, label_more=below, measure_more=below)),
        *(tag("p", tag("b", "Warning. "), text) for text, kind in notes.items() if kind != "note"),
        _on_the_rows(rows),
    ]
    for at, (title, lead, *rest) in enumerate(sections):
        parts.append(tag("section", tag("h2", title, id=str(at)), tag("p", lead), *rest))
    return markup.document(name, parts)
