import numpy as np
import pandas as pd
import pytest

from labelgraph._core.alignment import align


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("form", [list, np.array, pd.Series, lambda ids: pd.DataFrame([ids] * 2).T])
def test_ids_are_paired_as_a_plain_search_pairs_them(seed, form):
    rng = np.random.default_rng(seed)
    ids, wanted = (rng.integers(8, size=rng.integers(1, 7)).tolist() for _ in range(2))
    unused, positions = list(ids), []
    for one in wanted:
        positions.append(unused.index(one) if one in unused else -1)
        if one in unused:
            unused[positions[-1]] = None
    found = align(form(ids), form(wanted))
    assert found.positions.tolist() == positions
    assert found.is_unknown.tolist() == [one not in wanted for one in ids]
    assert found.is_repeated.tolist() == [one in ids[:at] for at, one in enumerate(ids)]
    assert found.is_shared.tolist() == [wanted.count(one) > 1 for one in ids]


def test_a_number_is_not_its_text():
    assert align([1, "2", (3, 4)], ["1", "2", (3, 4)]).positions.tolist() == [-1, 1, 2]
    assert align([], ["a"]).is_missing.all()
