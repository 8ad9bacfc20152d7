"""Cells that hold images: paths, encoded bytes or PIL images. Only local files are ever opened."""

import hashlib
import io
import os
import re
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from labelgraph.tables.cell_values import MISSING_WORDS, is_binary, text_of

# HEIC is not among the formats that are read, but such a photograph must be named, not passed over.
ENDING = re.compile(r"\.(jpe?g|jfif|png|gif|bmp|tiff?|webp|avif|p[bgp]m|jp2|heic)($|\?)", re.I)
# Of Pillow's other formats, some run an outside program.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "AVIF", "PPM", "JPEG2000")
# An image of so many pixels takes 256 MB. A larger JPEG is decoded at a smaller scale.
_MOST_PIXELS = 2**26
# An image is shrunk while both sides stay this long, which is more than the usual models read.
_SIDE = 512
# A model scales the shorter side to its own size, so of a thin strip only the middle is kept.
_MOST_ASPECT = 16
# The longer side of a picture in a report or a sheet.
THUMBNAIL_SIDE = 112
# A column is judged by so many of its cells.
_JUDGED_CELLS = 1000


class UnreadableError(Exception):
    """Its message says what is wrong with an image."""


class ImageCell(str):
    """The name by which a person finds an image. Its `source` is a Path, bytes or a PIL image."""

    source: Any

    @classmethod
    def of(cls, name: str, source: Any) -> "ImageCell":
        cell = cls(name)
        cell.source = source
        return cell

    def digest(self) -> str:
        """Equal for equal images, wherever they lie. One that cannot be read goes by its name."""
        try:
            if isinstance(self.source, bytes):
                return hashlib.sha256(self.source).hexdigest()
            if not isinstance(self.source, Path):
                return hashlib.sha256(
                    repr((image := self.opened()).size).encode() + image.tobytes()
                ).hexdigest()
            with self._file().open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except (UnreadableError, OSError):
            return f"unread {self!a}"

    def _file(self) -> Path:
        # Reading a pipe or a device might never end.
        if os.path.isfile(self.source):
            return self.source
        raise UnreadableError("addresses are not fetched" if "://" in self else "no such file")

    def opened(self, side: int = _SIDE) -> Any:
        """The image upright and in RGB, and not much larger than `side` by `side`."""
        from PIL import Image

        try:
            # Pillow warns of a large image, and of metadata that it cannot parse.
            with warnings.catch_warnings():
                # Only its own warnings, since the filters are shared with other threads.
                warnings.filterwarnings("ignore", module=r"PIL\.")
                if isinstance(self.source, Image.Image):
                    return _plain(self.source, side)
                file = io.BytesIO(self.source) if isinstance(self.source, bytes) else self._file()
                with Image.open(file, formats=_FORMATS) as image:
                    image.draft(None, (side, side))
                    return _plain(image, side)
        except UnreadableError:
            raise
        except Image.DecompressionBombError:
            raise UnreadableError("too many pixels") from None
        except PermissionError:
            raise UnreadableError("no permission to read it") from None
        except Exception:
            raise UnreadableError("damaged, or in an unknown format") from None

    @property
    def fault(self) -> str:
        """Why it has no embedding."""
        try:
            self.opened()
        except UnreadableError as error:
            return str(error)
        return "the model gave no numbers for it"

    @cached_property
    def thumbnail(self) -> bytes:
        """A small JPEG with none of the file's metadata, or nothing if there is no picture."""
        from PIL import ImageOps

        try:
            image, file = self.opened(THUMBNAIL_SIDE), io.BytesIO()
        except UnreadableError:
            return b""
        ImageOps.contain(image, (THUMBNAIL_SIDE,) * 2).save(file, "JPEG")
        return file.getvalue()


def _plain(image: Any, side: int) -> Any:
    from PIL import Image, ImageOps

    if image.width * image.height > _MOST_PIXELS:
        raise UnreadableError("too many pixels")
    image = ImageOps.exif_transpose(image)
    width, height = (min(one, _MOST_ASPECT * min(image.size)) for one in image.size)
    left, top = (image.width - width) // 2, (image.height - height) // 2
    image = image.crop((left, top, left + width, top + height))
    if image.mode.startswith(("I", "F")):
        # Pillow would cut such values off at 255. A camera seldom fills all 16 bits.
        values = np.nan_to_num(np.asarray(image, "f4"), posinf=0, neginf=0)
        values = values - min(values.min(), 0)
        image = Image.fromarray((values * (255 / (values.max() or 1))).round().astype("u1"))
    if image.has_transparency_data:
        drawn = image.convert("RGBA")
        # A drawing in white would vanish on white.
        for paper in ("white", "black"):
            image = Image.alpha_composite(Image.new("RGBA", drawn.size, paper), drawn)
            if image.getcolors(1) is None:
                break
    image = image.convert("RGB").reduce(max(1, min(image.size) // side))
    image.info.clear()
    return image


def _is_pil(cell: Any) -> bool:
    return any(kind.__module__ == "PIL.Image" for kind in type(cell).__mro__)


def _unwrapped(cell: Any) -> Any:
    """Hugging Face's data sets keep an image as a record."""
    is_record = isinstance(cell, dict) and cell.keys() == {"bytes", "path"}
    return cell["bytes"] or cell["path"] if is_record else cell


def _text(cell: Any) -> str:
    """The path in a cell, or nothing if it is a gap."""
    text = os.fsdecode(cell) if isinstance(cell, os.PathLike) else text_of(cell)
    return "" if text.lower() in MISSING_WORDS else text


def holds_images(cells: pd.Series) -> bool:
    """Whether most cells that are no gaps hold an image, or a path that ends as an image's does."""
    if cells.dtype.kind not in "OUSV":
        return False
    some = [*map(_unwrapped, cells.dropna().iloc[:_JUDGED_CELLS])]
    paths = [_text(cell) for cell in some if not (_is_pil(cell) or is_binary(cell))]
    n_others = sum(not ENDING.search(path) for path in paths if path)
    return len(some) - paths.count("") > 2 * n_others


def _located(text: str, folder: Path | None) -> Path:
    """A table may come from a system that writes accents or separators in another way."""
    spellings = text, *(normalize(form, text.replace("\\", "/")) for form in ("NFC", "NFD"))
    starts = folder or "", ""
    paths = (Path(start, os.path.expanduser(one)) for start in starts for one in spellings)
    return next(filter(os.path.exists, paths), Path(text))


def image_cells(cells: pd.Series, folder: Path | None, row_word: str = "Row") -> np.ndarray:
    """With "" for a gap. A relative path starts at the `folder`, or else at the working one."""
    found = np.full(len(cells), "", object)
    for at, (row, cell) in enumerate(zip(cells.index, map(_unwrapped, cells), strict=True)):
        if _is_pil(cell) or (isinstance(cell, bytes) and cell):
            found[at] = ImageCell.of(f"{row_word} {row}", cell)
        elif text := _text(cell):
            found[at] = ImageCell.of(text, _located(text, folder))
    return found
