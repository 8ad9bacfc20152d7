"""Sentence embeddings, from a pretrained model that sentence-transformers runs."""

import logging
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph._core.progress import say, track
from labelgraph._core.threads import chunks, n_threads
from labelgraph.storage.checkpoint import checkpointing, remember

SUGGESTED = "sentence-transformers/all-MiniLM-L6-v2"
# Texts for each step of the progress bar, and for each file of a checkpoint.
_STEP_TEXTS = 1024
# Earlier versions run the code that they find in a model's folder, even if told not to.
_FIRST_SAFE_VERSION = 6
_LIBRARIES = ("sentence_transformers", "transformers", "huggingface_hub")


def model_name(text_model: Any) -> str:
    """A name on the hub, or a folder's whole path, by which a saved model finds it again."""
    if not isinstance(text_model, str | os.PathLike) or not str(text_model).strip():
        wanted = f"a sentence model's name, such as {SUGGESTED!r}, or its folder"
        advice = f"must be {wanted}; got {text_model!r}."
        raise InputError("", f"text_model {advice}", flags=f"--text-model {advice}")
    path = os.path.expanduser(text_model)
    return os.path.abspath(path) if os.path.isdir(path) else os.fspath(text_model)


def keeping_embeddings(checkpoint: str | os.PathLike | None) -> AbstractContextManager:
    """They are named by their texts and their model, so they outlive a change of the labels."""
    return checkpointing(checkpoint and Path(checkpoint, "embeddings"))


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


@lru_cache(maxsize=1)
def _loaded(name: str) -> Any:
    try:
        library = import_module("sentence_transformers")
    except ImportError:
        library = None
    if library is None or int(library.__version__.partition(".")[0]) < _FIRST_SAFE_VERSION:
        raise InputError(
            f"The sentence model {name!r} needs sentence-transformers {_FIRST_SAFE_VERSION} or "
            "later: pip install 'labelgraph[text]'."
        )
    say(f"loading the sentence model {name}", important=True)
    try:
        with _quietly(import_module("transformers")):
            return library.SentenceTransformer(name, trust_remote_code=False)
    except Exception as error:
        # The hub's client, the tokenizers and torch each have errors of their own.
        raise InputError(f"The sentence model {name!r} {_trouble(name, error)}") from error


def _trouble(name: str, error: Exception) -> str:
    if "trust_remote_code" in str(error):
        return "needs code of its own, which labelgraph never runs. Choose another model."
    if os.path.isdir(name):
        cause = str(error).strip().partition("\n")[0]
        return f"cannot be read from that folder: {cause}"
    if os.path.isabs(name):
        return "was not found: there is no such folder. Put the model's folder at that path."
    return (
        "is not a folder, and could not be fetched from the Hugging Face hub. Check its name and "
        "the network, or give the folder of a copy."
    )


def _run(name: str, texts: list[str]) -> np.ndarray:
    model, torch = _loaded(name), import_module("torch")
    before = torch.get_num_threads()
    torch.set_num_threads(n_threads())
    try:
        vectors = model.encode(texts, normalize_embeddings=True, show_progress_bar=False)
    finally:
        torch.set_num_threads(before)
    return np.asarray(vectors, np.float32)


def embedded(name: str, texts: np.ndarray) -> np.ndarray:
    """A vector of length 1 for each text, or NaN for an empty one. Equal texts share the work."""
    # Texts of like length need little padding. In this order, that of the rows changes nothing.
    distinct = sorted({*texts} - {""}, key=lambda text: (len(text), text))
    steps = [distinct[part] for part in chunks(len(distinct), _STEP_TEXTS)]
    found = [
        remember("texts", partial(_run, name, some), partial(list, (name, some)))
        for some in track(steps, "embedding the texts")
    ]
    gap = np.full((1, found[0].shape[1] if found else 0), np.nan, np.float32)
    return np.vstack([*found, gap])[pd.Index(distinct, dtype=object).get_indexer(texts)]
