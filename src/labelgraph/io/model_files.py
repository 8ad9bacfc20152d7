"""Saving and loading estimators and graphs. The format is described in docs/format.md."""

import os
from contextlib import suppress
from typing import Any

from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.exceptions import InputError
from labelgraph._estimator import Estimator, result_of
from labelgraph.automatic.regressor import GraphRegressor
from labelgraph.automatic.small import SmallClassifier
from labelgraph.graph.placement import check_rows_unchanged
from labelgraph.graph.public import Graph
from labelgraph.graph.transformer import NeighborsTransformer
from labelgraph.inference.predictor import Predictor
from labelgraph.io.datasets import Source
from labelgraph.io.rounds import Rounds
from labelgraph.io.settings import BUILDERS, classifiers
from labelgraph.storage.archive import read_archive, write_archive
from labelgraph.tables.encoder import TableEncoder


@with_shared_entries
def save(model: Any, path: str | os.PathLike) -> None:
    """Write an estimator or a graph to a file, which every later release can read.

    A fitted model includes its rows, since new rows are predicted from their nearest ones. Share it
    as you would the data, or share what `distill` gives. A new file can be read only by you, until
    you change its mode.

    Parameters
    ----------
    model : estimator or Graph
        Any of labelgraph's own estimators, fitted or not, or a `Graph`.
    path : path
        The file. It is replaced whole or not at all.

    Examples
    --------
    {example_iris}
    >>> lg.save(lg.Harmonic().fit(X, y), "iris.lgz")
    """
    save_with_source(model, path)


@with_shared_entries
def load(path: str | os.PathLike, *, mmap: bool = False) -> Any:
    """Read what `save` or `labelgraph fit --model` wrote. No code in the file runs.

    Parameters
    ----------
    path : path
        The file.
    mmap : bool, default=False
        Map large arrays read-only instead of reading them. A large model then opens at once, and
        processes share its memory. Their checksums are not compared.

    Returns
    -------
    estimator or Graph
        What was saved.

    Examples
    --------
    {example_iris}
    >>> lg.save(lg.Harmonic().fit(X, y), "iris.lgz")
    >>> lg.load("iris.lgz").predict([[5.0, 3.4, 1.5, 0.3]])
    array([0])
    """
    return load_any(path, mmap=mmap)[0]


def _is_ours(model: Any) -> bool:
    others = Graph, GraphRegressor, NeighborsTransformer, SmallClassifier, TableEncoder
    return type(model) in (*classifiers(), *BUILDERS, *others)


def save_with_source(
    model: Any, path: str | os.PathLike, source: Source | None = None, rounds: Rounds | None = None
) -> None:
    if not _is_ours(model):
        raise TypeError(
            f"Only labelgraph's own estimators and graphs can be saved; got {type(model).__name__}."
        )
    with suppress(NotFittedError):
        check_rows_unchanged(result_of(model))
    remembered = {} if rounds is None else {"rounds": vars(rounds)}
    write_archive(path, {"model": model, "schema": source} | remembered)


def load_any(path: str | os.PathLike, *, mmap: bool = False) -> tuple[Any, Source | None, Rounds]:
    """Whatever was saved, and what the command line saved with it."""
    content = read_archive(path, mmap=mmap)
    if not isinstance(content, dict) or not _is_ours(content.get("model")):
        raise InputError(f"{path} is a labelgraph file, such as a checkpoint, but holds no model.")
    return content["model"], content.get("schema"), Rounds(**content.get("rounds", {}))


def kind_of_model(model: Any) -> str:
    """What a saved object is, as a noun with its article."""
    name = type(model).__name__
    if isinstance(model, Graph):
        return "a Graph, which has edges but no labels"
    if isinstance(model, SmallClassifier):
        return "a small model from --distill, which keeps no rows"
    try:
        check_is_fitted(model)
    except NotFittedError:
        return f"the settings of {name}, which has not been fitted"
    if isinstance(model, TableEncoder):
        return "a fitted TableEncoder, which makes features but predicts nothing"
    if isinstance(model, (*BUILDERS, NeighborsTransformer)):
        return f"a fitted {name}, which builds a graph but predicts nothing"
    return f"a fitted {name}"


def _load_of_kind(
    path: str | os.PathLike, *kinds: type[Estimator]
) -> tuple[Any, Source | None, Rounds]:
    model, source, rounds = load_any(path)
    if not (isinstance(model, kinds) and model.__sklearn_is_fitted__()):
        raise InputError(
            f"{path} holds {kind_of_model(model)}. This command needs a fitted classifier or "
            "regressor, as `labelgraph fit --model` saves."
        )
    return model, source, rounds


def load_fitted(path: str | os.PathLike) -> tuple[Any, Source | None, Rounds]:
    """A model that predicts new rows."""
    return _load_of_kind(path, Predictor, SmallClassifier)


def load_with_rows(path: str | os.PathLike) -> tuple[Any, Source | None, Rounds]:
    """A model that also holds the rows of its fit."""
    return _load_of_kind(path, Predictor)
