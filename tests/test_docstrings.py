"""Runs the example of every public docstring."""

import doctest

import matplotlib
import pytest
from matplotlib import pyplot

from tests.public_api import distinct_public_objects

OBJECTS = distinct_public_objects()


@pytest.mark.parametrize("name", OBJECTS)
def test_the_example_runs_and_prints_what_it_says(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    example = doctest.DocTestParser().get_doctest(OBJECTS[name].__doc__, {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    pyplot.close("all")
    assert attempted > 0
    assert failed == 0
