"""Counts the terms of texts: their words, and the pieces of those, which are runs of three letters.

Pieces join "refund" to "refunded" and to "refundd". Arrow does the work, on the call's threads.
Python sees only the words that are not ASCII, and each distinct one only once.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
import scipy.sparse as sp

from labelgraph._core.threads import chunks, parallel_map
from labelgraph.tables.cell_values import spelling_key

# These are written without spaces, so a letter and a pair of letters stand in for a word.
_UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]&&\w]"
_EMOJI = r"\p{Extended_Pictographic}|\p{Regional_Indicator}{2}"
_WORD = regex.compile(rf"(?V1){_EMOJI}|[[\p{{L}}\p{{N}}_]--{_UNSPACED}][\w--{_UNSPACED}]*")
_RUN, _LETTER = regex.compile(rf"(?V1){_UNSPACED}+"), regex.compile(r"\X")
_PIECE = regex.compile(rf"(?V1)(?={_UNSPACED}|{_EMOJI})\X|(?:(?!{_UNSPACED}|{_EMOJI})[^\s,;|])+")
_TELEPHONE = re.compile(r"[+(]?[\d ()-]{7,20}")
# Turns every ASCII character that is no part of a word into a space, and keeps all other bytes.
_AS_SPACES = re.sub(rb"[^\w\x80-\xff]", b" ", bytes(range(256)))
# No word begins with this, and every piece does.
PIECE = "~"
# On other rows of five sets of texts than the docs report, longer pieces did worse. Adding pairs of
# letters gained a point on two sets and lost one on a third, for twice the memory.
_LENGTH = 3
# A text keeps only so many of its pieces, the heaviest, which bounds the memory and the search.
_PIECES_OF_A_TEXT = 200
# Longer words are codes or addresses, of which the start says the most.
_LETTERS = 24
# A thread splits so many texts at a time, and turns at least so many words into terms.
_BLOCK_TEXTS, _BLOCK_WORDS = 2**11, 2**14


def words_of(text: str) -> list[str]:
    words = _WORD.findall(text)
    for letters in map(_LETTER.findall, _RUN.findall(text)):
        words += [*letters, *map("".join, pairwise(letters))]
    return words


def count_words(text: str) -> int:
    """As a reader would: a URL, a telephone number or a code such as A-17/b is one word."""
    return 1 if _TELEPHONE.fullmatch(text) else len(_PIECE.findall(text))


def _table_of(parts: Iterable[tuple[Any, pa.Array]], n_rows: int) -> tuple[sp.coo_array, pa.Array]:
    """How often each row has each name, and the names. A part has rows, and a name for each."""
    rows, names = zip(*parts, strict=True)
    coded = pa.chunked_array(names).combine_chunks()
    places = np.concatenate(rows, dtype="i4"), coded.indices.to_numpy()
    shape = n_rows, len(coded.dictionary)
    return sp.coo_array((np.ones(len(coded), "f4"), places), shape), coded.dictionary


def _items(lists: pa.Array, rows: np.ndarray) -> tuple[np.ndarray, pa.Array]:
    """A part for `_table_of`, from a list of names for each of some rows."""
    return np.repeat(rows, lists.value_lengths()), lists.flatten().dictionary_encode()


def _count_words(texts: np.ndarray, split: Callable) -> tuple[sp.csr_array, pa.Array]:
    """Texts × words. A token is what stands between spaces or ASCII's punctuation."""

    def tokens_in(part: slice) -> tuple[np.ndarray, pa.Array]:
        # A text that was cut off may end with half an emoji, which UTF-8 cannot hold.
        spaced = [text.encode(errors="replace").translate(_AS_SPACES) for text in texts[part]]
        return _items(pc.ascii_split_whitespace(pa.array(spaced, pa.large_string())), np.r_[part])

    blocks = parallel_map(tokens_in, chunks(len(texts), _BLOCK_TEXTS))
    by_token, tokens = _table_of(blocks, len(texts))
    is_word = np.asarray(pc.string_is_ascii(tokens)) & (np.asarray(pc.utf8_length(tokens)) > 0)
    others = [split(spelling_key(token)) for token in tokens.filter(~is_word).to_pylist()]
    parts = [
        (np.flatnonzero(is_word), pc.ascii_lower(tokens.filter(is_word)).dictionary_encode()),
        _items(pa.array(others, pa.list_(pa.large_string())), np.flatnonzero(~is_word)),
    ]
    by_word, words = _table_of(parts, len(tokens))
    return by_token.tocsr() @ by_word.tocsr(), words


