"""A table in Parquet files, as parts of one schema that tasks read a batch at a time."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from labelgraph._core.exceptions import InputError, warn
from labelgraph._core.frames import some_of
from labelgraph._core.progress import track
from labelgraph.io.files import PARQUET, kind_of
from labelgraph.io.sheets import PLACE
from labelgraph.tables.columns import MOST_LISTED

# A task takes row groups until it has this many rows, which are a few seconds of work.
_PART_ROWS = 2**18
# It holds about so many bytes of them at once, and a buffer for each column.
_BATCH_BYTES, _BUFFER_BYTES = 2**26, 2**16
# Where pandas and Dask store an index that has no name.
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# The logs of the formats that keep the files of deleted rows beside the current ones.
_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
# Arrow cannot filter these types, so they are read as the usual ones.
_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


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


def _opened(path: Path) -> pq.ParquetFile:
    # In nanoseconds, Spark's dates after 2262 would wrap round.
    return pq.ParquetFile(
        path, buffer_size=_BUFFER_BYTES, pre_buffer=False, coerce_int96_timestamp_unit="us"
    )


@dataclass(frozen=True)
class FilePart:
    """Some row groups of a file. Their first row is `first` in the file, and `start` in the table.

    `keys` has the columns that the file does not store: those that its folders give, as in
    year=2024, and an index of which pandas wrote only the range. `name_of` gives a stored column's
    name in the table.
    """

    path: Path
    name: str
    stamp: tuple[int, int]
    keys: dict[str, str | range | None]
    name_of: Callable[[str], str]
    groups: list[int]
    n_rows: int
    batch_rows: int
    first: int
    start: int = 0

    def batches(self, schema: pa.Schema) -> Iterator[tuple[np.ndarray, pa.Table]]:
        """Each batch's positions in the file, and its rows. A column that it lacks is null."""
        first = self.first
        with _opened(self.path) as file:
            if _stamp_of(self.path) != self.stamp:
                raise InputError(
                    "This file has changed since the work began. Run the same job again."
                )
            own = [name for name in file.schema_arrow.names if self.name_of(name) in schema.names]
            for batch in file.iter_batches(self.batch_rows, self.groups, own, use_threads=False):
                places = np.arange(first, first := first + len(batch))
                named = batch.rename_columns([*map(self.name_of, batch.schema.names)])
                columns = [self._column(named, field, places) for field in schema]
                yield places, pa.Table.from_arrays(columns, schema=schema)

    def _column(self, batch: pa.RecordBatch, field: pa.Field, places: np.ndarray) -> pa.Array:
        if field.name in batch.schema.names:
            cells = batch[field.name]
        elif isinstance(key := self.keys.get(field.name), range):
            cells = pa.array(key.start + key.step * places)
        else:
            cells = pa.repeat(pa.scalar(key, pa.string()), len(batch))
        is_empty = cells.null_count == len(cells)
        return pa.nulls(len(cells), field.type) if is_empty else cells.cast(field.type)

    def numbers(self, places: np.ndarray) -> np.ndarray:
        """From positions in the file to positions in the table."""
        return places - self.first + self.start

    def place_of(self, places: np.ndarray) -> pa.Table:
        """What names the rows of a table that has no ids."""
        return pa.table([pa.repeat(self.name, len(places)), places], PLACE)


@dataclass(frozen=True)
class UsedColumns:
    """The columns that a job reads, those that hold categories, and those that name the rows."""

    schema: pa.Schema
    categorical: frozenset[str]
    ids: list[str]

    def frame(self, rows: pa.Table) -> pd.DataFrame:
        """Rows in pandas, with the same types whether or not these rows have a null."""
        frame = rows.to_pandas(types_mapper=_nullable, use_threads=False)
        for name in self.categorical.intersection(frame):
            frame[name] = frame[name].astype("category")
        return frame

    def ids_in(self, rows: pa.Table, place: pa.Table) -> pa.Table:
        return rows.select(self.ids) if self.ids else place


