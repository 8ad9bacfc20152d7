"""What a summary tells the user to do, in the terms of each interface."""

from dataclasses import dataclass, replace

from labelgraph.tables.pretrained import SUGGESTED


@dataclass(frozen=True)
class Remedies:
    """Each field is a sentence of advice, but for the first two, which are parts of one."""

    # What holds each row's prediction and the columns beside it.
    output: str
    # Which rows the summary counts.
    rows: str
    label_more: str
    measure_more: str
    check_labels: str
    give_groups: str
    use_a_sentence_model: str


IN_PYTHON = Remedies(
    output="results()",
    rows="rows",
    label_more="suggest_labels() chooses the rows to label, and update() takes the new labels.",
    measure_more="suggest_labels() chooses the rows to measure, and update() takes the new values.",
    check_labels="Check the first rows of suspect_labels(), and give any corrections to update().",
    give_groups="If the rows come in groups, such as patients, pass groups= to fit().",
    use_a_sentence_model=f"Set text_model={SUGGESTED!r}.",
)
ON_THE_COMMAND_LINE = Remedies(
    output="the output",
    rows="rows",
    label_more="--suggest SHEET writes the rows to label, and --labels SHEET reads them back.",
    measure_more="Fill in more values, and run `labelgraph update` or this command again.",
    check_labels="Check the labels that --report FILE lists, and correct those that are wrong.",
    give_groups="If the rows come in groups, such as patients, name their column with --groups.",
    use_a_sentence_model=f"Set --text-model {SUGGESTED}.",
)
# The report lists the rows itself.
_BELOW = "The rows are listed below."
ON_THE_PAGE = replace(
    ON_THE_COMMAND_LINE, label_more=_BELOW, measure_more=_BELOW, check_labels=_BELOW
)
