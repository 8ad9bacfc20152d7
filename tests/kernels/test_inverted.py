"""The inverted lists' kernel checks its operands. `make test-sanitize` runs these under ASan."""

import pickle

import numpy as np
import pytest

from labelgraph._kernels.inverted import Postings

LARGEST = np.iinfo(np.int32).max


def table(**changes):
    """The rows (2, 0), (1, 3) and (0, 0). The first column has two tiers."""
    parts = {
        "indptr": np.int64([0, 1, 3, 3]),
        "indices": np.int32([0, 0, 1]),
        "values": np.float64([2, 1, 3]),
        "tier_starts": np.int64([0, 1, 2, 3]),
        "rows": np.int32([0, 1, 1]),
        "weights": np.float64([2, 1, 3]),
        "first_tier": np.int64([0, 2, 3]),
        "top_level": np.int32([1, 1]),
        "half_lengths": np.float64([2, 5, 0]),
        "by_length": np.int32([2, 0, 1]),
    }
    return Postings(**parts | {name: np.array(v, parts[name].dtype) for name, v in changes.items()})


def ask(postings, indptr=(0, 2), indices=(0, 1), values=(1, 3), levels=(0, 0), sizes=(9, 1, 1)):
    query = np.int64(indptr), np.int32(indices), np.float64(values), np.int32(levels)
    return postings.shortlist(*query, *sizes)


def test_the_sound_table_answers():
    assert ask(table()).tolist() == ask(pickle.loads(pickle.dumps(table()))).tolist() == [[1]]
    assert sorted(ask(table(), sizes=(9, 5, 5))[0]) == [-1, -1, 0, 1, 2]
    assert ask(table(), (0, 0), (), (), ()).tolist() == [[2]]
    assert ask(table(), (0,), (), (), ()).shape == (0, 1)


@pytest.mark.parametrize(
    "changes",
    [
        {"indptr": [0, 1, 3]},
        {"indptr": [0, 4, 3, 3]},
        {"indices": [0, 0, 2]},
        {"values": [2, 1]},
        {"tier_starts": [0, 1, 2, 4]},
        {"tier_starts": []},
        {"rows": [0, 1, 3]},
        {"rows": [0, -1, 1]},
        {"weights": [2, 1]},
        {"first_tier": [0, 2, 4]},
        {"first_tier": [0, 3]},
        {"top_level": [1]},
        {"half_lengths": []},
        {"by_length": [2, 0]},
        {"by_length": [3, 0, 1]},
    ],
    ids=str,
)
def test_a_malformed_table_is_refused(changes):
    with pytest.raises(ValueError, match="Malformed"):
        table(**changes)


@pytest.mark.parametrize(
    "changes",
    [
        {"indptr": (0, 3)},
        {"indptr": ()},
        {"indices": (0, 2)},
        {"indices": (-1, 1)},
        {"values": (1,)},
        {"levels": (0,)},
        {"sizes": (-1, 1, 1)},
        {"sizes": (9, 1, 2)},
        {"sizes": (9, 0, 0)},
    ],
    ids=str,
)
def test_a_malformed_query_is_refused(changes):
    with pytest.raises(ValueError, match="Malformed"):
        ask(table(), **changes)


@pytest.mark.parametrize("budget", [0, 1, 2, 3])
@pytest.mark.parametrize("level", [-LARGEST, 0, LARGEST])
@pytest.mark.parametrize("value", [1, np.nan, np.inf])
def test_wild_levels_and_values_stay_in_bounds(budget, level, value):
    postings = table(top_level=[level, -level])
    found = ask(postings, values=(value, -value), levels=(level, 0), sizes=(budget, 2, 2))
    assert set(found.flat) <= {-1, 0, 1, 2}
