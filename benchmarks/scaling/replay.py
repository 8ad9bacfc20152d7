"""Replays the recorded parts of a job on simulated cores."""

import heapq
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

# Seconds to start a Python thread, and to hand it a part and take the result. Both are about what
# `parallel_map` takes for empty parts on an AMD EPYC.
_THREAD, _PART = 100e-6, 15e-6
# Assumed: seconds for Python's lock to change hands, and for a region to wake each of its threads,
# in Python and in OpenMP.
_HANDOVER, _PYTHON_WAKING, _WAKING = 2e-6, 20e-6, 0.5e-6


class Part(NamedTuple):
    """Seconds with Python's lock and without. They include those of the part's own regions."""

    locked: float
    unlocked: float
    regions: list["Region"]

    def unlocked_on(self, n_threads: int) -> float:
        """The seconds without the lock, if its own regions get so many threads."""
        if n_threads == 1:
            return self.unlocked
        saved = sum(region.work - region.seconds(n_threads) for region in self.regions)
        return max(self.unlocked - saved, 0)


@dataclass
class Region:
    """Parts that may run at once."""

    place: str
    n_threads: int
    is_python: bool
    parts: list[Part] = field(default_factory=list)
    n_unlocks: int = 0

    @property
    def locked(self) -> float:
        return sum(part.locked for part in self.parts)

    @property
    def work(self) -> float:
        return self.locked + sum(part.unlocked for part in self.parts)

    def seconds(self, n_threads: int) -> float:
        """Each part goes to the first free thread, and there waits for its turn with the lock.

        Spare threads are divided equally among the parts, which is less help than they really get.
        """
        if self.is_python:
            free_at = [_PYTHON_WAKING * (1 + thread) for thread in range(n_threads)]
            handling = _PART + _HANDOVER * self.n_unlocks / len(self.parts)
        else:
            free_at, handling = [_WAKING * n_threads] * n_threads, 0
        lock_free_at = end = 0.0
        for part in self.parts:
            lock_free_at = max(lock_free_at, free_at[0]) + part.locked + handling
            done_at = lock_free_at + part.unlocked_on(max(1, n_threads // len(self.parts)))
            end = max(end, done_at)
            heapq.heapreplace(free_at, done_at)
        return end


@dataclass
class Recording:
    """The processor's seconds outside any region, by place, and the regions."""

    n_cores: int
    serial: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    regions: list[Region] = field(default_factory=list)

    def by_place(self) -> pd.DataFrame:
        """The seconds of work at each place, and the seconds that it takes in the replay."""
        lines = [(place, "serial", 0, 0, work, 0, work) for place, work in self.serial.items()]
        lines.append(("starting threads", "Python", 0, 0, 0, 0, _THREAD * self.n_cores))
        for region in self.regions:
            kind = "Python" if region.is_python else "OpenMP"
            figures = 1, len(region.parts), region.work, region.locked
            lines.append((region.place, kind, *figures, region.seconds(region.n_threads)))
        columns = ["place", "kind", "regions", "parts", "work", "locked", "replay"]
        return pd.DataFrame(lines, columns=columns).groupby(["place", "kind"]).sum()
