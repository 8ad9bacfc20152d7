"""The last release as a peer. It is built once, from this repository's own history."""

import os
import pickle
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.data import CACHE
from benchmarks.runner import THREAD_VARIABLES

COMMIT = "1a22218"
# A row of the speed table that has this name is run by the release.
NAME = f"release {COMMIT}"
_ROOT = Path(__file__).parents[2]


def installed() -> Path:
    """The folder from which the release can be imported."""
    folder = CACHE / f"release-{COMMIT}-{sys.implementation.cache_tag}"
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=CACHE) as scratch:
            archive, built = Path(scratch, "release.tar"), Path(scratch, "built")
            export = ["git", "archive", "--prefix=release/", f"--output={archive}", COMMIT]
            subprocess.run(export, cwd=_ROOT, check=True)
            install = ["pip", "install", "--quiet", "--no-deps", f"--target={built}", archive]
            subprocess.run([sys.executable, "-m", *install], check=True)
            shutil.move(built, folder)
    return folder


def isolated(work: Callable, *arguments: Any, limit: float, threads: int = 1) -> Any:
    """As `runner.isolated`, but `labelgraph` is the release. The work's module must suit both."""
    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads))
    environment["PYTHONPATH"] = os.pathsep.join([str(installed()), str(_ROOT)])
    with TemporaryDirectory() as scratch:
        exchange = Path(scratch, "job")
        exchange.write_bytes(pickle.dumps((work, arguments)))
        command = [sys.executable, "-m", __name__, str(exchange)]
        try:
            subprocess.run(command, env=environment, timeout=limit, check=True)
        except subprocess.TimeoutExpired:
            return None
        return pickle.loads(exchange.read_bytes())


def _answer(exchange: Path) -> None:
    import labelgraph

    if not Path(labelgraph.__file__).is_relative_to(installed()):
        raise ImportError(f"{labelgraph.__file__} hides the release.")
    work, arguments = pickle.loads(exchange.read_bytes())
    exchange.write_bytes(pickle.dumps(work(*arguments)))


if __name__ == "__main__":
    _answer(Path(sys.argv[1]))
