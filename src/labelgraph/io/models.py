"""Saving and loading estimators. The format is described in docs/format.md."""

import os
from typing import Any

from labelgraph._core.archive import read_archive, write_archive
from labelgraph.io.columns import Schema
from labelgraph.io.settings import BUILDERS, CLASSIFIERS


def save(model: Any, path: str | os.PathLike) -> None:
    """Write an estimator to a file, which is replaced whole or not at all.

    A fitted model includes its rows, since new rows are predicted from their nearest ones.
    """
    save_with_schema(model, None, path)


def load(path: str | os.PathLike) -> Any:
    """Read an estimator that `save` or `labelgraph fit --model` wrote. No code in the file runs."""
    return load_with_schema(path)[0]


def save_with_schema(model: Any, schema: Schema | None, path: str | os.PathLike) -> None:
    if type(model) not in CLASSIFIERS + BUILDERS:
        raise TypeError(
            f"Only labelgraph's own estimators can be saved; got {type(model).__name__}."
        )
    write_archive(path, {"model": model, "schema": schema})


def load_with_schema(path: str | os.PathLike) -> tuple[Any, Schema | None]:
    content = read_archive(path)
    if not isinstance(content, dict) or type(content.get("model")) not in CLASSIFIERS + BUILDERS:
        raise ValueError(f"{path} is a labelgraph file, but holds no model.")
    return content["model"], content.get("schema")
