"""A table in Parquet files, as parts of one schema that tasks read a batch at a time."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from labelgraph._core.exceptions import InputError, warn
from labelgraph._core.frames import some_of
from labelgraph._core.progress import track
from labelgraph.io.files import PARQUET, kind_of

# A task takes row groups until it has this many rows, which are a few seconds of work.
_PART_ROWS = 2**18
# It holds about so many bytes of them at once, and a buffer for each column.
_BATCH_BYTES, _BUFFER_BYTES = 2**26, 2**16
# Where pandas and Dask store an index that has no name.
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@contextmanager
def naming(file: object) -> Iterator[None]:
    """Put a file's name before what is found wrong with it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{file}:", str(error), flags=error.with_flags) from None
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise InputError(f"{file}: {error}") from None


def _stamp_of(path: Path) -> tuple[int, int]:
    found = path.stat()
    return found.st_size, found.st_mtime_ns


@dataclass(frozen=True)
class Part:
    """Some row groups of a file. Their first row is `first` in the file, and `start` in the table.

    `keys` has the columns that the file's folders give, as in year=2024.
    """

    path: Path
    name: str
    stamp: tuple[int, int]
    keys: dict[str, str | None]
    groups: list[int]
    n_rows: int
    batch_rows: int
    first: int
    start: int = 0

    def batches(self, schema: pa.Schema) -> Iterator[tuple[int, pa.Table]]:
        """Each batch in this schema, with the count of the part's rows before it."""
        done = 0
        with pq.ParquetFile(self.path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
            if _stamp_of(self.path) != self.stamp:
                raise InputError(
                    "This file has changed since the work began. Run the same job again."
                )
            own = [name for name in schema.names if name not in self.keys]
            for batch in file.iter_batches(self.batch_rows, self.groups, own, use_threads=False):
                columns = [self._column(batch, field) for field in schema]
                yield done, pa.Table.from_arrays(columns, schema=schema)
                done += len(batch)

    def _column(self, batch: pa.RecordBatch, field: pa.Field) -> pa.Array:
        if field.name in self.keys:
            cells = pa.repeat(pa.scalar(self.keys[field.name], pa.string()), len(batch))
        else:
            cells = batch[field.name]
        is_empty = cells.null_count == len(cells)
        return pa.nulls(len(cells), field.type) if is_empty else cells.cast(field.type)


@dataclass(frozen=True)
class Columns:
    """The table's schema, the columns that hold categories, and those that were pandas' index."""

    schema: pa.Schema
    categorical: frozenset[str]
    index: list[str]

    def only(self, names: list[str]) -> pa.Schema:
        return pa.schema([self.schema.field(name) for name in names])

    def frame(self, rows: pa.Table) -> pd.DataFrame:
        """Rows in pandas, with the same types whether or not these rows have a null."""
        frame = rows.to_pandas(types_mapper=_nullable, use_threads=False)
        for name in self.categorical.intersection(frame):
            frame[name] = frame[name].astype("category")
        return frame


def _nullable(kind: pa.DataType) -> object:
    if pa.types.is_integer(kind):
        return pd.api.types.pandas_dtype(str(kind).title().replace("Uint", "UInt"))
    return pd.BooleanDtype() if pa.types.is_boolean(kind) else None


def files_in(source: Path) -> list[Path]:
    """The Parquet files under a folder, in the order in which pandas reads them."""
    if not source.is_dir():
        return [source]
    if (source / "_delta_log").exists():
        raise InputError(
            f"{source} is a Delta table, whose folder also holds rows that were deleted. Export "
            "its current rows as plain Parquet files."
        )
    paths = sorted((path for path in _visible(source) if path.stat().st_size), key=str)
    if others := [path for path in paths if not _is_parquet(path)]:
        names = some_of([str(path.relative_to(source)) for path in others])
        warn(
            f"In {source}, {names} is not Parquet, and is skipped. If it holds rows of the table, "
            "convert it to Parquet."
        )
    return sorted({*paths} - {*others}, key=str)


def _visible(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        # Writers keep their own records under such names, as in _SUCCESS and _temporary.
        if path.name[0] != "." and (path.name[0] != "_" or "=" in path.name):
            yield from _visible(path) if path.is_dir() else [path]


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return kind_of(path) in PARQUET or file.read(4) == b"PAR1"


def guards_of(paths: list[Path]) -> list[Path]:
    """A few of the files, such that whoever can read these can read them all."""

    @cache
    def access(path: Path) -> tuple:
        found = path.stat()
        return found.st_mode, found.st_gid, access(path.parent) if path.name else ()

    return list({access(path.resolve()): path for path in paths}.values())


def survey(source: Path, most_rows: int) -> tuple[list[Part], Columns]:
    """The parts and the columns, from the footers alone. A batch has up to `most_rows` rows."""
    parts: list[Part] = []
    schemas: dict[pa.Schema, list[str]] = {}
    categorical: set[str] = set()
    index: list[str] = []
    for path in track(files_in(source), "files"):
        name = path.name if path == source else str(path.relative_to(source))
        with naming(path):
            stamp, footer = _stamp_of(path), pq.read_metadata(path)
        if footer.num_rows == 0:
            continue
        schema = footer.schema.to_arrow_schema()
        keys = {key: text for key, text in _keys_in(name).items() if key not in schema.names}
        written = schema.pandas_metadata or {"columns": [], "index_columns": []}
        categorical |= {*keys, *(one.name for one in schema if pa.types.is_dictionary(one.type))}
        categorical |= {c["name"] for c in written["columns"] if c["pandas_type"] == "categorical"}
        index = index or [one for one in written["index_columns"] if isinstance(one, str)]
        fields = [*_fields_of(schema, footer), *(pa.field(key, pa.null()) for key in keys)]
        schemas.setdefault(pa.schema(fields), []).append(name)
        for groups, n_rows, batch_rows, first in _runs_of(footer, min(most_rows, _PART_ROWS)):
            start = parts[-1].start + parts[-1].n_rows if parts else 0
            place = path.absolute(), name, stamp, keys
            parts.append(Part(*place, groups, n_rows, batch_rows, first, start))
    if not parts:
        raise InputError(f"{source} holds no Parquet file that has rows. Check the path.")
    schema = _with_keys(_common_schema(schemas), parts)
    return parts, Columns(schema, frozenset(categorical), [n for n in index if n in schema.names])


def _keys_in(name: str) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in name.split(os.sep)[:-1] if "=" in folder)
    return {unquote(key): None if text == _HIVE_NULL else unquote(text) for key, text in pairs}


def _with_keys(schema: pa.Schema, parts: list[Part]) -> pa.Schema:
    """A folder's key is a whole number if every folder writes it as one, and otherwise text."""
    for key in {key for part in parts for key in part.keys}:
        if pa.types.is_null((field := schema.field(key)).type):
            texts = filter(None, (part.keys.get(key) for part in parts))
            is_whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", text) for text in texts)
            kind = pa.int64() if is_whole else pa.string()
            schema = schema.set(schema.get_field_index(key), field.with_type(kind))
    return schema


def _fields_of(schema: pa.Schema, footer: pq.FileMetaData) -> Iterator[pa.Field]:
    """A column of nulls alone has no type, since a writer can only have guessed one."""
    leaves = {footer.schema.column(at).path: at for at in range(footer.num_columns)}

    def is_empty(at: int) -> bool:
        groups = map(footer.row_group, range(footer.num_row_groups))
        counted = ((group.column(at).statistics, group.num_rows) for group in groups)
        return all(n == 0 or (found is not None and found.null_count == n) for found, n in counted)

    for field in schema:
        kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        if field.name in leaves and is_empty(leaves[field.name]):
            kind = pa.null()
        if not _UNNAMED_INDEX.fullmatch(field.name):
            yield pa.field(field.name, kind)


def _runs_of(footer: pq.FileMetaData, most_rows: int) -> Iterator[tuple[list[int], int, int, int]]:
    """For each part of a file: its row groups, its rows, those of a batch, and its first row."""
    groups, n_rows, n_bytes, first = [], 0, 1, 0
    for at in range(footer.num_row_groups):
        if (group := footer.row_group(at)).num_rows:
            groups.append(at)
        n_rows += group.num_rows
        # Repeated values take little room in a file, but at least a float's in memory.
        n_bytes += max(group.total_byte_size, 4 * group.num_rows * group.num_columns)
        if n_rows >= most_rows or (n_rows and first + n_rows == footer.num_rows):
            yield groups, n_rows, min(most_rows, 1 + _BATCH_BYTES * n_rows // n_bytes), first
            groups, n_rows, n_bytes, first = [], 0, 1, first + n_rows


def _common_schema(files: dict[pa.Schema, list[str]]) -> pa.Schema:
    """The schema that holds every file's values. A file that differs from most others is named."""
    votes: Counter[frozenset[str]] = Counter()
    for schema, names in files.items():
        votes[frozenset(schema.names)] += len(names)
    usual = votes.most_common(1)[0][0]
    types: dict[str, pa.DataType] = {}
    for schema, names in sorted(files.items(), key=lambda item: -len(item[1])):
        own, differs = set(schema.names), f"The columns of {some_of(names)} differ from the others"
        if len(own) < len(schema):
            raise InputError(
                f"A column name is repeated in {some_of(names)}. Give each column its own name."
            )
        if own != usual:
            found = {"lacks": usual - own, "also has": own - usual}
            how = " and ".join(f"{verb} {some_of(sorted(n))}" for verb, n in found.items() if n)
            raise InputError(
                f"{differs}: it {how}. Write it with the same columns, or move it out of the "
                "folder."
            )
        for field in schema:
            other = field.with_type(types.get(field.name, field.type))
            try:
                both = [pa.schema([other]), pa.schema([field])]
                types[field.name] = pa.unify_schemas(both, promote_options="permissive").types[0]
            except pa.ArrowException:
                raise InputError(
                    f"{differs}: {field.name!r} is {field.type} there, and {other.type} elsewhere. "
                    "Write it with one type."
                ) from None
    return pa.schema(types.items())
