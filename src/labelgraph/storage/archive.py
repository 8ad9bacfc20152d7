"""The file: an uncompressed zip of one JSON manifest and its .npy arrays."""

import errno
import json
import os
import struct
import zipfile
import zlib
from functools import cache
from math import prod
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from labelgraph._core.atomic import replacing
from labelgraph._core.exceptions import InputError
from labelgraph.storage import format_1, format_2, format_3
from labelgraph.storage.records import build
from labelgraph.storage.schema import FORMAT_VERSION
from labelgraph.storage.tree import Packer, unpack

_MANIFEST = "manifest.json"
# Each takes the content of one version to the next.
_MIGRATIONS = (format_1.migrate, format_2.migrate, format_3.migrate)
# Arrays start on a cache line, so that the kernels can read a mapped one where it lies.
_ALIGNMENT = 64
# A zip member's header is 30 bytes, then its name, then extra fields: zip64's takes 20, and the
# padding is one more, with a head of 4 bytes and the id that Android's zipalign uses.
_HEADER_BYTES, _ZIP64_BYTES, _FIELD_HEAD_BYTES, _PADDING_ID = 30, 20, 4, 0xD935
# Below this, reading costs next to nothing, and has the benefit of the checksum.
_LEAST_MAPPED_BYTES = 2**20
# What the libraries raise on bytes that are not what they expect.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    TokenError,
    AttributeError,
    EOFError,
    LookupError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


def write_archive(path: str | os.PathLike, content: Any) -> None:
    packer = Packer()
    manifest = {"format": "labelgraph", "version": FORMAT_VERSION, "content": packer.pack(content)}
    with (
        replacing(path) as partial,
        partial.open("wb") as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        archive.writestr(_MANIFEST, json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(packer.arrays):
            entry = _aligned_entry(f"{number}.npy", file.tell())
            with archive.open(entry, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _aligned_entry(name: str, offset: int) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)
    padding = -(offset + _HEADER_BYTES + len(name) + _FIELD_HEAD_BYTES + _ZIP64_BYTES) % _ALIGNMENT
    entry.extra = struct.pack("<HH", _PADDING_ID, padding) + bytes(padding)
    return entry


def read_archive(path: str | os.PathLike, *, mmap: bool = False) -> Any:
    return read_versioned(path, mmap=mmap)[0]


def read_versioned(path: str | os.PathLike, *, mmap: bool = False) -> tuple[Any, int]:
    """A file's content in today's objects, and the version of the format that it was written in."""
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            manifest = json.loads(archive.read(_MANIFEST))
            version = manifest["version"]
            if manifest["format"] != "labelgraph" or version < 1:
                raise ValueError("another format")
            read_array = cache(lambda number: _read_array(archive, file, f"{number}.npy", mmap))
            if version <= FORMAT_VERSION:
                content = unpack(
                    manifest["content"], read_array, "record" if version > 1 else "object"
                )
                for migrate in _MIGRATIONS[version - 1 :]:
                    content = migrate(content)
                return build(content), version
        except (*_DAMAGE, OSError) as error:
            # A damaged offset makes a seek invalid. Any other failure of the system is its own.
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                raise
            raise InputError(
                f"{path} is cut off, damaged or not a labelgraph file ({error}). Check the path, "
                "or copy or save the file again."
            ) from None
    raise InputError(
        f"{path} has format version {version}, and this labelgraph reads up to {FORMAT_VERSION}. "
        "Upgrade labelgraph."
    )


def _read_array(archive: zipfile.ZipFile, file: IO[bytes], name: str, mmap: bool) -> np.ndarray:
    entry = archive.getinfo(name)
    with archive.open(entry) as member:
        # numpy writes a later version only for headers that no stored array needs.
        np.lib.format.read_magic(member)
        shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(member)
        n_bytes = prod(shape) * dtype.itemsize
        if dtype.hasobject or member.tell() + n_bytes != entry.file_size:
            raise ValueError(f"{name} is not the plain array that its header describes")
        if mmap and n_bytes >= _LEAST_MAPPED_BYTES and entry.compress_type == zipfile.ZIP_STORED:
            file.seek(entry.header_offset + _HEADER_BYTES - 4)
            name_and_extra = sum(struct.unpack("<HH", file.read(4)))
            start = entry.header_offset + _HEADER_BYTES + name_and_extra + member.tell()
            if start % dtype.alignment == 0:
                return np.memmap(file, dtype, "r", start, shape, "F" if fortran_order else "C")
    with archive.open(entry) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        member.read()  # the checksum is compared once the end is reached
    return array
