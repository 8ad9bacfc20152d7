"""The stored format: a zip of one JSON tree and its .npy arrays. See docs/format.md.

Reading builds only plain data and subclasses of `Stored`, and calls no code named by the file.
"""

import json
import os
import zipfile
import zlib
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelgraph._core.atomic import replacing
from labelgraph._core.validation import as_csr

FORMAT_VERSION = 1
_MANIFEST = "manifest.json"


class Stored:
    """An object that is pickled and saved as its attributes, less its cached properties.

    The names of a subclass and of its attributes are part of the stored format.
    """

    kinds: ClassVar[dict[str, type]] = {}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("labelgraph."):
            Stored.kinds[cls.__name__] = cls

    def _cached(self) -> list[str]:
        kind = type(self)
        return [name for name in vars(self) if type(getattr(kind, name, None)) is cached_property]

    def __getstate__(self) -> dict[str, Any]:
        cached = self._cached()
        return {name: value for name, value in vars(self).items() if name not in cached}


class Packer:
    """Turns a value into a JSON tree and the arrays that the tree refers to."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._positions: dict[int, int] = {}

    def _array(self, array: np.ndarray) -> int:
        if id(array) not in self._positions:
            self._positions[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return self._positions[id(array)]

    def pack(self, value: Any) -> Any:
        pack = self.pack
        if isinstance(value, np.generic):
            return pack(value.item())
        if value is None or isinstance(value, bool | int | str):
            return value
        if value is pd.NA:
            return None
        if isinstance(value, float):
            return value if np.isfinite(value) else {"float": repr(value)}
        if isinstance(value, list):
            return [pack(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": pack(list(value))}
        if isinstance(value, dict):
            return {"dict": [pack(list(item)) for item in value.items()]}
        if isinstance(value, np.ndarray | pd.Series):
            array = np.asarray(value) if isinstance(value, pd.Series) else value
            if array.dtype != object:
                return {"array": self._array(array)}
            distinct, codes = np.unique(array, return_inverse=True)
            return {"objects": [pack(distinct.tolist()), pack(codes.astype(np.int32))]}
        if isinstance(value, sp.csr_array):
            return {"csr": pack([value.data, value.indices, value.indptr, value.shape])}
        if isinstance(value, pd.DataFrame):
            return {"frame": pack(value.to_dict("list"))}
        if isinstance(value, np.random.RandomState | np.random.Generator):
            # Its draw has been spent on the fit; a stored model keeps no generator.
            return None
        if isinstance(value, Stored) and Stored.kinds.get(type(value).__name__) is type(value):
            state = Stored.__getstate__(value)
            return {"object": [type(value).__name__, {k: pack(v) for k, v in state.items()}]}
        raise TypeError(f"A {type(value).__name__} cannot be stored.")


def _unpack(node: Any, arrays: dict[int, np.ndarray], archive: zipfile.ZipFile) -> Any:
    def unpack(child: Any) -> Any:
        return _unpack(child, arrays, archive)

    if isinstance(node, list):
        return [unpack(item) for item in node]
    if not isinstance(node, dict):
        return node
    ((kind, body),) = node.items()
    if kind == "array":
        if body not in arrays:
            with archive.open(f"{body}.npy") as member:
                arrays[body] = np.lib.format.read_array(member, allow_pickle=False)
                member.read()  # reaching the end checks the CRC
        return arrays[body]
    if kind == "object":
        name, state = body
        instance: Any = object.__new__(Stored.kinds[name])
        vars(instance).update({key: unpack(item) for key, item in state.items()})
        return instance
    builders: dict[str, Any] = {
        "float": float,
        "tuple": tuple,
        "dict": dict,
        "frame": pd.DataFrame,
        "objects": lambda parts: np.array(parts[0], dtype=object)[parts[1]],
        "csr": lambda parts: as_csr(sp.csr_array(tuple(parts[:3]), shape=parts[3])),
    }
    return builders[kind](unpack(body))


def write_archive(path: str | os.PathLike, content: Any) -> None:
    packer = Packer()
    manifest = {"format": "labelgraph", "version": FORMAT_VERSION, "content": packer.pack(content)}
    with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.writestr(_MANIFEST, json.dumps(manifest, allow_nan=False))
        for position, array in enumerate(packer.arrays):
            with archive.open(f"{position}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_archive(path: str | os.PathLike) -> Any:
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            manifest = json.loads(archive.read(_MANIFEST))
            version = manifest["version"]
            if manifest["format"] != "labelgraph" or version < 1:
                raise ValueError("another format")
            if version <= FORMAT_VERSION:
                return _unpack(manifest["content"], {}, archive)
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            LookupError,
            MemoryError,
            OSError,
            RuntimeError,
            SyntaxError,
            TypeError,
            ValueError,
            AttributeError,
        ) as error:
            raise ValueError(
                f"{path} is cut off, damaged or not a labelgraph file ({error})."
            ) from None
    raise ValueError(
        f"{path} has format version {version}, and this labelgraph reads up to {FORMAT_VERSION}. "
        "Upgrade labelgraph."
    )
