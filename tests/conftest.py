"""Test workers share the cores, so only the tests of parallel code get threads by default."""

from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

from labelgraph._core.threads import using_threads

# These test the code that shares out work, or the count of threads itself.
_ON_THREADS = {"cluster", "core", "graph", "kernels", "learning", "linalg"}
_ON_THREADS |= {"test_properties.py", "test_text.py"}


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """BLAS's threads spin while they wait, which makes the dense oracles many times as dear."""
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own)

    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(autouse=True)
def one_thread_for_small_fits(request):
    if request.path.relative_to(Path(__file__).parent).parts[0] in _ON_THREADS:
        yield
    else:
        with using_threads(1):
            yield
