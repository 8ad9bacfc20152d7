"""Labels that are held out together."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from labelgraph.labels.holdout import Holdout


@pytest.mark.parametrize("seed", range(5))
def test_folds_hold_every_label_once_and_never_split_a_group(seed):
    rng = np.random.default_rng(seed)
    given, groups = rng.integers(4, size=60), rng.integers(25, size=60)
    holdout = Holdout(given, groups)
    for folds in (holdout.dealt(7, rng), holdout.for_refits(10), holdout.blocks):
        assert_array_equal(np.sort(np.concatenate(folds)), np.arange(60))
        assert sum(len(set(groups[fold])) for fold in folds) == len(set(groups))


def test_equal_classes_lose_one_label_each_and_random_ones_a_single_label():
    given = np.random.default_rng(0).permutation(np.arange(21) % 7)
    assert [sorted(given[block]) for block in Holdout(given, None).blocks] == [[*range(7)]] * 3
    assert Holdout(np.random.default_rng(0).integers(7, size=21), None).blocks is None
