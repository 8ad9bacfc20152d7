"""The words of a text, in any script."""

import re
from itertools import pairwise

import regex

# These are written without spaces, so a letter and a pair of letters stand in for a word.
_UNSPACED = r"[[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]&&\w]"
_EMOJI = r"\p{Extended_Pictographic}|\p{Regional_Indicator}{2}"
_WORD = regex.compile(rf"(?V1){_EMOJI}|[[\p{{L}}\p{{N}}_]--{_UNSPACED}][\w--{_UNSPACED}]*")
_RUN, _LETTER = regex.compile(rf"(?V1){_UNSPACED}+"), regex.compile(r"\X")
_PIECE = regex.compile(rf"(?V1)(?={_UNSPACED}|{_EMOJI})\X|(?:(?!{_UNSPACED}|{_EMOJI})[^\s,;|])+")
_TELEPHONE = re.compile(r"[+(]?[\d ()-]{7,20}")
_ASCII_WORD = re.compile(r"\w+")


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
