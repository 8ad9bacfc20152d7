"""Texts for the benchmarks, as TF-IDF and as sentence embeddings.

WordNet comes from Debian's `wordnet-base`, or from the folder that WORDNET names. Any other name is
NAME.csv, with the columns text and label, in the folder that TEXTS names.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.data import CACHE
from labelgraph._core.atomic import replacing

_MODEL = "Xenova/all-MiniLM-L6-v2"


def _wordnet() -> pd.DataFrame:
    """117,659 definitions, without their examples, in 45 unequal classes."""
    folder, rows = Path(os.environ.get("WORDNET", "/usr/share/wordnet")), []
    for part in ("noun", "verb", "adj", "adv"):
        for line in (folder / f"data.{part}").read_text().splitlines():
            # The licence at the top is indented.
            if not line.startswith(" "):
                gloss = line.partition("|")[2].partition('; "')[0]
                rows.append((gloss.strip(), line.split()[1]))
    return pd.DataFrame(rows, columns=["text", "label"])


def labelled(name: str) -> tuple[list[str], np.ndarray]:
    """The texts and their classes. clinc150's rows that belong to no class get -1."""
    if name == "WordNet":
        table = _wordnet()
    elif "TEXTS" in os.environ:
        table = pd.read_csv(Path(os.environ["TEXTS"], f"{name}.csv"), keep_default_na=False)
    else:
        raise FileNotFoundError(f"Set TEXTS to the folder that holds {name}.csv.")
    labels = table["label"].where(table["label"] != "oos")
    return table["text"].tolist(), pd.factorize(labels, sort=True)[0]


def tfidf(name: str) -> tuple[sp.csr_array, np.ndarray]:
    texts, y = labelled(name)
    return sp.csr_array(TfidfVectorizer(dtype=np.float32).fit_transform(texts)), y


def embeddings(name: str) -> tuple[np.ndarray, np.ndarray]:
    """MiniLM's 384 numbers for each text, at length 1. They take minutes, and are cached."""
    texts, y = labelled(name)
    path = CACHE / f"{name}.npy"
    if not path.exists():
        vectors = embed(texts)
        CACHE.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial, partial.open("wb") as file:
            np.save(file, vectors)
    return np.load(path), y


def embed(texts: list[str]) -> np.ndarray:
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(_MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    session = InferenceSession(hf_hub_download(_MODEL, "onnx/model_quantized.onnx"))
    tokens = [encoding.ids for encoding in tokenizer.encode_batch(texts)]
    lengths, vectors = np.array([len(ids) for ids in tokens]), np.empty((len(texts), 384), "f4")
    # Texts of one length go together, so that no batch needs padding.
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        for batch in np.array_split(rows, -(-len(rows) // 32)):
            ids = np.array([tokens[row] for row in batch])
            feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            vectors[batch] = session.run(None, feed)[0].mean(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
