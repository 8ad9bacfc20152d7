"""The base of every estimator: the frame round a fit, and the check of new rows."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import validate_data

from labelgraph._core.archive import Stored
from labelgraph._core.checkpoint import checkpointing
from labelgraph._core.labels import Labels
from labelgraph._core.parameters import seed_of
from labelgraph._core.progress import reporting
from labelgraph._core.threads import using_threads
from labelgraph._core.validation import Table, check_features, count_rows

# These change how a fit runs, not what it finds, so a checkpoint outlives a change of them.
_INCIDENTAL = ("n_jobs", "verbose")


class Estimator(Stored, BaseEstimator):
    n_jobs: int | None
    random_state: Any
    verbose: int | None
    n_features_in_: int

    def fit(self, X: Any, y: Any = None, *, checkpoint: str | os.PathLike | None = None) -> Self:
        """Fit on all rows of X, labelled or not.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            Kept by reference, to compare new rows with; it is never changed.
        y : array-like of shape (n_rows,)
            The labels. None, NaN, "" and the value `unlabeled` mark a row with no label.
        checkpoint : path, optional
            A folder that keeps finished stages. The same fit resumes from it.
        """
        previous = vars(self).copy()
        try:
            with self._running():
                self._check_parameters()
                self._check_size(count_rows(X))
                table = self._check_input(X)
                labels = self._read_labels(y, table.shape[0])
                for name in self._cached():
                    delattr(self, name)
                self._check_columns(X, table, reset=True)
                seed = seed_of(self.random_state)
                settings = checkpoint and self._settings() | {"random_state": seed}
                with checkpointing(checkpoint, data=table, labels=labels, settings=settings):
                    self._fit(table, labels, seed)
        except BaseException:
            # A failed or interrupted fit must not leave half of a model.
            self.__dict__ = previous
            raise
        return self

    def _check_parameters(self) -> None:
        raise NotImplementedError

    def _check_size(self, n_rows: int) -> None:
        """Refuse a job past a limit, before anything is read."""

    def _check_input(self, X: Any) -> Table:
        return check_features(X)

    def _read_labels(self, y: Any, n_rows: int) -> Labels | None:
        return None

    def _fit(self, table: Table, labels: Any, seed: int) -> None:
        raise NotImplementedError

    def _fit_part(self, part: Any, table: Table, labels: Labels | None, seed: int) -> Any:
        """A fitted clone of another estimator, on input that has been checked."""
        part = clone(part)
        with part._running():
            part.n_features_in_ = table.shape[1]
            if hasattr(self, "feature_names_in_"):
                part.feature_names_in_ = self.feature_names_in_
            own_seed = part.random_state is not None
            part._fit(table, labels, seed_of(part.random_state) if own_seed else seed)
        return part

    def _settings(self) -> dict[str, Any]:
        """What differs from the defaults, so that a parameter added later spoils no checkpoint."""
        settings: dict[str, Any] = {"class": type(self).__name__}
        defaults = type(self)().get_params(deep=False)
        for name, value in self.get_params(deep=False).items():
            if name not in _INCIDENTAL and repr(value) != repr(defaults[name]):
                settings[name] = value._settings() if isinstance(value, Estimator) else value
        return settings

    @contextmanager
    def _running(self) -> Iterator[None]:
        with using_threads(self.n_jobs), reporting(self.verbose):
            yield

    def _check_columns(self, X: Any, table: Table, *, reset: bool) -> None:
        named = isinstance(X, pd.DataFrame)
        validate_data(self, X if named else table, reset=reset, skip_check_array=True)

    def _check_new_rows(self, X: Any) -> Table:
        if isinstance(X, pd.DataFrame):
            # Columns that do not match explain a bad value better than the value does.
            self._check_columns(X, X, reset=False)
            return self._check_input(X)
        table = self._check_input(X)
        self._check_columns(X, table, reset=False)
        return table

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
