"""From a table's columns to features. No column is dropped, retyped or filled in silently."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import pandas as pd

from labelgraph.io.frames import LAYOUT_HINT, Dialect
from labelgraph.storage.records import stored

MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "<na>", "none", "null", "?")
_TRUTH = {"true": "1", "false": "0"}
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|idx|index|key|no|nr|number|row)\W*$|^id[\W_]|^unnamed)|[a-z]I[Dd]$"
)
_COMMA_NUMBER = re.compile(r"[-+]?[\d.]*\d[,' \u00a0\u202f]\d[\d.,' \u00a0\u202f]*([eE][-+]?\d+)?")
_MOST_CATEGORIES = 1000
_LEAST_COUNTER = 20


@dataclass(frozen=True)
class Roles:
    """What the user has said about the columns. Any other column must be numeric."""

    label: str | None = None
    ids: Sequence[str] = ()
    ignored: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    impute: bool = False


@stored("table_schema")
@dataclass(eq=False)
class Schema:
    """How a fit made its features, so that new rows are made alike."""

    numeric: list[str]
    categories: dict[str, list[str]] = field(default_factory=dict)
    medians: dict[str, float] = field(default_factory=dict)
    ids: list[str] = field(default_factory=list)


def as_text(cells: Iterable) -> np.ndarray:
    """Cells as typed, less surrounding spaces. A typed whole number has no ".0"."""

    def text(cell: object) -> str:
        if isinstance(cell, str):
            return cell.strip()
        if pd.isna(cell):
            return ""
        return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)

    return np.array([text(cell) for cell in cells], dtype=object)


class _Numbers:
    """One column's values so far, and the first cells that were not numbers."""

    def __init__(self, name: str, dialect: Dialect) -> None:
        self.name, self.dialect = name, dialect
        self.parts: list[np.ndarray] = []
        self.first_gap: tuple[int, str] | None = None
        self.n_words = 0

    def add(self, cells: pd.Series) -> None:
        plain = self.dialect.decimal == "." and not self.dialect.thousands
        try:
            # float() would read a code such as 2024_01 as a number.
            unusual = cells.dtype == object and (not plain or "_" in "".join(cells.to_numpy()))
            if unusual or cells.dtype.kind in "mMc":
                raise ValueError
            values = cells.to_numpy(dtype=float, na_value=np.nan, copy=True)
        except (TypeError, ValueError):
            values = np.array([self._parse(cell) for cell in cells], dtype=float)
        gaps = ~np.isfinite(values)
        values[gaps] = np.nan
        self.parts.append(values)
        for line, text in zip(cells.index[gaps], as_text(cells[gaps]), strict=True):
            self.first_gap = self.first_gap or (line, text)
            self.n_words += bool(text) and text.lower() not in MISSING_WORDS
            if _COMMA_NUMBER.fullmatch(text.replace(".", ",") if not plain else text):
                raise ValueError(
                    f"Line {line}, column {self.name!r}: {text!r} is not a plain number. Name its "
                    "decimal mark with --decimal, as in --decimal ',', or its thousands separator "
                    "with --thousands."
                )

    def _parse(self, cell: object) -> float:
        if isinstance(cell, str):
            text = cell.strip().replace("\u2212", "-").replace(self.dialect.thousands or "\0", "")
            if "_" in text or (self.dialect.decimal != "." and "." in text):
                return np.nan
            cell = _TRUTH.get(text.lower(), text.replace(self.dialect.decimal, "."))
        try:
            return float(cell)  # type: ignore[arg-type]
        except (TypeError, ValueError):
            return np.nan

    def finish(self) -> np.ndarray:
        values, self.parts = np.concatenate(self.parts), []
        return values

    def gap_error(self) -> ValueError:
        assert self.first_gap is not None
        line, text = self.first_gap
        what = f"{text!r} is not a finite number" if text else "the cell is empty"
        return ValueError(
            f"Line {line}, column {self.name!r}: {what}. Mend it, or fill such cells with the "
            "column's median by --impute, or leave the column out by --ignore."
        )


