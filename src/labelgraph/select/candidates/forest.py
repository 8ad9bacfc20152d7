"""Random forests and extra trees, which are judged out of bag."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import sklearn
from sklearn.tree import DecisionTreeRegressor

from labelgraph._core.blocks import by_blocks
from labelgraph._core.threads import parallel_map
from labelgraph._core.validation import Table
from labelgraph.select.candidates.base import Candidate, Name
from labelgraph.select.models import Forest
from labelgraph.select.problem import Problem
from labelgraph.select.view import View

# A label is left out of a third of the trees, and so many votes are steady enough to judge by.
_TREES = 100
# The share of the columns that a split may choose from, for classes and for numbers. It was tuned
# on the tuning tables of benchmarks/peers/tables.py.
_SPLIT_SHARES = {True: 0.4, False: 1.0}
# Labels × columns that one split may look at, which bounds a tree's time.
_SPLIT_VALUES = 5000
# Leaves × targets, which bounds a tree's size.
_LEAF_VALUES = 20_000
# However many the targets, a tree may have so many leaves.
_LEAST_LEAVES = 128
# Of long sparse rows, the trees see so many columns: those that the labels use most.
_SPARSE_COLUMNS = 1000
# Standardised targets are rounded to so many steps a unit, at which their sums are exact.
_GRID = 2**14


def _grown(rows: Table, problem: Problem, splitter: str) -> tuple[Forest, np.ndarray]:
    """A forest, and each label's scores from the trees that saw neither it nor its group."""
    if isinstance(rows, np.ndarray):
        columns, dense = np.arange(rows.shape[1]), rows.astype("f4")
    else:
        uses = np.bincount(rows.indices, minlength=rows.shape[1])
        columns = np.sort(np.argsort(-uses, kind="stable")[:_SPARSE_COLUMNS])
        dense = rows[:, columns].astype("f4").toarray()
    most = min(_SPLIT_SHARES[problem.has_classes] * len(columns), _SPLIT_VALUES / len(problem))
    n_leaves = max(_LEAST_LEAVES, _LEAF_VALUES // problem.width)
    settings = {
        "splitter": splitter,
        "max_features": int(max(most, np.sqrt(len(columns)))),
        "max_leaf_nodes": n_leaves if n_leaves < len(problem) else None,
    }
    rng, holdout = np.random.default_rng(problem.seed), problem.holdout
    # Whole groups are drawn, so a tree that lacks a label lacks the rest of its group too.
    chances = np.full(holdout.n_units, 1 / holdout.n_units)
    draws = rng.multinomial(holdout.n_units, chances, _TREES)[:, holdout.units].astype(float)
    # A tie between splits must depend neither on the classes' names nor on the targets' rounding.
    order = np.argsort(problem.values.argmax(axis=0), kind="stable")
    targets = np.ascontiguousarray(np.round(problem.values[:, order] * _GRID) / _GRID)
    seeds = rng.integers(2**31, size=_TREES)

    def grow(number: int) -> object:
        tree = DecisionTreeRegressor(**settings, random_state=seeds[number])
        with sklearn.config_context(skip_parameter_validation=True):
            return tree.fit(dense, targets, draws[number], check_input=False).tree_

    # Each tree's checks add a filter of warnings for a moment. In threads, one would stay behind.
    with warnings.catch_warnings():
        forest = Forest.of(list(parallel_map(grow, range(_TREES))), columns, problem.has_classes)
    forest.shares = np.ascontiguousarray(forest.shares[:, np.argsort(order)])
    return forest, by_blocks(
        lambda part: forest.scores(rows[part], draws.T[part] == 0), len(problem)
    )


def trees(method: str, splitter: str, view: View, problem: Problem) -> Iterator[Candidate]:
    assert view.columns is not None
    forest, held_out = _grown(view.columns.at(problem.rows), problem, splitter)
    yield Candidate(Name(view.name, 0, method), held_out, partial(view.columns.vote, forest))
