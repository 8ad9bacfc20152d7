"""Labels that are held out together."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from labelgraph._core.holdout import Holdout
from labelgraph.inference.matern import Regression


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


def test_the_closed_form_for_blocks_equals_refits():
    rng = np.random.default_rng(0)
    rows, targets = rng.standard_normal((12, 20)), np.eye(3)[np.arange(12) % 3]
    gram, blocks = rows @ rows.T, [np.arange(5), np.array([5]), np.arange(6, 12)]
    held_out = Regression(gram, targets, 0.1, blocks).held_out
    kernel = gram / gram.diagonal().mean() + 1
    for block in blocks:
        rest = np.delete(np.arange(12), block)
        weights = np.linalg.solve(kernel[rest][:, rest] + 0.1 * np.eye(len(rest)), targets[rest])
        assert_allclose(held_out[block], kernel[block][:, rest] @ weights, atol=1e-10)
