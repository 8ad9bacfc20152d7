"""The joined texts of each row, as TF-IDF."""

import re
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from labelgraph._core.products import leading_axes
from labelgraph.storage import format_3
from labelgraph.storage.checkpoint import as_first_read, begun_before
from labelgraph.storage.records import stored
from labelgraph.tables import columns
from labelgraph.tables.terms import PIECE, Terms, are_pieces, drop_light_pieces, words_of

# The words of a model that was stored in format 2.
_PLAIN_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W\u3040-\u30ff\u4e00-\u9fff]+")
# Where one metric must serve both words and other columns, the words are cut to this many axes.
_AXES = 100
# The axes are dense, so only the commonest words are projected: 20 MB of them.
_MOST_PROJECTED_WORDS = 50_000
# Only the commonest pieces are kept. Their weight beside a word was tuned with their length.
_MOST_PIECES, _PIECE_WEIGHT = 30_000, 0.55
# These give a rank to within half a percent.
_QUANTILES = (np.arange(200) + 0.5) / 200


def joined(columns: list[np.ndarray]) -> np.ndarray:
    if len(columns) == 1:
        return columns[0]
    return np.array([" ".join(filter(None, texts)) for texts in zip(*columns, strict=True)], object)


@stored("joined_part")
@dataclass(eq=False)
class Joined:
    """A text that continues the one before it, whose part gives the features of both."""

    kind: ClassVar[str] = columns.TEXT

    def suffixes(self) -> list[str]:
        return []

    def encode(self, values: np.ndarray) -> np.ndarray:
        return np.empty((len(values), 0), np.float32)

    def describe(self) -> str:
        return "joined to the row's other text"


@stored("text_part")
@dataclass(eq=False)
class Text:
    """Sparse TF-IDF rows of length 1 or, with `axes`, their scaled projections of length 1.

    `words` also lists the pieces of words. An encoder that was stored without any uses none.
    """

    words: list[str]
    rarity: np.ndarray
    axes: np.ndarray | None = None
    scale: float = 1.0
    knows_scripts: bool = True
    n_texts: int = 0
    # Quantiles of the share of a fitted text's words that the other texts would not have taught.
    unknown_words: np.ndarray | None = None

    kind: ClassVar[str] = columns.TEXT

    @classmethod
    def of(cls, terms: Terms, variance: float | None) -> "Text | None":
        """With a total `variance`, the features are dense. None if the texts have no word."""
        # Each text counts once.
        terms, names = terms.take(~pd.Index(terms.texts, object).duplicated()), terms.names
        if len(names) == 0:
            return None
        order = pc.sort_indices(names).to_numpy()
        uses = terms.in_blocks(lambda counts: np.bincount(counts.indices, minlength=len(names)))
        n_texts, names = np.asarray(sum(uses))[order], names.take(order)
        # A term of a single text joins no two rows.
        least = 2 if n_texts.max() > 1 else 1
        kept = np.argsort(-n_texts, kind="stable")[: np.count_nonzero(n_texts >= least)]
        is_piece = np.asarray(pc.starts_with(names, PIECE))[kept]
        kept = kept[~is_piece | (np.cumsum(is_piece) <= _MOST_PIECES)]
        kept = np.sort(kept if variance is None else kept[:_MOST_PROJECTED_WORDS])
        rarity = 1 + np.log((1 + len(terms)) / (1 + n_texts[kept]))
        words = np.asarray(names.take(kept))
        part = cls(words.tolist(), rarity.astype(np.float32), n_texts=len(terms))
        taught = words[n_texts[kept] > least].tolist()
        part.unknown_words = np.quantile(terms.unknown_words(taught), _QUANTILES)
        if variance is not None:
            # Sorted, so that the order of the rows changes nothing.
            rows = part._weighted(terms.take(np.argsort(terms.texts)))
            part.axes = _axes_of(rows)
            spread = normalize(rows @ part.axes).var(axis=0).sum()
            part.scale = float(np.sqrt(variance / spread)) if spread > 1e-9 else 0.0
        return part

    def _weighted(self, terms: Terms) -> sp.csr_array:
        is_piece = are_pieces(self.words)
        weights = self.rarity * np.where(is_piece, np.float32(_PIECE_WEIGHT), np.float32(1))

        def weigh(rows: sp.csr_array) -> sp.csr_array:
            rows.sort_indices()
            rows.data = (1 + np.log(rows.data)) * weights[rows.indices]
            drop_light_pieces(rows, is_piece)
            return normalize(rows, copy=False)

        return sp.csr_array(sp.vstack([*terms.only(self.words).in_blocks(weigh)], format="csr"))

    def without_rare(self, least: int, features: Any) -> tuple["Text", Any]:
        """Without the words of fewer than `least` texts, and the fitted `features` to match."""
        # Where the count of texts was not stored, the rarest word is taken to be in only two.
        n_texts = self.n_texts or 3 * np.exp(self.rarity.max() - 1) - 1
        kept = np.flatnonzero((1 + n_texts) * np.exp(1 - self.rarity) - 1 > least - 0.5)
        part = replace(self, words=[self.words[at] for at in kept], rarity=self.rarity[kept])
        if self.axes is not None:
            return replace(part, axes=self.axes[kept]), features
        return part, normalize(features[:, kept]) if len(kept) else features[:, kept]

    def suffixes(self) -> list[str]:
        if self.axes is None:
            return [f": {word}" for word in self.words]
        return [f"[{at}]" for at in range(self.axes.shape[1])]

    def terms(self, texts: np.ndarray) -> Terms:
        return Terms.of(texts, words_of if self.knows_scripts else _PLAIN_WORD.findall)

    def encode(self, values: np.ndarray | Terms) -> Any:
        rows = self._weighted(values if isinstance(values, Terms) else self.terms(values))
        return rows if self.axes is None else self.scale * normalize(rows @ self.axes)

    def describe(self) -> str:
        cut = "" if self.axes is None else f", on its {self.axes.shape[1]} leading axes"
        n_pieces = np.count_nonzero(are_pieces(self.words))
        pieces = f" and {n_pieces:,} pieces of words" if n_pieces else ""
        return f"TF-IDF of {len(self.words) - n_pieces:,} words{pieces}{cut}"


def _axes_of(rows: sp.csr_array) -> np.ndarray:
    if begun_before(4):
        return format_3.text_axes(rows)
    return as_first_read("axes", lambda: leading_axes(rows, _AXES)[1].astype("f4"), rows)
