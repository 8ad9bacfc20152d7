"""Embeddings of texts or of images, from a pretrained model that sentence-transformers runs."""

import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from labelgraph._core.exceptions import InputError, warn
from labelgraph._core.frames import counted
from labelgraph._core.progress import say, track
from labelgraph._core.threads import chunks, n_threads
from labelgraph.storage.checkpoint import begun_before, checkpointing, remember
from labelgraph.storage.records import stored
from labelgraph.tables.columns import IMAGE, MOST_LISTED, TEXT
from labelgraph.tables.images import ImageCell, UnreadableError

SUGGESTED = "sentence-transformers/all-MiniLM-L6-v2"
# So many images are decoded at a time.
_BATCH_IMAGES = 16
# A longer text is represented by this many of its pieces, which bounds the time that it takes.
_MOST_PIECES = 16
# A model is known by its vectors for these. The last two differ only to a model with a vocabulary.
# Saved models hold the vectors, so these texts must not change.
_PROBES = [
    "Where is the parcel that I ordered on 3 May?",
    "Die Zellen teilten sich nach 48 h nicht mehr. 请尽快退款。Спасибо!",
    "URGENT: the Court of Appeal overturned the ruling, and shares in the bank fell by 12%. " * 8,
    "1 cat",
    "2 dog",
]
# Rounding moves a vector less than the first of these on one machine, and the second between two.
_SAME_RUN, _SAME_MODEL = 1e-4, 0.05
# Before 6, sentence-transformers runs the code in a model's folder, even if told not to.
_LEAST_VERSIONS = {"sentence_transformers": (6, 0), "transformers": (5, 4)}
_LIBRARIES = ("sentence_transformers", "transformers", "huggingface_hub")


class Medium(NamedTuple):
    """What differs between the models of texts and those of images."""

    noun: str
    items: str
    suggested: str
    # Items for each step of the progress bar, and for each file of a checkpoint.
    step: int


# The kind of column also names the option, as in text_model, and the extra.
MEDIA = {
    TEXT: Medium("sentence model", "texts", SUGGESTED, 1024),
    IMAGE: Medium("image model", "images", "facebook/dinov2-small", 128),
}


def model_name(given: Any, kind: str) -> str:
    """A name on the hub, or a folder's whole path, by which a saved model finds it again."""
    if not isinstance(given, str | os.PathLike) or not str(given).strip():
        wanted = f"the {MEDIA[kind].noun}'s name, such as {MEDIA[kind].suggested!r}, or its folder"
        advice = f"must be {wanted}; got {given!r}."
        raise InputError("", f"{kind}_model {advice}", flags=f"--{kind}-model {advice}")
    path = os.path.expanduser(given)
    return os.path.abspath(path) if os.path.isdir(path) else os.fspath(given)


def keeping_embeddings(checkpoint: str | os.PathLike | None) -> AbstractContextManager:
    """They are named by their content and their model, so they outlive a change of the labels."""
    return checkpointing(checkpoint and Path(checkpoint, "embeddings"))


