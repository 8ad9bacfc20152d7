"""The base of every estimator: a thin shell of parameters round one typed result.

Other modules see an estimator through `result_of`, `with_result` and `check_parameters`, and never
through its private members.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, wraps
from operator import attrgetter
from typing import Any, Self, TypeVar, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.frames import any_index_of, as_labels, as_pandas, by_index
from labelgraph._core.lazy import uncached
from labelgraph._core.locks import one_at_a_time
from labelgraph._core.parameters import seed_of
from labelgraph._core.progress import reporting
from labelgraph._core.row_index import index_of
from labelgraph._core.threads import using_threads
from labelgraph._core.validation import Table, check_features, count_rows, refuse_edge_list
from labelgraph.storage.checkpoint import checkpointing, reading_for
from labelgraph.storage.records import register
from labelgraph.tables.encoding import NewRows
from labelgraph.tables.reader import Needs, TableReader

Model = TypeVar("Model", bound="Estimator")
Call = TypeVar("Call", bound=Callable)

# These change how a fit runs, not what it finds, so a checkpoint outlives a change of them.
INCIDENTAL = ("n_jobs", "verbose", "unlike_rows")
_BY_NAME: dict[str, type[Estimator]] = {}


@dataclass(frozen=True, eq=False)
class Job:
    """The checked input of a fit. With a given `graph`, the table may be None."""

    table: Any
    labels: Any
    seed: int = 0
    graph: Any = None
    index: pd.Index | None = None
    names: list | None = None
    descriptions: Any = None

    @property
    def ids(self) -> np.ndarray | None:
        return None if self.index is None else self.index.to_flat_index().to_numpy()


def fitted(path: str) -> Any:
    """A fitted attribute that shows a part of the result, such as "graph.weights", on first use."""

    def read(self: Estimator) -> Any:
        with self._running():
            return attrgetter(path)(result_of(self))

    read.__doc__ = "See the attributes of the class."
    return cached_property(read)


def snapshot(model: Model) -> Model:
    """The model as it is now. A fit or an update in another thread does not change this one."""
    state, copy = vars(model), object.__new__(type(model))
    copy.__dict__ = state.get("_before_the_fit", state)
    return copy


def on_one_fit(method: Call) -> Call:
    """For a call that reads the fit more than once, so that it sees the old one or the new."""

    @wraps(method)
    def call(self: Estimator, *args: Any, **kwargs: Any) -> Any:
        return method(snapshot(self), *args, **kwargs)

    return cast("Call", call)


class Estimator(BaseEstimator):
    n_jobs: int | None
    random_state: Any
    verbose: int | None
    n_features_in_: int
    _result: Any
    _inputs = TableReader()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("labelgraph."):
            _BY_NAME[cls.__name__] = with_shared_entries(cls)
            register("estimator", cls, _fields_of, _rebuilt)

    @with_shared_entries
    def fit(self, X: Any, y: Any = None, *, checkpoint: str | os.PathLike | None = None) -> Self:
        """Fit on all rows of X, labelled or not.

        {all_or_nothing}

        Parameters
        ----------
        {X}
        {y}
            `KNNGraph` needs no labels, and ignores y.
        {checkpoint}

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        {example_iris}
        >>> lg.Harmonic().fit(X, y).transduction_.shape
        (150,)
        """
        return self._fit_on(lambda: self._read(as_pandas(X), as_labels(y)), checkpoint)

    @one_at_a_time
    def _fit_on(self, read: Callable[[], Job], checkpoint: str | os.PathLike | None) -> Self:
        previous = self.__dict__
        self.__dict__ = uncached(self) | {"_before_the_fit": previous}
        try:
            with self._running():
                self._check_parameters()
                with reading_for(checkpoint):
                    job = replace(read(), seed=seed_of(self.random_state))
                self._refuse_hidden_blanks(job)
                settings = checkpoint and _settings_of(self) | {"random_state": job.seed}
                if settings and job.labels is not None and job.labels.groups is not None:
                    settings["groups"] = job.labels.groups
                if settings and job.descriptions is not None:
                    settings["descriptions"] = job.descriptions
                identity = {"data": job.table, "labels": job.labels, "settings": settings}
                with checkpointing(checkpoint, **identity):
                    result = self._fit(job)
        except BaseException:
            self.__dict__ = previous
            raise
        # In one step, and without whatever another thread has cached of the old fit meanwhile.
        state = uncached(self) | {"_result": result}
        del state["_before_the_fit"]
        self.__dict__ = state
        return self

    def _check_parameters(self) -> None:
        raise NotImplementedError

    def _check_size(self, n_rows: int) -> None:
        """Refuse a job past a limit, before anything is read."""

    def _refuse_hidden_blanks(self, job: Job) -> None:
        """Refuse a value of y that may stand for no label."""

    def _fit(self, job: Job) -> Any:
        """The result of the fit."""
        raise NotImplementedError

    @property
    def _encodes_tables(self) -> bool:
        """Whether a matrix may have gaps, as a frame may for any estimator."""
        return False

    def _read(
        self,
        X: Any,
        y: Any,
        check: Callable[[Any], Table] = check_features,
        read_labels: Callable[[Any, int], Any] | None = None,
    ) -> Job:
        rows, index = any_index_of(X), index_of(X)
        self._check_size(n_rows := count_rows(X))
        if self.__sklearn_tags__().target_tags.required:
            # Rows with no index of their own follow y, and so take its names.
            y, index = by_index(rows, y), index_of(y) if rows is None else index
        refuse_edge_list(X, y, n_rows)
        # First, since the features may take minutes.
        labels = (read_labels or self._read_labels)(y, n_rows)
        table, self._inputs = TableReader.fit(X, labels, self._needs(check))
        return Job(table, labels, index=index, names=self._inputs.feature_names)

    def _needs(self, check: Callable[[Any], Table]) -> Needs:
        return Needs(self, check, takes_gaps=self._encodes_tables)

    def _read_labels(self, y: Any, n_rows: int) -> Any:
        return None

    def _check_part_size(self, part: Estimator, n_rows: int) -> None:
        part._check_size(n_rows)

    def _fit_part(self, part: Estimator, job: Job) -> Estimator:
        """A fitted copy of another estimator, on input that has been checked."""
        if part.random_state is not None:
            job = replace(job, seed=seed_of(part.random_state))
        with part._running():
            return self._with_own_columns(clone(part), part._fit(job))

    def _with_own_columns(self, part: Model, result: Any) -> Model:
        if (encoding := self._inputs.encoding) is not None:
            # A part sees only the features.
            return with_result(part, result, len(encoding.sources), None)
        names = getattr(self, "feature_names_in_", None)
        return with_result(part, result, self.n_features_in_, names, self._inputs)

    @contextmanager
    def _running(self) -> Iterator[None]:
        with using_threads(self.n_jobs), reporting(self.verbose):
            yield

    def _check_new_rows(self, X: Any) -> NewRows:
        """The features of new rows, made as the fit's were, with columns matched by name."""
        return self._inputs.transform(X, self._needs(check_features), self._fitted_rows())

    def _fitted_rows(self) -> Table | None:
        return None

    def _by_column(self, shares: np.ndarray | None) -> np.ndarray | None:
        """Values of the features, such as importances, summed for each of the user's columns."""
        encoding = self._inputs.encoding
        return shares if shares is None or encoding is None else encoding.by_column(shares)

    def __sklearn_is_fitted__(self) -> bool:
        return "_result" in vars(self)

    def __getstate__(self) -> dict[str, Any]:
        return uncached(snapshot(self))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self._encodes_tables
        return tags


