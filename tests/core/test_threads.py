"""Work that is shared among threads, where a part may have parts of its own."""

import threading

import pytest

from labelgraph._core.threads import n_threads, parallel_map, parts_may_overlap, using_threads

# Only a fault makes a test wait for so many seconds.
_PATIENCE = 60


def _nested(depth, start=0):
    if depth == 0:
        return [start]
    parts = parallel_map(lambda at: _nested(depth - 1, 4 * start + at), range(4))
    return [number for part in parts for number in part]


@pytest.mark.parametrize("count", [1, 2, 7])
def test_parts_of_parts_come_back_in_order(count):
    with using_threads(count):
        assert _nested(4) == list(range(256))


def test_a_free_thread_helps_with_the_parts_of_a_part():
    both = threading.Barrier(2, timeout=_PATIENCE)

    def outer(has_parts):
        return sorted(parallel_map(lambda _: both.wait(), range(2))) if has_parts else None

    with using_threads(2):
        assert list(parallel_map(outer, [True, False])) == [[0, 1], None]


@pytest.mark.parametrize("count", [1, 2])
def test_a_part_is_told_if_its_own_parts_need_locks(count):
    with using_threads(count):
        assert list(parallel_map(lambda _: parts_may_overlap(), range(2))) == [count > 1] * 2


def test_no_more_threads_work_than_were_asked_for_and_none_outlives_the_call():
    def inner(_):
        return threading.current_thread(), n_threads()

    with using_threads(3):
        parts = parallel_map(lambda _: list(parallel_map(inner, range(50))), range(20))
        threads, counts = zip(*(pair for part in parts for pair in part), strict=True)
    assert len(set(threads)) <= 3
    assert set(counts) == {1}
    assert not any(thread.is_alive() for thread in threads)


@pytest.mark.parametrize("faulty", [0, 9])
def test_an_error_in_a_part_of_a_part_reaches_the_caller_and_the_threads_go_on(faulty):
    def outer(_):
        return list(parallel_map(lambda at: 1 / (at - faulty), range(10)))

    with using_threads(2):
        with pytest.raises(ZeroDivisionError):
            list(parallel_map(outer, range(5)))
        assert _nested(2) == list(range(16))
