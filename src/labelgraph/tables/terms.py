"""Counts the terms of texts: their words, and the pieces of those, which are runs of three letters.

Pieces join "refund" to "refunded" and to "refundd". Each distinct word is cut up only once.
"""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
import pandas as pd
import regex
import scipy.sparse as sp
from sklearn.feature_extraction.text import CountVectorizer

from labelgraph._core.threads import chunks
from labelgraph.tables.cell_values import spelling_key

# These are written without spaces, so a letter and a pair of letters stand in for a word.
_UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]&&\w]"
_EMOJI = r"\p{Extended_Pictographic}|\p{Regional_Indicator}{2}"
_WORD = regex.compile(rf"(?V1){_EMOJI}|[[\p{{L}}\p{{N}}_]--{_UNSPACED}][\w--{_UNSPACED}]*")
_RUN, _LETTER = regex.compile(rf"(?V1){_UNSPACED}+"), regex.compile(r"\X")
_PIECE = regex.compile(rf"(?V1)(?={_UNSPACED}|{_EMOJI})\X|(?:(?!{_UNSPACED}|{_EMOJI})[^\s,;|])+")
_TELEPHONE = re.compile(r"[+(]?[\d ()-]{7,20}")
_ASCII_WORD = re.compile(r"\w+")
# No word begins with this, and every piece does.
PIECE = "~"
# On other rows of five sets of texts than the docs report, longer pieces did worse. Adding pairs of
# letters gained a point on two sets and lost one on a third, for twice the memory.
_LENGTH = 3
# A text keeps only so many of its pieces, the heaviest, which bounds the memory and the search.
_PIECES_OF_A_TEXT = 200
# Longer words are codes or addresses, of which the start says the most.
_LETTERS = 24
# About so many words are turned into terms at a time.
_BLOCK_WORDS = 2**17


def words_of(text: str) -> list[str]:
    if text.isascii():
        return _ASCII_WORD.findall(text)  # the same words, found faster
    words = _WORD.findall(text)
    for letters in map(_LETTER.findall, _RUN.findall(text)):
        words += [*letters, *map("".join, pairwise(letters))]
    return words


def count_words(text: str) -> int:
    """As a reader would: a URL, a telephone number or a code such as A-17/b is one word."""
    return 1 if _TELEPHONE.fullmatch(text) else len(_PIECE.findall(text))


def _terms_of(word: str) -> list[str]:
    marked = f"<{word}>"[:_LETTERS]
    # In scripts without spaces, the words are letters and pairs of letters already.
    starts = range(len(marked) - _LENGTH + 1) if len(word) >= _LENGTH else ()
    return [word, *(PIECE + marked[at : at + _LENGTH] for at in starts)]


class Terms:
    """The counts of the terms in `known`, or of all terms, which `names` then lists in order."""

    def __init__(
        self, texts: np.ndarray, split: Callable[[str], list[str]], known: list[str] | None = None
    ) -> None:
        # With the empty word, there is one to count even if no text has any.
        words = CountVectorizer(analyzer=lambda text: ["", *split(spelling_key(text))], dtype="f4")
        self._words = sp.csr_array(words.fit_transform(texts))
        terms = CountVectorizer(analyzer=_terms_of, vocabulary=known, dtype="f4")
        self._vocabulary = words.get_feature_names_out()
        self._spelling = sp.csr_array(terms.fit_transform(self._vocabulary))
        self.names = known or terms.get_feature_names_out().tolist()

    def __len__(self) -> int:
        return self._words.shape[0]

    def known_terms(self) -> np.ndarray:
        """The share of each text's terms that are counted. It is 0 for a text with no word."""
        n_terms = np.array([len(_terms_of(word)) if word else 0 for word in self._vocabulary])
        return self._words @ self._spelling.sum(axis=1) / np.maximum(self._words @ n_terms, 1)

    def unknown_words(self, known: list[str]) -> np.ndarray:
        """The share of each text's distinct words that are not `known`."""
        has, is_known = self._words != 0, pd.Index(self._vocabulary).isin(["", *known])
        return has @ (1.0 - is_known) / np.maximum(has.sum(axis=1) - 1, 1)

    def counts(self) -> Iterator[sp.csr_array]:
        """For a block of texts at a time."""
        n_texts = self._words.shape[0]
        for part in chunks(n_texts, max(1, _BLOCK_WORDS * n_texts // self._words.nnz)):
            counts = self._words[part] @ self._spelling
            counts.sort_indices()
            yield counts


def are_pieces(terms: list[str]) -> np.ndarray:
    return np.array([term.startswith(PIECE) for term in terms], bool)


def drop_light_pieces(rows: sp.csr_array, is_piece: np.ndarray) -> None:
    counts = np.diff(rows.indptr)
    texts = np.repeat(np.arange(len(counts)), counts)
    at = np.flatnonzero(is_piece[rows.indices] & (counts > _PIECES_OF_A_TEXT)[texts])
    at = at[np.lexsort((-rows.data[at], texts[at]))]
    ranks = np.arange(len(at)) - np.searchsorted(texts[at], texts[at])
    rows.data[at[ranks >= _PIECES_OF_A_TEXT]] = 0
    rows.eliminate_zeros()