def _count_terms(words: pa.Array) -> tuple[sp.csr_array, pa.Array]:
    """Words × terms."""
    marked, lengths = _between("<", words, ">"), pc.utf8_length(words).to_numpy()
    # In scripts without spaces, the words are letters and pairs of letters already.
    n_pieces = np.where(lengths < _LENGTH, 0, np.minimum(lengths + 2, _LETTERS) - _LENGTH + 1)

    def pieces_from(start: int) -> tuple[np.ndarray, pa.Array]:
        rows = np.flatnonzero(n_pieces > start)
        letters = pc.utf8_slice_codeunits(marked.take(rows), start, start + _LENGTH)
        return rows, _between(PIECE, letters, "").dictionary_encode()

    pieces = parallel_map(pieces_from, range(n_pieces.max(initial=0)))
    whole = np.arange(len(words)), words.dictionary_encode()
    by_term, terms = _table_of([whole, *pieces], len(words))
    return by_term.tocsr(), terms


def _between(before: str, texts: pa.Array, after: str) -> pa.Array:
    return pc.binary_join_element_wise(*pa.array([before, after], texts.type), texts)


def _places(names: pa.Array, known: list[str]) -> np.ndarray:
    return pc.index_in(names, pa.array(known, names.type)).fill_null(-1).to_numpy()


@dataclass(frozen=True, eq=False)
class Terms:
    """The terms of some texts. Their counts are `by_word @ spelling`, which is never kept."""

    texts: np.ndarray
    by_word: sp.csr_array
    words: pa.Array
    spelling: sp.csr_array
    names: pa.Array

    @classmethod
    def of(cls, texts: np.ndarray, split: Callable[[str], list[str]] = words_of) -> "Terms":
        by_word, words = _count_words(texts, split)
        return cls(texts, by_word, words, *_count_terms(words))

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, rows: np.ndarray) -> "Terms":
        return replace(self, texts=self.texts[rows], by_word=self.by_word[rows])

    def only(self, known: list[str]) -> "Terms":
        """With a column for each of the `known` terms, and no others."""
        found = np.flatnonzero((places := _places(self.names, known)) >= 0)
        pairs, shape = np.array([found, places[found]], "i4"), (len(self.names), len(known))
        picks = sp.csr_array((np.ones(len(found), "f4"), pairs), shape)
        return replace(self, spelling=self.spelling @ picks, names=pa.array(known, self.names.type))

    def known_terms(self, known: list[str]) -> np.ndarray:
        """The share of each text's terms that are `known`. It is 0 for a text with no word."""
        is_known = _places(self.names, known) >= 0
        n_known, n_terms = self.spelling @ is_known.astype(float), self.spelling.sum(axis=1)
        return self.by_word @ n_known / np.maximum(self.by_word @ n_terms, 1)

    def unknown_words(self, known: list[str]) -> np.ndarray:
        """The share of each text's distinct words that are not `known`."""
        has, is_unknown = self.by_word.copy(), _places(self.words, known) < 0
        has.data[:] = 1
        return has @ is_unknown.astype(float) / np.maximum(np.diff(has.indptr), 1)

    def in_blocks(self, work: Callable[[sp.csr_array], Any]) -> Iterator:
        """What `work` makes of the counts of each block of texts."""
        # A product also takes a step for each term, however few its texts are.
        n_words = max(_BLOCK_WORDS, len(self.names))
        blocks = chunks(len(self), max(1, n_words * len(self) // max(1, self.by_word.nnz)))
        return parallel_map(lambda part: work(self.by_word[part] @ self.spelling), blocks)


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
