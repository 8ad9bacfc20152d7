"""How one column becomes features. A part is learned from the values of a fit, and holds arrays.

In a `weighed` table, columns of different kinds are brought to a like spread, so that each has a
like say in a distance. Otherwise numbers keep their units.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, ClassVar, Protocol

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import some_of
from labelgraph.labels.spellings import may_case_matter
from labelgraph.storage.records import stored
from labelgraph.tables import columns
from labelgraph.tables.cell_values import MISSING_WORDS, spelling_key
from labelgraph.tables.columns import Note
from labelgraph.tables.pretrained import PretrainedModel

# The step between two categories, or from no to yes, in standard deviations of a number.
_STEP = 1.0
# Tails are compressed from this many typical distances to the median.
_KNEE = 2.0
# A row is wild at this many times the distance from the median that nine in ten stay within. The
# long tails of incomes and prices end sooner.
_WILD = 100
# Each category is a dense feature, so a column keeps at most this many, and this many values.
_MOST_CATEGORIES, _MOST_CATEGORY_VALUES, _LEAST_ROOM = 1000, 2**27, 32
# Of more than that, those with under this share of the rows have this many features together.
_RARE_SHARE, _SHARED_FEATURES = 0.005, 32
# The middle of a column of lists is found on about so many rows.
_ROWS_FOR_A_MEDIAN = 1000
# The length of each cycle in days. It is used if the dates span two of them.
_CYCLES = {"time of day": 1.0, "day of the week": 7.0, "time of year": 365.2425}


class Part(Protocol):
    @property
    def kind(self) -> str: ...

    def suffixes(self) -> list[str]:
        """What follows the column's name in the name of each of its features."""

    def encode(self, values: np.ndarray) -> Any:
        """The features, as a dense or sparse matrix with a row for each value."""

    def describe(self) -> str: ...


def _is_tame(distances: np.ndarray) -> np.ndarray:
    """Which rows count in a mean or a spread, by their distances from the median."""
    usual = np.quantile(distances[distances > 0], 0.9, method="lower") if distances.any() else 0
    return distances <= _WILD * usual


@stored("number_part")
@dataclass(eq=False)
class Number:
    """Gaps get the `median`. With a `knee`, x is (asinh((x - median) / knee) - center) × scale."""

    kind: str
    median: float
    knee: float | None = None
    center: float = 0.0
    scale: float = 1.0
    # The value of a second feature on rows with a gap, or None for no such feature.
    mark: float | None = None

    @classmethod
    def of(cls, kind: str, values: np.ndarray, weighed: bool, marked: bool) -> "Number":
        known = values[~gaps] if (gaps := np.isnan(values)).any() else values
        part = cls(kind, float(np.median(known)) if len(known) else 0.0)
        if marked:
            tame = known[_is_tame(np.abs(known - part.median))]
            part.mark = _STEP * (1 if weighed else float(tame.std()) or 1)
        if not weighed:
            return part
        # Sorted, so that no sum depends on the order of the rows.
        offsets = np.sort(known).astype(float) - part.median
        if offsets.any():
            part.knee = _KNEE * float(np.median(np.abs(offsets[offsets != 0])))
            drawn_in = np.arcsinh(offsets[_is_tame(np.abs(offsets))] / part.knee)
            is_binary = np.isin(drawn_in, drawn_in[[0, -1]]).all()
            part.center = float(drawn_in.mean())
            part.scale = float(_STEP / np.ptp(drawn_in) if is_binary else 1 / drawn_in.std())
        else:
            part.scale = 0.0
        return part

    def suffixes(self) -> list[str]:
        return [""] if self.mark is None else ["", " is missing"]

    def encode(self, values: np.ndarray) -> np.ndarray:
        gaps = np.isnan(values)
        filled = np.where(gaps, self.median, values) if gaps.any() else values
        if self.knee is not None:
            filled = np.arcsinh((filled.astype(float) - self.median) / self.knee) - self.center
        filled = filled if self.scale == 1 else filled * self.scale
        return filled[:, None] if self.mark is None else np.column_stack([filled, self.mark * gaps])

    def describe(self) -> str:
        scaled = (
            "kept in its units"
            if self.knee is None
            else "standardised, with extreme values compressed"
        )
        marked = "" if self.mark is None else ", and a feature that marks them"
        return f"{scaled}; gaps get the median, {self.median:g}{marked}"