@dataclass(frozen=True)
class ParquetTable:
    """What the footers say: the parts, the files that have each schema, and pandas' index."""

    parts: list[FilePart]
    files: dict[pa.Schema, list[str]]
    categorical: frozenset[str]
    index: list[str]

    @property
    def n_rows(self) -> int:
        return self.parts[-1].start + self.parts[-1].n_rows

    @cached_property
    def names(self) -> list[str]:
        """The columns that any file has."""
        return [*dict.fromkeys(name for schema in self.files for name in schema.names)]

    @property
    def stamps(self) -> list:
        """What changes when a file does."""
        return [[part.name, *part.stamp] for part in self.parts]

    @cached_property
    def guards(self) -> list[Path]:
        """A few of the files, such that whoever can read these can read them all."""

        @cache
        def access(path: Path) -> tuple:
            found = path.stat()
            return found.st_mode, found.st_gid, access(path.parent) if path.name else ()

        return list({access(part.path.resolve()): part.path for part in self.parts}.values())

    def columns(
        self, ids: Sequence[str], labels: Sequence[str] = (), ignore: Collection[str] = ()
    ) -> UsedColumns:
        """All but the ignored columns. A file may lack those of labels, but no others."""
        if lacking := [name for name in (*labels, *ids, *ignore) if name not in self.names]:
            raise InputError(
                f"The table has no column {some_of(lacking)}. Its columns are "
                f"{some_of(self.names, MOST_LISTED)}."
            )
        if both := [name for name in labels if name in ids]:
            raise InputError(
                f"The label column {both[0]!r} cannot also be an id. Name it only as the label."
            )
        used = [name for name in self.names if name not in ignore or name in (*labels, *ids)]
        _refuse_other_columns(self.files, {*used} - {*labels})
        types = [_common_type(name, self.files, self.parts) for name in used]
        return UsedColumns(pa.schema(zip(used, types, strict=True)), self.categorical, [*ids])


def _nullable(kind: pa.DataType) -> object:
    if pa.types.is_integer(kind):
        return pd.api.types.pandas_dtype(str(kind).title().replace("Uint", "UInt"))
    return pd.BooleanDtype() if pa.types.is_boolean(kind) else None


def _files_in(source: Path) -> list[Path]:
    """The Parquet files under a folder. As in Dask, part.2 comes before part.10."""
    if not source.is_dir():
        return [source]
    for folder in source.resolve().parents:
        _refuse_versioned_table(folder)
    paths = sorted((path for path in _visible(source) if path.stat().st_size), key=_in_order)
    if others := [path for path in paths if not _is_parquet(path)]:
        names = some_of([str(path.relative_to(source)) for path in others])
        warn(
            f"In {source}, what is not Parquet is skipped: {names}. Convert any file that holds "
            "rows of the table."
        )
    return sorted({*paths} - {*others}, key=_in_order)


def _in_order(path: Path) -> tuple[list, str]:
    pieces = re.split(r"(\d+)", str(path))
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], str(path)


def _refuse_versioned_table(folder: Path) -> None:
    for log, kind in _LOGS.items():
        if any(folder.glob(log)):
            raise InputError(
                f"{folder} is a table of {kind}, whose files also hold rows that were deleted. "
                "Export its current rows as plain Parquet files."
            )


def _visible(folder: Path) -> Iterator[Path]:
    _refuse_versioned_table(folder)
    for path in folder.iterdir():
        # Writers keep their own records under such names, as in _SUCCESS and _temporary.
        if path.name[0] != "." and (path.name[0] != "_" or "=" in path.name):
            yield from _visible(path) if path.is_dir() else [path]


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return kind_of(path) in PARQUET or file.read(4) == b"PAR1"