def result_of(model: Any) -> Any:
    """What a fitted estimator, encoder or `Graph` holds. An unfitted one raises an error."""
    if "_result" not in vars(model):
        check_is_fitted(model)
    return model._result


def inputs_of(model: Estimator) -> TableReader:
    """What a fitted estimator remembers of the columns of X."""
    check_is_fitted(model)
    return model._inputs


def new_rows_of(model: Estimator, X: Any) -> NewRows:
    """A user's new rows as the checked features that a fitted model's placement takes."""
    return model._check_new_rows(X)


def check_parameters(model: Estimator) -> None:
    model._check_parameters()


def with_result(
    model: Model,
    result: Any,
    n_features: int,
    names: np.ndarray | None,
    inputs: TableReader | None = None,
) -> Model:
    """Make an unfitted estimator the holder of a result that was computed or loaded elsewhere."""
    inputs = inputs or TableReader(None if names is None else names.tolist())
    model.__dict__.update(_result=result, n_features_in_=n_features, _inputs=inputs)
    if names is not None:
        model.feature_names_in_ = names
    return model


def _settings_of(model: Estimator) -> dict[str, Any]:
    """What differs from the defaults, so that a parameter added later spoils no checkpoint."""
    settings: dict[str, Any] = {"class": type(model).__name__}
    defaults = type(model)().get_params(deep=False)
    for name, value in model.get_params(deep=False).items():
        # Stored checkpoints leave out unlabeled=-1. The labels, which they do hold, tell it.
        is_told = name == "unlabeled" and repr(value) == "-1"
        # An empty list of markers reads the labels as None does.
        value = None if name == "unlabeled" and repr(value) == "[]" else value
        if not (name in INCIDENTAL or is_told) and repr(value) != repr(defaults[name]):
            settings[name] = _settings_of(value) if isinstance(value, Estimator) else value
    return settings


def _has_names(value: Any) -> bool:
    return isinstance(value, pd.Series) and index_of(value) is not None


def _fields_of(model: Estimator) -> dict[str, Any]:
    model = snapshot(model)
    return {
        "name": type(model).__name__,
        # As an array, a Series would lose the names by which it is matched.
        "parameters": {
            name: value.to_dict() if _has_names(value) else value
            for name, value in model.get_params(deep=False).items()
        },
        "n_features": getattr(model, "n_features_in_", None),
        "feature_names": getattr(model, "feature_names_in_", None),
        "inputs": inputs_of(model) if model.__sklearn_is_fitted__() else None,
        "result": result_of(model) if model.__sklearn_is_fitted__() else None,
    }


def _rebuilt(
    name: str,
    parameters: dict[str, Any],
    n_features: int,
    feature_names: Any,
    inputs: TableReader | None,
    result: Any,
) -> Estimator:
    """Through the constructor, so that a parameter added since the save gets its default."""
    model = _BY_NAME[name](**parameters)
    return (
        model if result is None else with_result(model, result, n_features, feature_names, inputs)
    )