class Columns:
    """A table's columns, read once: some as text, the others as numbers."""

    def __init__(self, frames: Iterator[pd.DataFrame], dialect: Dialect) -> None:
        self._dialect, first = dialect, next(frames)
        # R and pandas write row names under an empty heading, and spreadsheets add empty columns.
        self.names = [name or f"(column {at})" for at, name in enumerate(first.columns, 1)]
        self.unnamed = [new for new, old in zip(self.names, first.columns, strict=True) if not old]
        self._frames = (frame.set_axis(self.names, axis=1) for frame in chain([first], frames))
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise ValueError(f"The column name {repeated[0]!r} is repeated. {LAYOUT_HINT}")

    def find(self, name: str, purpose: str) -> str:
        wanted = " ".join(name.split())
        alike = [found for found in self.names if found.casefold() == wanted.casefold()]
        if wanted in self.names or len(alike) == 1:
            return wanted if wanted in self.names else alike[0]
        shown = ", ".join(repr(found[:40]) for found in self.names[:8])
        more = f" and {len(self.names) - 8} more" if len(self.names) > 8 else ""
        hint = "For UTF-16, set --encoding utf-16." if "\0" in "".join(self.names) else LAYOUT_HINT
        raise ValueError(f"There is no column {name!r} {purpose}; found {shown}{more}. {hint}")

    def read(self, kept: Iterable[str], numeric: Iterable[str]) -> None:
        cells: dict[str, list[pd.Series]] = {name: [] for name in kept}
        self.numbers = {name: _Numbers(name, self._dialect) for name in numeric}
        lines = []
        for frame in self._frames:
            lines.append(frame.index.to_numpy())
            for name, parts in cells.items():
                parts.append(frame[name].copy())
            for name, column in self.numbers.items():
                column.add(frame[name])
        self.lines = np.concatenate(lines)
        if len(self.lines) == 0:
            raise ValueError("The table has a header, but no rows.")
        self.cells = {name: pd.concat(parts) for name, parts in cells.items()}

    def id_frame(self, names: Iterable[str]) -> pd.DataFrame:
        texts = {name: as_text(self.cells[name]) for name in names}
        return pd.DataFrame(texts, index=range(len(self.lines)))


def _looks_like_ids(name: str, values: np.ndarray) -> bool:
    if (values != np.round(values)).any():
        return False
    if _ID_NAME.search(name):
        return len(np.unique(values)) > 0.9 * len(values)
    return len(values) >= _LEAST_COUNTER and bool((np.diff(values) == 1).all())


