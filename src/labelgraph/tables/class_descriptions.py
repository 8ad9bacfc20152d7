"""Reads what a user says of each class, as one more row of features."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelgraph._core.exceptions import InputError
from labelgraph._core.validation import Table, as_csr, check_features
from labelgraph.storage.records import stored
from labelgraph.tables.columns import TEXT, VECTOR
from labelgraph.tables.encoding import Encoding
from labelgraph.tables.inputs import GivenTable
from labelgraph.tables.parts import Embedding
from labelgraph.tables.text import Joined

Said = dict[Any, list]


@stored("descriptions")
@dataclass(eq=False)
class Descriptions:
    """For each of the `classes`, the mean of its descriptions' features.

    They speak only of the features in `columns`, such as those of a text, or of all if it is None.
    """

    classes: list
    rows: Table
    columns: np.ndarray | None
    # The group of a table's columns that the features are of.
    group: int = 0

    @classmethod
    def of(cls, said: Said, table: Table, encoding: Encoding | None) -> "Descriptions":
        items = [one for own in said.values() for one in own]
        read, kind = (_of_texts, TEXT) if isinstance(items[0], str) else (_of_vectors, VECTOR)
        group, is_dense = 0, isinstance(table, np.ndarray)
        if encoding and encoding.groups:
            group = int(np.argmax([bool(_columns_of(kind, one)) for one in encoding.groups]))
            encoding = encoding.groups[group]
            is_dense = not encoding.is_sparse
        rows, columns = read(items, table, encoding)
        counts = np.array([*map(len, said.values())])
        owners = np.repeat(np.arange(len(said)), counts)
        means = sp.csr_array((1 / counts[owners], (owners, np.arange(len(items))))) @ rows
        return cls(list(said), means if is_dense else as_csr(sp.csr_array(means)), columns, group)


def checked(descriptions: Any) -> Said:
    """For each class, a list of texts or a list of vectors."""
    if not isinstance(descriptions, Mapping | pd.Series):
        raise InputError(
            "descriptions must be a dict from each class to its text, such as "
            f"{{'billing': 'a charge or a refund'}}; got a {type(descriptions).__name__}."
        )
    said: Said = defaultdict(list)
    for name, value in descriptions.items():
        said[name.item() if isinstance(name, np.generic) else name] += _items(name, value)
    if len({isinstance(one, str) for own in said.values() for one in own}) > 1:
        raise InputError(
            "The descriptions mix texts and vectors. Give them all as texts, or all as vectors."
        )
    return dict(said)


def _items(name: Any, value: Any) -> list:
    value = value.toarray() if sp.issparse(value) else value
    cells = np.array(sorted(value, key=str) if isinstance(value, set) else value, object)
    if any(isinstance(one, str) for one in cells.flat):
        # A class's name often has underscores for its spaces.
        texts = (str(one).replace("_", " ").strip() for one in cells.flat if not pd.isna(one))
        if found := [text for text in texts if text]:
            return found
    elif cells.ndim in (1, 2) and cells.size and all(map(pd.api.types.is_number, cells.flat)):
        vectors = np.atleast_2d(cells).astype(float)
        if np.isfinite(vectors).all():
            return list(vectors)
    raise InputError(
        f"The description of {name!r} is empty or unreadable.",
        "Give one text or several, or vectors of finite numbers.",
        flags="Give it a text.",
    )


def _of_texts(texts: list, table: Table, encoding: Encoding | None) -> tuple[Table, Any]:
    if encoding is None or not (columns := _columns_of(TEXT, encoding)):
        raise InputError(
            "The descriptions are texts, but no column is read as text.",
            "Give X as raw text. Where X holds embeddings, give the descriptions' embeddings.",
            flags="Name the column of text with --text.",
        )
    cells, blocks = np.array(texts, object), {}
    for at in columns:
        part = encoding.parts[at]
        blocks[at] = part.encode(part.source.embed(cells) if isinstance(part, Embedding) else cells)
    return _among_the_features(blocks, encoding)


def _of_vectors(vectors: list, table: Table, encoding: Encoding | None) -> tuple[Table, Any]:
    widths = {len(one) for one in vectors}
    if encoding is not None and len(columns := _columns_of(VECTOR, encoding)) == 1:
        part = encoding.parts[columns[0]]
        _check_width(widths, len(part.suffixes()))
        return _among_the_features({columns[0]: part.encode(np.array(vectors))}, encoding)
    if encoding is not None and _columns_of(TEXT, encoding):
        raise InputError(
            "The table holds text, so give the descriptions as texts too, not as vectors."
        )
    _check_width(widths, table.shape[1] if encoding is None else len(encoding.names))
    rows = np.array(vectors)
    features = rows if encoding is None else encoding.transform(GivenTable(rows)).table
    return check_features(features), None


def _check_width(widths: set[int], width: int) -> None:
    if other := widths - {width}:
        raise InputError(
            f"A description has {min(other)} numbers, but a row has {width}. Embed the "
            "descriptions in the same way as the rows."
        )


def _columns_of(kind: str, encoding: Encoding) -> list[int]:
    return [
        at for at, part in encoding.blocks if part.kind == kind and not isinstance(part, Joined)
    ]


def _among_the_features(blocks: dict[int, Any], encoding: Encoding) -> tuple[Table, Any]:
    if sp.issparse(first := next(iter(blocks.values()))):
        return sp.csr_array(sp.hstack(list(blocks.values()))), None
    is_used = np.isin(encoding.sources, list(blocks))
    rows = np.zeros((len(first), len(is_used)))
    rows[:, is_used] = np.hstack(list(blocks.values()))
    return rows, None if is_used.all() else np.flatnonzero(is_used)
