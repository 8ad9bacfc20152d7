"""Made-up documents and tables, for benchmarks that must run without outside data."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
from pyarrow import csv
from sklearn.feature_extraction.text import TfidfTransformer

_VOCABULARY, _TOPICS = 50_000, 200


def documents(n: int, n_words: int, seed: int = 0) -> sp.csr_array:
    """TF-IDF of words drawn by Zipf's law. A third follow a topic's own order of the vocabulary."""
    rng = np.random.default_rng(seed)
    words = (_VOCABULARY ** rng.random((n, n_words))).astype(np.int32) - 1
    shifts = rng.integers(_VOCABULARY, size=_TOPICS)[rng.integers(_TOPICS, size=(n, 1))]
    words[:, ::3] = (words[:, ::3] + shifts) % _VOCABULARY
    places = np.repeat(np.arange(n, dtype=np.int32), n_words), words.ravel()
    counts = sp.csr_array((np.ones(words.size, np.float32), places), (n, _VOCABULARY))
    return sp.csr_array(TfidfTransformer().fit_transform(counts))


def write_table(path: Path, megabytes: float, n_columns: int = 100) -> None:
    """A CSV of numbers with six decimals, an id and a mostly empty label."""
    # A number with its sign and its comma takes 9.4 bytes on average.
    n, rng = int(megabytes * 1e6 / (9.4 * n_columns)), np.random.default_rng(0)
    columns = {"id": [f"row-{row}" for row in range(n)]}
    columns |= {f"x{at}": rng.standard_normal(n).round(6) for at in range(n_columns)}
    columns["label"] = rng.choice(["", "ant", "bee"], n, p=[0.98, 0.01, 0.01])
    csv.write_csv(pa.table(columns), path)