def learn_schema(
    columns: Columns, roles: Roles, note: Callable[[str], None]
) -> tuple[Schema, dict[str, np.ndarray], pd.Series | None]:
    """Read a table for a fit: its schema, its numeric columns, and its labels."""
    label = [columns.find(roles.label, "for --label")] if roles.label is not None else []
    ids, ignored, categorical, trusted = (
        [columns.find(name, f"for {flag}") for name in names]
        for flag, names in (
            ("--id", roles.ids),
            ("--ignore", roles.ignored),
            ("--categorical", roles.categorical),
            ("--numeric", roles.numeric),
        )
    )
    numbers = pd.to_numeric(pd.Series(columns.names), errors="coerce")
    if numbers.notna().all() and not numbers.is_monotonic_increasing:
        raise ValueError("The first line holds numbers; a table needs a header of column names.")
    if set(label) & {*ids, *categorical, *trusted}:
        raise ValueError(f"The label column {label[0]!r} cannot also be an id or a feature.")
    spoken_for = {*label, *ids, *ignored, *categorical}
    unnamed = [name for name in columns.unnamed if name not in {*spoken_for, *trusted}]
    numeric = [name for name in columns.names if name not in {*spoken_for, *unnamed}]
    columns.read([*label, *ids, *categorical, *unnamed], numeric)

    for name in unnamed:
        texts = as_text(columns.cells[name])
        if name == columns.names[0] and len(set(texts)) == len(texts):
            note("The first column has no name, and is kept as the rows' ids.")
            ids.insert(0, name)
        elif any(texts):
            raise ValueError(
                f"{name} has no name. Name it, or give it to --id, --ignore or --numeric."
            )
    schema, values = Schema(numeric, ids=ids), {}
    for name, column in columns.numbers.items():
        values[name] = found = column.finish()
        known = found[~np.isnan(found)]
        if column.n_words >= len(known):
            example = column.first_gap[1] if column.first_gap else ""
            holds = f"holds text, such as {example!r}" if column.n_words else "has no values"
            raise ValueError(
                f"Column {name!r} {holds}. Copy it to the output with --id, leave it out with "
                "--ignore, or encode it with --categorical."
            )
        if name not in trusted and len(numeric) > 1 and _looks_like_ids(name, known):
            raise ValueError(
                f"Column {name!r} looks like row ids. Copy it to the output with --id, leave it "
                "out with --ignore, or use it as a feature with --numeric."
            )
        schema.medians[name] = float(np.median(known))
    for name in categorical:
        schema.categories[name] = sorted({text.casefold() for text in as_text(columns.cells[name])})
        if len(schema.categories[name]) > _MOST_CATEGORIES:
            raise ValueError(
                f"Column {name!r} has {len(schema.categories[name]):,} categories, above the limit "
                f"of {_MOST_CATEGORIES:,}. Give it to --id or --ignore."
            )
    if not numeric and not categorical:
        raise ValueError(f"The table has no feature column. {LAYOUT_HINT}")
    return schema, values, columns.cells[label[0]] if label else None


def read_by_schema(columns: Columns, schema: Schema, ids: Sequence[str]) -> tuple[dict, list[str]]:
    """Read new rows: the numeric columns of a fit, matched by name, and the id columns present."""
    found = {
        name: columns.find(name, "of the model's")
        for name in chain(schema.numeric, schema.categories)
    }
    id_names = [columns.find(name, "for --id") for name in ids]
    id_names = id_names or [name for name in schema.ids if name in columns.names]
    columns.read(
        [*id_names, *(found[name] for name in schema.categories)],
        [found[name] for name in schema.numeric],
    )
    columns.cells |= {name: columns.cells[found[name]] for name in schema.categories}
    columns.numbers = {name: columns.numbers[found[name]] for name in schema.numeric}
    return {name: column.finish() for name, column in columns.numbers.items()}, id_names


def features(
    columns: Columns,
    schema: Schema,
    values: dict[str, np.ndarray],
    impute: bool,
    note: Callable[[str], None],
) -> pd.DataFrame:
    """The numeric columns with their gaps filled, and one column for each category."""
    indicators = [(name, level) for name, levels in schema.categories.items() for level in levels]
    table = np.empty((len(columns.lines), len(schema.numeric) + len(indicators)))
    for position, name in enumerate(schema.numeric):
        column = values.pop(name)
        if (gaps := np.isnan(column)).any():
            if not impute or name not in schema.medians:
                raise columns.numbers[name].gap_error()
            column[gaps] = schema.medians[name]
            note(
                f"{gaps.sum()} cells of column {name!r} were filled with {schema.medians[name]:g}."
            )
        table[:, position] = column
    position = len(schema.numeric)
    for name, levels in schema.categories.items():
        codes = pd.Index(levels).get_indexer([t.casefold() for t in as_text(columns.cells[name])])
        if (codes < 0).any():
            note(f"{(codes < 0).sum()} cells of column {name!r} hold a new category.")
        table[:, position : position + len(levels)] = codes[:, None] == np.arange(len(levels))
        position += len(levels)
    names = [*schema.numeric, *(f"{name}={level}" for name, level in indicators)]
    return pd.DataFrame(table, columns=names, copy=False)