@stored("sentence_model")
@dataclass(eq=False)
class PretrainedModel:
    """What a fit remembers of its model: where to find it, and what it computes.

    `revision` is a commit on the hub. A text of more than `window` tokens is read in pieces or,
    if that is None, cut off wherever the model does so.
    """

    name: str
    revision: str | None
    window: int | None
    probes: np.ndarray
    kind: str = TEXT

    @classmethod
    def named(cls, given: Any, kind: str) -> "PretrainedModel":
        """The model that has this name now or, in a checkpoint, had it when that was begun."""
        name = model_name(given, kind)

        def identify() -> PretrainedModel:
            model, probes = _loaded(name, kind, None, _stamps(name))
            # The embeddings in older checkpoints are of texts that were cut off.
            window = None if begun_before(4) else _window(model, kind)
            return cls(name, _cached_revision(name, None), window, probes, kind)

        return remember("model" if kind == TEXT else f"{kind}-model", identify, partial(str, name))

    @property
    def title(self) -> str:
        return f"the {MEDIA[self.kind].noun} {self.name}"

    def _load(self) -> Any:
        _check_versions(self.name, self.kind)
        # Where the cache's newest revision is the wanted one, it may be in memory already.
        revision = None if self.revision == _cached_revision(self.name, None) else self.revision
        model, probes = _loaded(self.name, self.kind, revision, _stamps(self.name))
        is_cut_alike = self.window in (None, _window(model, self.kind))
        if not (is_cut_alike and _agree(self.probes, probes[: len(self.probes)], _SAME_MODEL)):
            raise _refusal(
                self.name,
                self.kind,
                "has changed since the fit. Restore the one that the fit used, or fit again, with "
                "a new checkpoint if it had one.",
            )
        return model

    def embed(self, cells: np.ndarray) -> np.ndarray:
        """A vector of length 1 for each cell. Equal ones share the work.

        An empty cell gets NaN. So does an image that cannot be read, with a warning.
        """
        model, medium = self._load(), MEDIA[self.kind]
        keys = cells if self.kind == TEXT else [cell and cell.digest() for cell in cells]
        cell_of = dict(zip(keys, cells, strict=True))
        # Texts of like length need little padding. In this order, that of the rows changes nothing.
        distinct = sorted({*keys} - {""}, key=lambda key: (len(key), key))
        gap = np.full((1, self.probes.shape[1]), np.nan, np.float32)

        def run(some: list[str]) -> np.ndarray:
            if self.kind == TEXT:
                return _of_texts(model, some, self.window)
            return _of_images(model, [cell_of[key] for key in some], gap.shape[1])

        steps = [distinct[part] for part in chunks(len(distinct), medium.step)]
        found = [
            remember(medium.items, partial(run, some), partial(list, (self.name, some)))
            for some in track(steps, f"embedding the {medium.items}")
        ]
        vectors = np.vstack([*found, gap])[pd.Index(distinct, dtype=object).get_indexer(keys)]
        if len(unread := cells[np.isnan(vectors[:, 0]) & (cells != "")]):
            listed = ", ".join(f"{cell!r} ({cell.fault})" for cell in unread[:MOST_LISTED])
            warn(
                f"{counted(len(unread), 'image')} cannot be read, and will count as missing: "
                f"{listed}{' and more' if len(unread) > MOST_LISTED else ''}."
            )
        return vectors


def _refusal(name: str, kind: str, finding: str) -> InputError:
    return InputError(f"The {MEDIA[kind].noun} {name!r} {finding}")


def _agree(first: np.ndarray, second: np.ndarray, distance: float) -> bool:
    return first.shape == second.shape and np.linalg.norm(first - second, axis=-1).max() <= distance


def _stamps(name: str) -> tuple:
    """Changes with any file of a model's folder, so that a model in memory is never stale."""
    files = sorted(filter(Path.is_file, Path(name).rglob("*"))) if os.path.isdir(name) else []
    return tuple((file, file.stat().st_size, file.stat().st_mtime_ns) for file in files)


def _cached_revision(name: str, revision: str | None) -> str | None:
    """The commit of a model that sentence-transformers has fetched before, or None."""
    if os.path.isabs(name):
        return None
    find = partial(import_module("huggingface_hub").try_to_load_from_cache, revision=revision)
    for repository in (name, f"sentence-transformers/{name}"):
        # transformers alone fetches no modules.json, nor notes that a model has none.
        with suppress(ValueError):
            if (modules := find(repository, "modules.json")) is not None:
                file = modules if isinstance(modules, str) else find(repository, "config.json")
                return Path(file).parent.name if isinstance(file, str) else None
    return None


@contextmanager
def _quietly(transformers: Any) -> Iterator[None]:
    """The libraries log every retry, and draw a bar even for weights that are on the disk."""
    loggers, bars = [*map(logging.getLogger, _LIBRARIES)], transformers.logging
    levels, hook = [one.level for one in loggers], bars.set_tqdm_hook(_no_bar)
    for one in loggers:
        one.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        bars.set_tqdm_hook(hook)
        for one, level in zip(loggers, levels, strict=True):
            one.setLevel(level)


def _no_bar(make: Any, args: tuple, kwargs: dict) -> Any:
    return make(*args, **kwargs | {"disable": True})


def _check_versions(name: str, kind: str) -> None:
    for library, least in _LEAST_VERSIONS.items():
        with suppress(ImportError):
            if tuple(map(int, import_module(library).__version__.split(".")[:2])) >= least:
                continue
        needs = f"needs {library} {least[0]}.{least[1]} or later"
        raise _refusal(name, kind, f"{needs}: pip install 'labelgraph[{kind}]'.")


@lru_cache(maxsize=len(MEDIA))
def _loaded(name: str, kind: str, revision: str | None, stamps: tuple) -> tuple[Any, np.ndarray]:
    """A model, and its vectors for the probes. `stamps` only keeps the cache fresh."""
    _check_versions(name, kind)
    say(f"loading the {MEDIA[kind].noun} {name}", important=True)
    with _quietly(import_module("transformers")):
        # With no network, the hub's client retries for minutes. A download that broke off goes on.
        if _cached_revision(name, revision):
            with suppress(InputError):
                return _whole_model(name, kind, revision, is_local=True)
        return _whole_model(name, kind, revision, is_local=os.path.isabs(name))


