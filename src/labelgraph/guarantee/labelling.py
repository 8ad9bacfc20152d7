"""`label_all`, which asks a function for labels until a guarantee holds."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import any_index_of, as_labels, as_pandas, by_index, counted
from labelgraph._core.parameters import check_count, check_number, seed_of
from labelgraph._core.progress import reporting, say, track
from labelgraph._core.threads import chunks, using_threads
from labelgraph._core.validation import count_rows
from labelgraph._estimator import check_parameters, result_of
from labelgraph.automatic.classifier import GraphClassifier
from labelgraph.graph.public import Graph
from labelgraph.guarantee.campaign import Campaign
from labelgraph.guarantee.forecast import Beliefs
from labelgraph.guarantee.journal import Journal, content_of
from labelgraph.guarantee.standing import Standing
from labelgraph.guarantee.targets import RISK, Answers, targets_of
from labelgraph.labels.classes import Labels, check_classes, encode, read_labels
from labelgraph.labels.spellings import seeks_blanks
from labelgraph.storage.checkpoint import reading_for
from labelgraph.tables.columns import IMAGE, TEXT
from labelgraph.tables.pretrained import PretrainedModel
from labelgraph.tables.reader import Needs, TableReader

# The most rows in one call of `ask`, and so the most answers that a killed job can lose.
_BATCH = 100


class _Learner:
    """Fits the model only when it is needed, which it is not during an audit."""

    def __init__(self, estimator: GraphClassifier, X: Any) -> None:
        self._model, self._X, self._markers = clone(estimator), X, estimator.unlabeled
        self._learned: Labels | None = None
        self.answers: Answers

    def __call__(self) -> Beliefs:
        return Beliefs.of(self.model(), self.answers)

    def model(self) -> GraphClassifier | None:
        labels = self.answers.labels
        if len(labels.classes) < 2:
            return None
        check_classes(labels)
        # The labels have been read, so the model is not to look for blanks among them.
        self._model.set_params(unlabeled=None)
        if self._learned is None:
            self._model.fit(self._X, labels)
        elif self._learned is not labels:
            try:
                self._model.update(labels)
            except InputError:
                # Every row with a rare value has been asked, and only a fit can drop its column.
                self._model.fit(self._X, labels)
        self._learned = labels
        return self._model.set_params(unlabeled=self._markers)


@dataclass(frozen=True, eq=False, repr=False)
class Labelled:
    """What `label_all` returns."""

    results: pd.DataFrame
    _standing: Standing
    _learner: _Learner

    @property
    def is_guaranteed(self) -> bool:
        return self._standing.is_guaranteed

    @property
    def model(self) -> GraphClassifier | None:
        """It learns the audit's answers on first use."""
        return self._learner.model()

    def summary(self) -> str:
        """Say how many rows were asked, and what is guaranteed."""
        asked = self.results["asked"]
        first = f"Asked for {asked.sum():,} of {counted(len(asked), 'row')} ({asked.mean():.1%})."
        if n_given := np.count_nonzero(~asked & ~self._learner.answers.labels.unlabeled):
            first += f" The {counted(n_given, 'label')} of y counted as answers."
        return f"{first}\n{self._standing}"

    __repr__ = summary


