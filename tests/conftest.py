from dataclasses import replace

import pytest

from labelgraph.auto import effort, supervised
from labelgraph.regression import models


@pytest.fixture
def brief_fits(monkeypatch):
    """GraphClassifier takes every step, but fewer times: for tests of many fits on tiny input."""
    brief = replace(effort.EFFORTS["medium"], learning_folds=2, learning_rounds=1)
    monkeypatch.setitem(effort.EFFORTS, "medium", brief)
    monkeypatch.setattr(supervised, "_TREES", 30)
    monkeypatch.setattr(models, "_TREES", 10)
