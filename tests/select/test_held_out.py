"""No candidate's held-out scores have seen their own labels, on any kind of input."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp

import labelgraph as lg
from labelgraph._estimator import result_of
from labelgraph.select.catalog import FAMILIES, VIEWS, Case
from labelgraph.select.engine import all_candidates
from labelgraph.select.kinds import Columns, Counts, Source
from labelgraph.select.problem import Problem
from tests.samples import blobs, mixed_table, weights

# Fewer groups than folds, so that the folds do not depend on the labels.
N_GROUPS = 4


def numbers(n_rows=120, n_columns=4):
    return blobs(n_rows, n_features=n_columns, spread=3)[0]


def words(n_rows):
    return sp.csr_array(np.random.default_rng(0).random((n_rows, 2100)) < 0.01, dtype=float) / 2


def counts():
    rng = np.random.default_rng(0)
    return rng.poisson(np.exp(2 * rng.normal(size=40)), size=(120, 40))


# Each input's graph, its features, its effort, and its numbers of labels and of classes.
INPUTS = {
    "like units": lambda: (None, numbers(n_columns=20), "medium", 48, 3),
    "unlike units": lambda: (None, numbers() * [1, 100, 1, 1], "low", 24, 3),
    "standardized": lambda: (None, numbers() / numbers().std(axis=0), "low", 24, 3),
    "embeddings": lambda: (None, numbers(n_columns=300), "low", 24, 3),
    "wide": lambda: (None, numbers(60, 2100), "low", 24, 3),
    "mixed table": lambda: (None, mixed_table(120)[0].drop(columns="remark"), "low", 24, 3),
    "words": lambda: (None, words(120), "low", 24, 3),
    "counts": lambda: (None, counts(), "low", 24, 3),
    "flags": lambda: (None, counts() % 2, "low", 24, 3),
    "thin shape": lambda: (None, np.random.default_rng(0).random((600, 1)), "low", 24, 3),
    "built graph": lambda: (lg.KNNGraph(), numbers(), "low", 24, 3),
    "edges": lambda: (lg.Graph(weights(numbers())), None, "low", 24, 3),
    "network": lambda: (lg.Graph(weights(numbers())), counts(), "low", 24, 3),
    "one label a class": lambda: (None, numbers(n_columns=20), "low", 12, 12),
    "many labels": lambda: (None, words(1220), "low", 1210, 3),
}


@cache
def views_and_problem(name, has_classes):
    graph, X, effort, n_labels, n_classes = INPUTS[name]()
    y = np.full((graph.weights if X is None else X).shape[0], -1)
    y[:2] = 0, 1
    views = result_of(lg.GraphClassifier(graph, effort=effort).fit(X, y)).selection.views
    rows = np.arange(n_labels)
    codes = rows // N_GROUPS % n_classes if n_classes < n_labels else rows
    if not has_classes:
        values = np.random.default_rng(0).normal(size=(n_labels, 1))
        return views, Problem(rows, values, None, rows % N_GROUPS, 0)
    return views, Problem(rows, np.eye(n_classes)[codes], codes, rows % N_GROUPS, 0)


@pytest.mark.parametrize("has_classes", [True, False], ids=["classes", "numbers"])
@pytest.mark.parametrize("name", INPUTS)
def test_exchanging_two_labels_of_a_group_changes_only_the_scores_of_other_groups(
    name, has_classes
):
    views, problem = views_and_problem(name, has_classes)
    group, order = problem.groups == 3, np.arange(len(problem))
    pair = np.flatnonzero(group)[-2:]
    order[pair] = pair[::-1]
    codes = problem.codes[order] if has_classes else None
    exchanged = replace(problem, values=problem.values[order], codes=codes)
    found = [all_candidates(views, one) for one in (problem, exchanged)]
    for one, other in zip(*found, strict=True):
        change = np.abs(one.held_out - other.held_out)
        # A candidate that cannot be held out gives zeros. Any other must have noticed the change.
        if one.held_out.any() or other.held_out.any():
            assert change[group].max() < 1e-3 * change[~group].max(), one.name


def test_those_inputs_reach_every_row_of_both_tables_and_every_kind():
    pairs = [views_and_problem(name, classes) for name in INPUTS for classes in (True, False)]
    cases = [
        Case(views.kind, view, problem)
        for views, problem in pairs
        for view in views.of_width(problem.width)
    ]
    assert [one.name for one in FAMILIES if not any(map(one.when, cases))] == []
    tried = all_candidates(*views_and_problem("like units", True))
    assert {case.view.name for case in cases} | {one.name.features for one in tried} == set(VIEWS)
    for field, kinds in (("source", Source), ("columns", Columns), ("counts", Counts)):
        assert {getattr(case.kind, field) for case in cases} == set(kinds)