def _whole_model(
    name: str, kind: str, revision: str | None, is_local: bool
) -> tuple[Any, np.ndarray]:
    library, items = import_module("sentence_transformers"), _probes(kind)
    load = partial(library.SentenceTransformer, name, revision=revision, trust_remote_code=False)

    def probed(model: Any) -> np.ndarray | None:
        return normalize(_encoded(model, items)) if model.supports(kind) else None

    try:
        # Missing weights are drawn at random, with only a line in a log. So two loads differ.
        first = probed(load(local_files_only=is_local))
        probes = probed(model := load(local_files_only=True))
    except Exception as error:  # The hub, transformers and torch each have errors of their own.
        raise _refusal(name, kind, _trouble(name, error)) from error
    if first is None or probes is None:
        other = f"Choose one that does, such as {MEDIA[kind].suggested!r}."
        raise _refusal(name, kind, f"does not take {MEDIA[kind].items}. {other}")
    if not _agree(first, probes, _SAME_RUN):
        lacking = "some of its weights, so its vectors are random"
    elif _agree(probes[-2], probes[-1], _SAME_RUN):
        lacking = "its vocabulary, so all words look alike to it"
    else:
        return model, probes
    raise _refusal(name, kind, f"lacks {lacking}. Copy or save it again, whole.")


def _probes(kind: str) -> list:
    if kind == TEXT:
        return _PROBES
    from PIL import Image

    # Stripes that are wider than high, so that a model's way to crop them shows too.
    rows, columns, colors = np.indices((48, 80, 3))
    patterns = (rows * (colors + 3) + columns * 5, rows * columns + 80 * colors)
    return [Image.fromarray(one.astype("u1")) for one in patterns]


def _trouble(name: str, error: Exception) -> str:
    if "trust_remote_code" in str(error):
        return "needs code of its own, which labelgraph never runs. Choose another model."
    cause = str(error).strip().partition("\n")[0]
    if isinstance(error, ImportError):
        return f"needs another package: {cause}"
    if os.path.isdir(name):
        return f"cannot be read from that folder: {cause}"
    if os.path.isabs(name):
        return "was not found: there is no such folder. Put the model's folder at that path."
    return (
        "is not a folder, and could not be fetched from the Hugging Face hub. Check its name and "
        "the network, or give the folder of a copy."
    )


def _window(model: Any, kind: str) -> int | None:
    """The tokens of a text that the model reads at once, or None if it has no such limit."""
    if kind != TEXT or model.transformers_model is None:
        return None
    return int(model.max_seq_length - model.tokenizer.num_special_tokens_to_add())


def _pieces(model: Any, text: str, window: int | None) -> list[str]:
    """A text in equal pieces that the model reads whole. Of too many, evenly spaced ones."""
    # A tokenizer refuses half an emoji, which a text that was cut off may end with.
    text = (data := text.encode(errors="replace")).decode()
    # A token is at least a byte long, so most texts need no count.
    if window is None or len(data) < window:
        return [text]
    tokens = model.tokenizer.encode(text, add_special_tokens=False, verbose=False)
    if len(tokens) <= window:
        return [text]
    parts = np.array_split(tokens, -(-len(tokens) // window))
    kept = np.linspace(0, len(parts) - 1, min(len(parts), _MOST_PIECES)).round().astype(int)
    return [model.tokenizer.decode(parts[at].tolist()) for at in kept]


def _encoded(model: Any, items: list) -> np.ndarray:
    torch = import_module("torch")
    before = torch.get_num_threads()
    torch.set_num_threads(n_threads())
    try:
        vectors = model.encode(items, normalize_embeddings=True, show_progress_bar=False)
    finally:
        torch.set_num_threads(before)
    return np.asarray(vectors, np.float32)


def _of_texts(model: Any, texts: list[str], window: int | None) -> np.ndarray:
    """For each text, the mean of the vectors of its pieces, at length 1."""
    pieces = [_pieces(model, text, window) for text in texts]
    starts = np.cumsum([0, *map(len, pieces[:-1])])
    return normalize(np.add.reduceat(_encoded(model, [*chain.from_iterable(pieces)]), starts))


def _of_images(model: Any, cells: list[ImageCell], width: int) -> np.ndarray:
    """The library is given only decoded images, since it would fetch an address."""
    vectors = np.full((len(cells), width), np.nan, np.float32)
    for part in chunks(len(cells), _BATCH_IMAGES):
        images = {}
        for at in range(part.start, part.stop):
            with suppress(UnreadableError):
                images[at] = cells[at].opened()
        if images:
            vectors[[*images]] = _encoded(model, [*images.values()])
    return vectors