def survey(source: Path, most_rows: int, name_of: Callable[[str], str] = str) -> ParquetTable:
    """Read the footers alone. A batch will have up to `most_rows` rows."""
    parts: list[FilePart] = []
    files: dict[pa.Schema, list[str]] = {}
    categorical: set[str] = set()
    index: list[str] = []
    for path in track(_files_in(source), "files"):
        name, stamp = (
            path.name if path == source else str(path.relative_to(source)),
            _stamp_of(path),
        )
        with naming(path), _opened(path) as file:
            footer, schema = file.metadata, file.schema_arrow
        if footer.num_rows == 0:
            continue
        if len({*map(name_of, schema.names)}) < len(schema):
            raise InputError(f"A column name is repeated in {path}. Give each its own name.")
        written = schema.pandas_metadata or {"columns": [], "index_columns": []}
        ranges = _ranges_in(written["index_columns"], footer.num_rows)
        keys = {k: key for k, key in (_keys_in(name) | ranges).items() if k not in schema.names}
        categorical |= keys.keys() - ranges.keys()
        categorical |= {one.name for one in schema if pa.types.is_dictionary(one.type)}
        categorical |= {c["name"] for c in written["columns"] if c["pandas_type"] == "categorical"}
        stored = [one for one in written["index_columns"] if isinstance(one, str)]
        index = index or [one for one in (*stored, *ranges) if not _UNNAMED_INDEX.fullmatch(one)]
        fields = [*_fields_of(schema, footer), *(pa.field(key, pa.null()) for key in keys)]
        fields = [field.with_name(name_of(field.name)) for field in fields]
        files.setdefault(pa.schema(fields), []).append(name)
        for groups, n_rows, batch_rows, first in _runs_of(footer, min(most_rows, _PART_ROWS)):
            start = parts[-1].start + parts[-1].n_rows if parts else 0
            place = path.absolute(), name, stamp, {name_of(k): keys[k] for k in keys}, name_of
            parts.append(FilePart(*place, groups, n_rows, batch_rows, first, start))
    if not parts:
        finding = f"{source} holds no Parquet file that has rows. Check the path"
        images = "For a folder of images, set --image-model, such as facebook/dinov2-small."
        raise InputError("", f"{finding}.", flags=f"{finding}. {images}")
    return ParquetTable(parts, files, frozenset(map(name_of, categorical)), [*map(name_of, index)])


def _keys_in(name: str) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in name.split(os.sep)[:-1] if "=" in folder)
    return {unquote(key): None if text == _HIVE_NULL else unquote(text) for key, text in pairs}


def _ranges_in(index: list, n_rows: int) -> dict[str, range]:
    """A named RangeIndex. It no longer holds if the rows were split or filtered after pandas."""
    named = (one for one in index if isinstance(one, dict) and one["name"] is not None)
    ranges = {str(one["name"]): range(one["start"], one["stop"], one["step"]) for one in named}
    return {name: values for name, values in ranges.items() if len(values) == n_rows}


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
            yield pa.field(field.name, _VIEWS.get(kind, kind))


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


def _refuse_other_columns(files: dict[pa.Schema, list[str]], needed: set[str]) -> None:
    """Name the files that differ from most others in which of the needed columns they have."""
    votes: Counter[frozenset[str]] = Counter()
    for schema, names in files.items():
        votes[frozenset(needed.intersection(schema.names))] += len(names)
    usual = votes.most_common(1)[0][0]
    for schema, names in files.items():
        if (own := needed.intersection(schema.names)) != usual:
            found = {"lacks": usual - own, "also has": own - usual}
            how = " and ".join(f"{verb} {some_of(sorted(n))}" for verb, n in found.items() if n)
            advice = "Write it with the same columns, move it out of the folder, or {}."
            raise InputError(
                f"The columns of {some_of(names)} differ from the others: it {how}.",
                advice.format("name the column in ignore="),
                flags=advice.format("name the column with --ignore"),
            )


def _common_type(
    name: str, files: dict[pa.Schema, list[str]], parts: list[FilePart]
) -> pa.DataType:
    """The type that holds a column's values in every file. One that differs from most is named."""
    common = pa.null()
    for schema in sorted(files, key=lambda schema: -len(files[schema])):
        own = schema.field(name).type if name in schema.names else pa.null()
        if getattr(own, "tz", None) and getattr(common, "tz", None):
            own = pa.timestamp(own.unit, common.tz)  # the moments are the same in any zone
        try:
            both = [pa.schema({name: kind}) for kind in (common, own)]
            common = pa.unify_schemas(both, promote_options="permissive").types[0]
        except pa.ArrowException:
            raise InputError(
                f"The columns of {some_of(files[schema])} differ from the others: {name!r} is "
                f"{own} there, and {common} elsewhere. Write it with one type."
            ) from None
    if pa.types.is_null(common) and (keys := {part.keys.get(name) for part in parts} - {None}):
        # A folder's key is a whole number if every folder writes it as one, and otherwise text.
        texts = (key for key in keys if isinstance(key, str))
        is_whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", text) for text in texts)
        return pa.int64() if is_whole else pa.string()
    return common