@stored("category_part")
@dataclass(eq=False)
class Category:
    """A feature for each of the `levels`, where "" is a gap.

    Any other category has a pattern of signs on `n_shared` more features, from a hash of its name.
    Its rows are then close together, and about as far from the others as one level is from another.
    """

    levels: list[str]
    step: float = 1.0
    n_left_out: int = 0
    n_shared: int = 0

    kind: ClassVar[str] = columns.CATEGORY

    @classmethod
    def of(cls, name: Any, texts: np.ndarray, note: Note) -> "Category":
        found = pd.Series(texts, dtype=object).value_counts(sort=False)
        cased = _cased_keys(found.index)
        spellings, counts = defaultdict(list), defaultdict[str, int](int)
        for text, count in found.items():
            key = text if _category_key(text) in cased else _category_key(text)
            spellings[key].append(text)
            counts[key] += count
        if merged := next((alike for alike in spellings.values() if len(alike) > 1), None):
            note(f"In column {name!r}, spellings such as {some_of(merged[:2])} are one category.")
        room = np.clip(_MOST_CATEGORY_VALUES // len(texts), _LEAST_ROOM, _MOST_CATEGORIES)
        if len(counts) <= room:
            return cls(sorted(counts), _STEP)
        common = sorted(key for key, count in counts.items() if count >= _RARE_SHARE * len(texts))
        kept = sorted(common, key=lambda key: -counts[key])[:room]
        return cls(sorted(kept), _STEP, len(counts) - len(kept), _SHARED_FEATURES)

    def codes(self, texts: np.ndarray) -> np.ndarray:
        """Each cell's position among the levels, or -1.

        Levels that differ only in their case or, in older models, their spelling keep their cells.
        """
        exact = {level: at for at, level in enumerate(self.levels)}
        alike = {_category_key(level): at for level, at in exact.items()}
        cased = {_category_key(level) for level in exact if level != level.casefold()}

        def code_of(text: str) -> int:
            if (key := _category_key(text)) in cased:
                return exact.get(text, -1)
            return exact.get(text.casefold(), alike.get(key, -1))

        codes, distinct = pd.factorize(texts)
        return np.array([*map(code_of, distinct)])[codes]

    def suffixes(self) -> list[str]:
        shared = [f" (rare, {at})" for at in range(self.n_shared)]
        return [f"={level}" for level in self.levels] + shared

    def encode(self, values: np.ndarray) -> np.ndarray:
        codes, n_levels = self.codes(values), len(self.levels)
        features = np.zeros((len(values), n_levels + self.n_shared), np.float32)
        features[codes >= 0, codes[codes >= 0]] = self.step
        if self.n_shared:
            places, rare = pd.factorize(values[codes < 0])
            keys = (_category_key(text).encode(errors="replace") for text in rare)
            hashes = b"".join(blake2b(key, digest_size=self.n_shared // 8).digest() for key in keys)
            bits = np.unpackbits(np.frombuffer(hashes, np.uint8)).reshape(-1, self.n_shared)
            signs = np.array([-1, 1], np.float32) * (self.step / self.n_shared**0.5)
            features[codes < 0, n_levels:] = signs[bits[places]]
        return features

    def describe(self) -> str:
        gap = ", of which one is the empty value" if "" in self.levels else ""
        others = f"; {self.n_left_out:,} rare others share {self.n_shared} features"
        rare = others if self.n_left_out else ""
        return f"a feature for each of {len(self.levels):,} categories{gap}{rare}"


def _cased_keys(texts: Iterable[str]) -> set[str]:
    """The keys of the values whose case is their meaning, as that of AA, Aa and aa is.

    These are short codes, or values that nothing else tells apart.
    """
    cases = defaultdict(set)
    for text in texts:
        if (key := _category_key(text)) not in ("", *MISSING_WORDS):
            cases[key].add(tuple(letter.isupper() for letter in text if letter.isalpha()))
    if len(cases) == 1 or may_case_matter(cases):
        return {key for key, own in cases.items() if len(own) > 1}
    return set()


def _category_key(text: str) -> str:
    return (key := spelling_key(text)).removesuffix(".") or key


@stored("date_part")
@dataclass(eq=False)
class Date:
    """The time as a number, and a point on a circle for each of the `cycles`, by their lengths."""

    trend: Number
    cycles: dict[str, float]

    kind: ClassVar[str] = columns.DATE

    @classmethod
    def of(cls, days: np.ndarray, marked: bool) -> "Date":
        known = days[~np.isnan(days)]
        cycles = {
            name: length
            for name, length in _CYCLES.items()
            if len(known) and np.ptp(known) >= 2 * length and np.ptp(known % length) > length / 10
        }
        return cls(Number.of(columns.NUMBER, days, True, marked), cycles)

    def suffixes(self) -> list[str]:
        circles = [f" ({name}, {axis})" for name in self.cycles for axis in ("sine", "cosine")]
        return [*self.trend.suffixes(), *circles]

    def encode(self, values: np.ndarray) -> np.ndarray:
        angles = [2 * np.pi * values / length for length in self.cycles.values()]
        circles = [np.nan_to_num(wave(angle)) for angle in angles for wave in (np.sin, np.cos)]
        return np.column_stack([self.trend.encode(values), *circles])

    def describe(self) -> str:
        return ", and the ".join(["the time as a number", *self.cycles])


@stored("vector_part")
@dataclass(eq=False)
class Vector:
    """A list of numbers, such as an embedding. One factor scales it all, so its shape is kept."""

    means: np.ndarray
    scale: float | None

    kind: ClassVar[str] = columns.VECTOR

    @classmethod
    def of(cls, values: np.ndarray, variance: float | None) -> "Vector":
        """`variance` is the total that the features should have, or None to keep their units."""
        some = np.nan_to_num(values[:: -(-len(values) // _ROWS_FOR_A_MEDIAN)])
        offsets = np.abs(values - np.median(some, axis=0))
        values = values[_is_tame(np.fmax.reduce(offsets, axis=1, initial=0))]
        counts = np.maximum(np.count_nonzero(~np.isnan(values), axis=0), 1)
        part = cls((np.nansum(values, axis=0, dtype=float) / counts).astype(values.dtype), None)
        if variance is not None:
            own = part.encode(values).var(axis=0, dtype=float).sum()
            part.scale = float(np.sqrt(variance / own)) if own else 0.0
        return part

    def suffixes(self) -> list[str]:
        return [f"[{at}]" for at in range(len(self.means))]

    def encode(self, values: np.ndarray) -> np.ndarray:
        if values.shape[1] == 0:
            values = np.full((len(values), len(self.means)), np.nan)
        if values.shape[1] != len(self.means):
            raise InputError(
                f"The lists have {values.shape[1]} numbers, but must be as long as those of the "
                f"fit, {len(self.means)}. Make them in the same way as for the fit."
            )
        filled = np.where(np.isnan(values), self.means, values)
        return filled if self.scale is None else (filled - self.means) * self.scale

    def describe(self) -> str:
        scaled = "kept as they are" if self.scale is None else "scaled by one factor"
        return f"lists of {len(self.means):,} numbers, {scaled}; gaps get the mean"


@stored("sentence_part")
@dataclass(eq=False)
class Embedding:
    """A pretrained model's vectors of texts or images, which are encoded as any list of numbers."""

    source: PretrainedModel
    lists: Vector

    @classmethod
    def of(
        cls, source: PretrainedModel, vectors: np.ndarray, variance: float | None
    ) -> "Embedding":
        lists = Vector.of(vectors, variance)
        if source.kind == columns.IMAGE:
            # At the mean, a missing image would be among the nearest neighbours of every other.
            lists.means /= -(np.linalg.norm(lists.means) or 1)
        return cls(source, lists)

    @property
    def kind(self) -> str:
        return self.source.kind

    def suffixes(self) -> list[str]:
        return self.lists.suffixes()

    def encode(self, values: np.ndarray) -> np.ndarray:
        return self.lists.encode(values).astype(np.float32, copy=False)

    def describe(self) -> str:
        return f"{len(self.lists.means):,} numbers from {self.source.title}"
