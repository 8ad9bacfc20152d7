"""Reads a file that describes the classes."""

from pathlib import Path

from labelgraph._core.exceptions import InputError
from labelgraph.io.files import Dialect, Note, reading
from labelgraph.io.label_text import classes_in
from labelgraph.io.table_files import find_column, read_frame
from labelgraph.tables.cell_values import as_text


def read_descriptions(path: Path, dialect: Dialect, note: Note) -> dict[object, list[str]]:
    """Each class's texts. A class may have several lines, and one with no text has its name."""
    with reading(path):
        frame = read_frame(path, dialect, note)
        label, text = (find_column(frame, name, "for --descriptions") for name in ("label", "text"))
        if frame.empty:
            raise InputError("It has a header, but no descriptions. Add a line for each class.")
        said: dict[object, list[str]] = {}
        names = classes_in(frame[label], [""], (), note)
        for line, name, words in zip(frame.index, names, as_text(frame[text]), strict=True):
            if name is None:
                raise InputError(
                    f"Line {line} has a text, but no label. Add the class that it describes."
                )
            said.setdefault(name, []).append(words or str(name))
        return said
