"""Files of format 4, beside what the code that wrote them found."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import labelgraph as lg

FIXTURES = Path(__file__).parent / "format_4"


def test_a_model_remembers_what_it_found_of_its_added_rows():
    model, found = lg.load(FIXTURES / "added.lgz"), np.load(FIXTURES / "added.npz")
    assert_allclose(model.predict_proba(found["new"]), found["predicted"], atol=1e-4)
    assert_allclose(model.results()["confidence"], found["confidence"], atol=1e-6)
    assert_array_equal(model.results()["far_from_labels"], found["far"])


def test_a_model_of_several_groups_of_columns_predicts_as_it_did():
    model, found = lg.load(FIXTURES / "groups.lgz"), pd.read_csv(FIXTURES / "groups.csv")
    assert_allclose(model.predict_proba(found)[:, 1], found["chance"], atol=1e-4)


@pytest.mark.text
def test_a_sentence_model_embeds_as_it_did():
    encoder, found = lg.load(FIXTURES / "sentences.lgz"), np.load(FIXTURES / "sentences.npz")
    assert_allclose(encoder.transform(found["new"].tolist()), found["embedded"], atol=1e-4)
