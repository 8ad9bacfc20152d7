"""Replays the recorded parts of a job on simulated cores."""

import heapq
from collections import defaultdict
from dataclasses import dataclass, field

import pandas as pd

# Seconds to start a Python thread, and to hand it a part and take the result. Both are about what
# `parallel_map` takes for empty parts on an AMD EPYC.
_THREAD, _PART = 100e-6, 15e-6
# Assumed: seconds for Python's lock to change hands, and for an OpenMP loop to wake each thread.
_HANDOVER, _WAKING = 2e-6, 0.5e-6


@dataclass
class Region:
    """Parts that may run at once. Each has its seconds with Python's lock, and those without."""

    place: str
    n_threads: int
    is_python: bool
    parts: list[tuple[float, float]] = field(default_factory=list)
    n_unlocks: int = 0

    def seconds(self) -> float:
        """Each part goes to the first free thread, and there waits for its turn with the lock."""
        if self.is_python:
            free_at = [_THREAD * (1 + thread) for thread in range(self.n_threads)]
            handling = _PART + _HANDOVER * self.n_unlocks / len(self.parts)
        else:
            free_at, handling = [_WAKING * self.n_threads] * self.n_threads, 0
        lock_free_at = end = 0.0
        for locked, unlocked in self.parts:
            lock_free_at = max(lock_free_at, free_at[0]) + locked + handling
            end = max(end, lock_free_at + unlocked)
            heapq.heapreplace(free_at, lock_free_at + unlocked)
        return end


@dataclass
class Recording:
    """The processor's seconds outside any region, by place, and the regions."""

    serial: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    regions: list[Region] = field(default_factory=list)

    def by_place(self) -> pd.DataFrame:
        """The seconds of work at each place, and the seconds that it takes in the replay."""
        lines = [(place, "serial", 0, 0, work, 0, work) for place, work in self.serial.items()]
        for region in self.regions:
            locked, unlocked = map(sum, zip(*region.parts, strict=True))
            kind = "Python" if region.is_python else "OpenMP"
            figures = 1, len(region.parts), locked + unlocked, locked, region.seconds()
            lines.append((region.place, kind, *figures))
        columns = ["place", "kind", "regions", "parts", "work", "locked", "replay"]
        return pd.DataFrame(lines, columns=columns).groupby(["place", "kind"]).sum()
