"""Runs a job on one thread as if it had many, and times each part of each parallel region.

The times are the thread's own, so other work on the machine changes them little.
"""

import ctypes
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from inspect import currentframe
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time, thread_time
from types import FrameType
from typing import Any
from unittest import mock

import labelgraph
from benchmarks.scaling.replay import Part, Recording, Region
from labelgraph._core import threads

_PACKAGE = f"{Path(labelgraph.__file__).parent}{os.sep}"
# Time in these is put down to their callers.
_PLUMBING = {"parallel_map", "each_block", "by_blocks", "run_parts", "in_chunks", "track"}
_REPORT = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_double), ctypes.c_long, ctypes.c_int)


@contextmanager
def preloading() -> Iterator[None]:
    """Processes that start meanwhile can `record`. It needs Linux, and kernels built by GCC."""
    with TemporaryDirectory() as folder:
        source, shim = Path(__file__).with_name("shim.c"), Path(folder, "shim.so")
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", source, "-o", shim, "-ldl"], check=True)
        with mock.patch.dict(os.environ, LD_PRELOAD=str(shim)):
            yield


def _is_ours(frame: FrameType) -> bool:
    return frame.f_code.co_filename.startswith(_PACKAGE) and frame.f_code.co_name not in _PLUMBING


def _place(frame: FrameType | None) -> str:
    """The innermost line of the package."""
    while frame and not _is_ours(frame):
        frame = frame.f_back
    if frame is None:
        return "outside the package"
    code = frame.f_code
    return f"{code.co_filename.removeprefix(_PACKAGE)}:{frame.f_lineno} {code.co_name}"


class _Recorder:
    def __init__(self, n_cores: int) -> None:
        # Calls through PyDLL keep Python's lock.
        self.shim = ctypes.PyDLL(os.environ["LD_PRELOAD"])
        self.shim.unlocked_seconds.restype = ctypes.c_double
        if not self.shim.n_unlocks():
            raise RuntimeError("The replay needs a Python that was built with --enable-shared.")
        self.recording, self.place, self.since = Recording(n_cores), _place(None), thread_time()
        # Where a new region is noted: in the recording, or in the part that is running.
        self.n_cores, self.regions = n_cores, self.recording.regions

    def end_serial(self, now: float) -> None:
        if self.regions is self.recording.regions:
            self.recording.serial[self.place] += now - self.since

    def trace(self, frame: FrameType, event: str, _: object) -> Callable | None:
        if not _is_ours(frame):
            return None
        self.end_serial(thread_time())
        self.place = _place(frame.f_back if event == "return" else frame)
        self.since = thread_time()
        return self.trace

    def openmp_loop(self, times: Any, n_parts: int, n_threads: int) -> None:
        self.end_serial(times[0])
        parts = [Part(0.0, end - start, []) for start, end in pairwise(times[: n_parts + 1])]
        self.regions.append(Region(_place(currentframe()), n_threads, False, parts))
        self.since = thread_time()

    def shared(self, pool: object, work: Callable, items: list) -> Iterator:
        """What the caller does between two results counts as serial."""
        region = Region(_place(currentframe()), self.n_cores, True)
        self.regions.append(region)
        for item in items:
            self.end_serial(thread_time())
            tracer, outer, self.regions = sys.gettrace(), self.regions, []
            sys.settrace(None)
            before, n_before = self.shim.unlocked_seconds(), self.shim.n_unlocks()
            start = thread_time()
            result = copy_context().run(threads._as_a_part, pool, partial(work, item))  # noqa: SLF001
            seconds, unlocked = thread_time() - start, self.shim.unlocked_seconds() - before
            region.parts.append(Part(seconds - unlocked, unlocked, self.regions))
            region.n_unlocks += self.shim.n_unlocks() - n_before
            self.regions = outer
            sys.settrace(tracer)
            self.since = thread_time()
            yield result


def record(job: Callable[[], Any], n_cores: int, by_line: bool) -> tuple[Recording, Any]:
    """The job's times and its result. Following each line slows the loops of Python a little."""
    recorder, elsewhere = _Recorder(n_cores), process_time() - thread_time()
    report, hook = _REPORT(recorder.openmp_loop), ctypes.c_void_p.in_dll(recorder.shim, "report")
    with mock.patch.object(threads, "_shared", recorder.shared), threads.using_threads(n_cores):
        hook.value = ctypes.cast(report, ctypes.c_void_p).value
        sys.settrace(recorder.trace if by_line else None)
        try:
            recorder.since = thread_time()
            result = job()
            recorder.end_serial(thread_time())
        finally:
            sys.settrace(None)
            hook.value = None
    recorder.recording.serial["other libraries' threads"] = (
        process_time() - thread_time() - elsewhere
    )
    return recorder.recording, result