@with_shared_entries
def label_all(
    X: Any,
    ask: Callable[[np.ndarray], Any],
    *,
    y: Any = None,
    accuracy: float | None = None,
    recall: dict[Any, float] | None = None,
    risk: float = RISK,
    budget: int | None = None,
    estimator: GraphClassifier | None = None,
    checkpoint: str | os.PathLike | None = None,
    random_state: Any = 0,
) -> Labelled:
    """Label every row to a guaranteed accuracy or recall, and ask for as few as that needs.

    It learns from answers in rounds while that pays, and then checks its predictions on random
    rows. The guarantee rests on that audit alone, so it holds however poor the model is. It
    promises agreement with what `ask` would say, whether or not that is the truth.

    Any exception that leaves this call, Ctrl-C included, has the labels so far as its attribute
    `answers`, which another call takes as `y`.

    Parameters
    ----------
    X : frame, array-like or sparse matrix of shape (n_rows, n_features)
        The rows, as for `GraphClassifier.fit`.
    ask : callable
        It gets an array of up to 100 positions, and returns or yields their labels in that order.
        None, NaN or empty text means that it cannot answer, and such a row counts as wrong. No row
        is asked twice.
    y : array-like of shape (n_rows,), optional
        Labels that you have already, as for `GraphClassifier.fit`. They count as right.
    accuracy : float, optional
        The share of all the labels that must be right. It is 0.95 if no target is given.
    recall : dict, optional
        For each class that matters, the share of its rows that must be found.
    risk : float, default=0.05
        The greatest chance that any target is missed, although it is said to be met.
    budget : int, optional
        The most rows to ask for, counting those in the checkpoint.
    estimator : GraphClassifier, optional
        The settings of the model, such as its `text_model`, `graph`, `n_jobs` or `verbose`.
    checkpoint : path, optional
        A folder that keeps every answer, the audit and any embeddings, so that a later call on the
        same X goes on from there. That call may have other targets, or a larger budget.
    random_state : int, default=0
        The seed of the rows that are drawn at random.

    Returns
    -------
    result
        Its `results` is a frame on the index of X, with each row's `label` and whether it was
        `asked`. `is_guaranteed` says whether every target is met, and `summary()` says what holds.
        `model` is a `GraphClassifier` that has learned all the answers, or None if they have only
        one class. The guarantee does not cover that model's own predictions.

    Examples
    --------
    {example_iris}
    >>> done = lg.label_all(X, lambda rows: truth[rows], accuracy=0.9)
    >>> done.is_guaranteed, bool((done.results["label"] == truth).mean() >= 0.9)
    (True, True)
    """
    targets = targets_of(accuracy, recall)
    check_number("risk", risk, "(0, 1)")
    check_count("budget", budget, 0, optional=True)
    estimator, X = _checked(estimator, ask), as_pandas(X)
    index, given = _given(X, as_labels(y), estimator)
    data = checkpoint and (estimator.graph if X is None else content_of(X))
    journal, learner = Journal(index), _Learner(estimator, X)
    # An answer of -1 is a class, unless the user has named it as a blank.
    markers = None if seeks_blanks(estimator.unlabeled) else estimator.unlabeled
    try:
        with (
            journal.kept_in(checkpoint, data) as kept,
            reading_for(checkpoint),
            reporting(estimator.verbose),
        ):
            campaign = kept or Campaign(targets, seed_of(random_state))
            campaign.aim_at(targets, risk)
            while True:
                learner.answers = answers = _answers(journal, given, markers)
                n_asked = int(journal.is_asked.sum())
                left = np.inf if budget is None else max(budget - n_asked, 0)
                rows = campaign.next_rows(answers, learner, left)
                journal.save(campaign)
                if len(rows) == 0:
                    break
                if n_asked:
                    more = campaign.n_expected(answers)
                    say(f"asked for {n_asked:,} rows; about {more:,} to go", important=True)
                elif len(given.classes) < 2:
                    _try_reading(X, estimator)
                for batch in track([*chunks(len(rows), _BATCH)], "asking"):
                    journal.ask(ask, np.sort(rows[batch]))
            columns = {"label": campaign.labels(answers, learner), "asked": journal.is_asked}
    except BaseException as error:
        vars(error)["answers"] = pd.Series(_merged(journal, given), index, object, "label")
        if journal.is_asked.any():
            error.add_note("This exception's `answers` has the labels so far, for label_all's y.")
        raise
    return Labelled(pd.DataFrame(columns, index), Standing.of(campaign, answers), learner)


def _checked(estimator: Any, ask: Any) -> GraphClassifier:
    """What can be refused before the first answer is paid for."""
    estimator = GraphClassifier() if estimator is None else estimator
    if not callable(ask):
        raise InputError("ask must be a function from positions to labels. Give known labels as y.")
    if not isinstance(estimator, GraphClassifier):
        raise InputError(f"estimator must be a GraphClassifier; got {type(estimator).__name__}.")
    if estimator.class_prior is not None:
        raise InputError(
            "The classes' shares among the unlabelled rows change with each round. Leave out the "
            "estimator's class_prior."
        )
    check_parameters(estimator)
    return estimator


def _try_reading(X: Any, estimator: GraphClassifier) -> None:
    """Refuse a bad table or model now. Without labels, no fit comes before the first questions."""
    names = {TEXT: estimator.text_model, IMAGE: estimator.image_model}
    with using_threads(estimator.n_jobs):
        # Embedding takes too long to do twice, so a pretrained model is only loaded.
        models = [PretrainedModel.named(name, kind) for kind, name in names.items() if name]
        if estimator.graph is None and not models:
            TableReader.fit(X, None, Needs(clone(estimator), takes_gaps=True, weighs_groups=True))


def _given(X: Any, y: Any, estimator: GraphClassifier) -> tuple[pd.Index, Labels]:
    """The rows' index, and the labels of y in its order."""
    graph, index = estimator.graph, any_index_of(X)
    if not isinstance(graph, Graph):
        n_rows = count_rows(X)
    else:
        n_rows = result_of(graph).graph.n if X is None else count_rows(X)
        index = graph.nodes if index is None else index
    if n_rows == 0:
        raise InputError("X has no rows.")
    if index is None:
        own = any_index_of(y)
        index = own if own is not None and len(own) == n_rows else pd.RangeIndex(n_rows)
    if y is None:
        return index, Labels(np.empty(0, object), np.full(n_rows, -1))
    labels = encode(by_index(index, y), estimator.unlabeled, doubting=True)
    return index, read_labels(labels, n_rows, None)


def _merged(journal: Journal, given: Labels) -> np.ndarray:
    """A label of y corrects an answer in the checkpoint."""
    values = journal.values.copy()
    values[given.indices] = given.classes[given.given]
    return values


def _answers(journal: Journal, given: Labels, markers: Any) -> Answers:
    values = _merged(journal, given)
    labels = encode(values, markers, given.classes, note=say)
    return Answers(labels, np.flatnonzero(journal.is_asked))
