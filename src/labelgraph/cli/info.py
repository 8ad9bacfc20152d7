"""Show the version, the threads and the vector instructions in use.

examples:
  srun --cpus-per-task 8 labelgraph info
"""

import platform
from argparse import ArgumentParser, Namespace
from importlib.metadata import version


def add_arguments(parser: ArgumentParser) -> None:
    """It has none."""


def run(options: Namespace) -> None:
    from labelgraph._core.threads import available_threads, thread_limits
    from labelgraph._kernels import build_info

    print(f"labelgraph: {version('labelgraph')}")
    print(f"threads: {available_threads()}")
    print("limits:", ", ".join(f"{name} {count}" for name, count in thread_limits().items()))
    print(f"OpenMP: {'yes' if build_info.has_openmp() else 'no'}")
    print(f"vector instructions: {build_info.vector_instructions()}")
    print(f"Python: {platform.python_version()} on {platform.machine()}")
    for package in ("numpy", "scipy", "scikit-learn", "pandas"):
        print(f"{package}: {version(package)}")
