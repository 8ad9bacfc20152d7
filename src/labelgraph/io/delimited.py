"""Delimited text, cut into cells by pyarrow. Every cell stays text, and no line is lost.

pyarrow takes a separator of one byte, and quotes that follow it directly. Other layouts are
rewritten to that form first.
"""

import csv
import io
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from labelgraph._core.exceptions import InputError
from labelgraph.io.files import LAYOUT_HINT, SHORTEST_ROW, Dialect, Note, ShortRow

_SPACES = r"\s+"
# What any separator that is not one byte is rewritten to: ASCII's own unit separator.
_UNIT = "\x1f"
# Stands in for a quoted cell while the text round it is rewritten. No decoded text holds it.
_HELD = "\ud800"
_QUOTED = r'[^"]*(?:""[^"]*)*"'  # the rest of a quoted cell, after its first quote
# pyarrow cuts the text into blocks, each of which must hold a whole row. This size holds a row
# of a million numbers, and narrow tables were at most a tenth slower than with small blocks.
_BLOCK_BYTES = 2**24
# Excel reads a first line such as sep=; as the name of the separator.
_DECLARED_SEPARATOR = re.compile(r'(?i)"?sep=(.)"?\1* *\n')
_NUMBER = re.compile(r"\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*")


def read_delimited(
    text: str, dialect: Dialect, note: Note, hint: str = LAYOUT_HINT, start: int = 1
) -> pd.DataFrame:
    """The rows under the header, whose cells name the columns. The index has their lines.

    The text's first line has the number `start`. An error in the layout ends with the `hint`.
    """
    text, first_line = _from_header(text, dialect.skip_rows)
    if declared := _DECLARED_SEPARATOR.match(text):
        text, skipped = _from_header(text, 1)
        first_line += skipped - 1
    if not text:
        raise InputError("It is empty.")
    header_line, first_line = _line_at(text, 0), first_line + start - 1
    written_sep = dialect.sep or (declared[1] if declared else _separator_of(header_line))
    if dialect.is_beside_table and not re.search(_pattern(written_sep), header_line.strip()):
        written_sep = _separator_of(header_line)
    text, sep = _plain(text, written_sep)
    data = text.encode()
    del text
    # The csv module, which reads the header and the first row, stops at cells of 128 kB otherwise.
    csv.field_size_limit(max(csv.field_size_limit(), _BLOCK_BYTES))
    try:
        return _Rows(data, sep, _pattern(written_sep), first_line).frame(note, hint)
    except (csv.Error, pa.ArrowInvalid) as error:
        # Both fail on a cell that is longer than a block, as one with an open quote may be.
        for number, line in enumerate(io.BytesIO(data), first_line):
            if line.count(b'"') % 2:
                raise InputError(
                    f'Line {number} may have a stray quote ("). Remove or close it. ({error})'
                ) from None
        raise InputError(f"It cannot be read as a table ({error}). {hint}") from None


def _line_at(text: str, start: int) -> str:
    return text[start : text.find("\n", start) + 1 or len(text)]


def _from_header(text: str, skip_rows: int) -> tuple[str, int]:
    """The text from the first line that is neither skipped nor blank, and that line's number."""
    start, number = 0, 1
    while (line := _line_at(text, start)) and (number <= skip_rows or not line.strip()):
        start, number = start + len(line), number + 1
    return text[start:], number


def _separator_of(header_line: str) -> str:
    try:
        found = csv.Sniffer().sniff(header_line).delimiter
    except csv.Error:
        return ","
    # Asked about the header of a single column, the sniffer names one of its letters.
    return "," if found.isalnum() or found in '"\n' else found


def _pattern(sep: str) -> str:
    return " +" if sep == " " else re.escape(sep) if len(sep) == 1 else sep


def _plain(text: str, sep: str) -> tuple[str, str]:
    """The same table with a separator of one byte and no space before a quoted cell."""
    if len(sep) == 1 and sep.isascii() and sep != " ":
        if '"' in text and ' "' in text:
            text = re.sub(f'([{re.escape(sep)}\n]) *("{_QUOTED})', r"\1\2", "\n" + text)[1:]
        return text, sep
    try:
        split = str.split if sep == _SPACES else re.compile(f"(?:{_pattern(sep)}) *").split
    except re.error as error:
        raise InputError(
            f"--sep {sep!r} is neither one character nor a regular expression: {error}."
        ) from None
    # A quote that follows a letter or a digit, as in 5", opens nothing.
    pieces = re.split(rf'("(?<!\w"){_QUOTED})', text)
    lines = _HELD.join(pieces[::2]).split("\n")
    pieces[::2] = "\n".join([_UNIT.join(split(line.strip())) for line in lines]).split(_HELD)
    return "".join(pieces), _UNIT


