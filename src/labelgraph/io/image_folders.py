"""A folder of images as a table. Each subfolder is a class, and a loose file has no label."""

import os
from pathlib import Path, PurePosixPath

import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import counted, some_of
from labelgraph.io.files import INDEX, Note
from labelgraph.tables.images import ENDING

FILE, IMAGE, LABEL = "file", "image", "label"


def _is_shown(name: str) -> bool:
    return not name.startswith((".", "__MACOSX")) and name not in ("Thumbs.db", "desktop.ini")


def _fail(error: OSError) -> None:
    raise error


def read_images(folder: Path, note: Note) -> pd.DataFrame:
    """A row for each image, at any depth. Its path within the folder is its id."""
    names, seen = [], set()
    for root, folders, files in os.walk(folder, onerror=_fail, followlinks=True):
        seen.add(os.path.realpath(root))
        # A link may lead in a circle.
        unseen = (one for one in folders if os.path.realpath(Path(root, one)) not in seen)
        folders[:] = sorted(filter(_is_shown, unseen))
        names += [
            Path(root, one).relative_to(folder).as_posix() for one in filter(_is_shown, files)
        ]
    paths = sorted(name for name in names if ENDING.search(name))
    if not paths:
        raise InputError("The folder has no image, such as a .jpg or a .png.")
    if others := sorted({*names} - {*paths}):
        note(f"Left out {counted(len(others), 'file')} with no image's ending: {some_of(others)}.")
    # An output cannot hold a name that is not valid Unicode.
    ids = [os.fsencode(path).decode(errors="backslashreplace") for path in paths]
    labels = [path.partition("/")[0] if "/" in path else "" for path in ids]
    columns = {FILE: ids, IMAGE: [folder / path for path in paths], LABEL: labels}
    frame = pd.DataFrame(columns, index=range(1, len(paths) + 1), dtype=object)
    frame.attrs[INDEX] = [FILE]
    return frame


def after_moves(fitted: pd.Series, present: pd.Series) -> pd.Series:
    """The `fitted` paths, with the new one of each file that was moved to another subfolder."""

    def by_name(paths: pd.Series) -> pd.Series:
        names = paths.map(lambda path: PurePosixPath(path).name)
        return paths.set_axis(names)[~names.duplicated(keep=False).to_numpy()]

    gone, new = by_name(fitted[~fitted.isin(present)]), by_name(present[~present.isin(fitted)])
    moves = {path: new[name] for name, path in gone.items() if name in new.index}
    return fitted.map(lambda path: moves.get(path, path))