class _Rows:
    """The records of plain delimited text, of which the first is the header."""

    def __init__(self, data: bytes, sep: str, written_sep: str, first_line: int) -> None:
        self.data, self.sep, self.first_line = data, sep, first_line
        # Between quotes, a separator is still as it was written.
        self.any_sep = re.compile(f"{written_sep}|{_UNIT}")
        records = csv.reader(io.TextIOWrapper(io.BytesIO(data), "utf-8"), delimiter=sep)
        self.header = next(records)
        first_row = next((row for row in records if "".join(row).strip()), [])
        # R's write.table gives its row names no heading.
        self.has_row_names = len(first_row) == len(self.header) + 1
        self.width = len(self.header) + self.has_row_names

    def _cut(self, data: bytes) -> tuple[pa.Table, list[arrow_csv.InvalidRow]]:
        """The records of the right width, and the others."""
        misfits = []

        def set_aside(row: arrow_csv.InvalidRow) -> str:
            misfits.append(row)
            return "skip"

        names = [str(at) for at in range(self.width)]
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            # Only on one thread does pyarrow number the rows that it sets aside.
            arrow_csv.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=self.sep,
                newlines_in_values=b'"' in data,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.string())
            ),
        )
        return table, misfits

    def frame(self, note: Note, hint: str) -> pd.DataFrame:
        table, misfits = self._cut(self.data)
        fits = np.ones(len(table) + len(misfits), bool)
        fits[[row.number - 1 for row in misfits]] = False
        lines = self._lines(table, misfits, fits)
        short = self._check_widths(table, misfits, lines[~fits], note, hint) if misfits else {}
        if misfits:
            # The header of row names is among these, and is dropped below.
            padded = (
                row.text + self.sep * (self.width - row.actual_columns) + "\n"
                if row.actual_columns < self.width
                else "\n"
                for row in misfits
            )
            table = pa.concat_tables([table, self._cut("".join(padded).encode())[0]])
            if len(table) < len(fits):
                raise InputError(
                    f'Line {lines[-1]} has a quote (") that is never closed. Remove or close it.'
                )
            table = table.take(np.argsort(np.argsort(~fits, kind="stable")))
        frame = table.slice(1).to_pandas(types_mapper=pd.ArrowDtype, use_threads=False)
        frame.index, frame.columns = lines[1:], [""] * self.has_row_names + self.header
        if short:
            line, count = min(short.items(), key=lambda row: row[1])
            ends_empty = (frame.iloc[:, -1] == "").to_numpy(bool) & fits[1:]
            is_odd = (ends_empty & (frame.iloc[:, 0] != "").to_numpy(bool)).sum() > len(short)
            frame.attrs[SHORTEST_ROW] = ShortRow(line, count, bool(is_odd))
        return frame

    def _lines(
        self, table: pa.Table, misfits: list[arrow_csv.InvalidRow], fits: np.ndarray
    ) -> np.ndarray:
        """The line on which each record starts. A quoted cell may hold line breaks."""
        spans = np.ones(len(fits), int)
        if b'"' in self.data and self.data.count(b"\n", 0, -1) >= len(fits):
            spans[~fits] += np.array([row.text.count("\n") for row in misfits], int)
            spans[fits] += sum(pc.count_substring(cells, "\n").to_numpy() for cells in table)
        starts = np.cumsum(spans) - spans
        if (spans > 1).any():
            physical = self.data.split(b"\n")
            for start, span in zip(starts[spans > 1], spans[spans > 1], strict=True):
                record = b"\n".join(physical[start : start + span]).decode()
                if self._swallows_rows(record):
                    raise InputError(
                        f'Line {self.first_line + start} has a stray quote ("), which makes the '
                        f"next {span - 1} lines part of one value. Remove it, or put the value in "
                        "quotes and double the quote inside."
                    )
        return self.first_line + starts

    def _swallows_rows(self, record: str) -> bool:
        """Whether a record of several lines comes from a stray quote, not from a cell of prose."""
        lines = [line for line in record.split("\n") if line.strip()]
        try:
            # A quote that closes a cell stands at its end, but for spaces.
            list(csv.reader([re.sub('" +', '"', record)], delimiter=self.sep, strict=True))
        except csv.Error:
            return len(lines) > 1
        rows = [self.any_sep.split(line) for line in lines]
        if len(rows) < 2 or any(len(row) != self.width for row in rows):
            return False
        # Two or three lines of prose may have as many commas by chance, but no column of numbers.
        columns = zip(*rows, strict=True)
        return len(rows) > 3 or any(all(map(_NUMBER.fullmatch, cells)) for cells in columns)

    def _check_widths(
        self,
        table: pa.Table,
        misfits: list[arrow_csv.InvalidRow],
        lines: np.ndarray,
        note: Note,
        hint: str,
    ) -> dict[int, int]:
        """Refuse a long row, and give the short ones, which may only lack some empty cells."""
        counts = {
            int(line): row.actual_columns
            for line, row in zip(lines, misfits, strict=True)
            if row.number > 1 and row.text.replace(self.sep, "").strip()
        }
        if self.has_row_names and (counts or not any(map(str.strip, table[-1].to_pylist()))):
            # Not row names after all: a long first row, or a separator at the end of each.
            line = self.first_line + _from_header(self.data.decode(), 1)[1] - 1
            if 0 < len(counts) < len(table) and len(self.header) not in counts.values():
                line, count = next(iter(counts.items()))
                raise _width_error(line, count, self.width, hint)
            raise _width_error(line, self.width, len(self.header), hint)
        if long := [line for line, count in counts.items() if count > self.width]:
            raise _width_error(long[0], counts[long[0]], self.width, hint)
        if counts:
            line, count = next(iter(counts.items()))
            others = f", and {len(counts) - 1} more lines are short" if len(counts) > 1 else ""
            note(
                f"Line {line} has {count} values, not {self.width}{others}. The missing values are "
                "taken to be the last ones, and empty."
            )
        return counts


def _width_error(line: int, count: int, width: int, hint: str) -> InputError:
    return InputError(
        f"Line {line} has {count} values, not {width}. Put quotes around any value that holds the "
        f"separator. {hint}"
    )
