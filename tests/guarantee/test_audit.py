"""The audit alone, on errors that are placed by hand, in thousands of seeded runs."""

import numpy as np
import pytest
from scipy.stats import binom

from labelgraph.guarantee.audit import Audit, Marks, cheapest

N, ALLOWANCE, RISK, RUNS = 1000, 50, 0.05, 2000
PLACES = np.arange(N)
NONE, ALL = np.zeros(N, bool), np.ones(N, bool)
# What the model believes: few errors, and all among its last rows.
DOUBTS = 0.5 * (PLACES / N) ** 6
ERRORS = {
    "as believed": np.random.default_rng(0).random(N) < DOUBTS * 2,
    "confidently wrong": ALL,
    "hidden among the surest rows": PLACES <= ALLOWANCE,
    "spread evenly": PLACES % 9 == 0,
}


def drawn(design, seed):
    is_drawn = np.random.default_rng(seed).random(N) < design.chance
    return Audit(PLACES, is_drawn, design.chance, design.stop, 1)


def row_by_row(audit, is_error):
    """The rows that are never asked, as the rule is told."""
    found, left = 0, []
    for row in PLACES:
        if found == audit.stop:
            break
        if audit.is_drawn[row]:
            found += is_error[row]
        else:
            left.append(row)
    return left


@pytest.mark.parametrize("name", ERRORS)
def test_it_misses_as_often_as_the_risk_allows_and_no_more(name):
    design, is_error, misses = cheapest(DOUBTS, ALLOWANCE, RISK), ERRORS[name], 0
    for audit in (drawn(design, seed) for seed in range(RUNS)):
        rows, most = audit.passed(Marks(audit.is_drawn, is_error & audit.is_drawn, NONE), RISK)
        assert most <= ALLOWANCE
        misses += is_error[rows].sum() > ALLOWANCE
    assert misses <= binom.isf(0.001, RUNS, RISK)
    if is_error.sum() >= ALLOWANCE + design.stop:
        assert misses >= binom.ppf(0.001, RUNS, RISK)


@pytest.mark.parametrize("n_errors", [15, 30, 45])
def test_the_lower_bound_of_an_audit_that_finds_little_keeps_to_the_risk(n_errors):
    design, is_error, misses = cheapest(DOUBTS, ALLOWANCE, RISK), n_errors > PLACES, 0
    for audit in (drawn(design, seed) for seed in range(RUNS // 2)):
        most = audit.most_errors(Marks(audit.is_drawn, is_error & audit.is_drawn, NONE), RISK)
        misses += (is_error & ~audit.is_drawn).sum() > most
    assert misses <= binom.isf(0.001, RUNS // 2, RISK)


@pytest.mark.parametrize("name", ERRORS)
def test_a_whole_sample_at_once_passes_what_one_row_at_a_time_does(name):
    design, is_error = cheapest(DOUBTS, ALLOWANCE, RISK), ERRORS[name]
    for seed in range(30):
        audit = drawn(design, seed)
        marks = Marks(audit.is_drawn, is_error & audit.is_drawn, NONE)
        assert audit.passed(marks, RISK)[0].tolist() == row_by_row(audit, is_error)
        # An unfinished audit never claims more.
        some = audit.is_drawn & (np.random.default_rng([seed, 1]).random(N) < 0.9)
        unfinished = audit.most_errors(Marks(some, is_error & some, NONE), RISK)
        assert unfinished >= audit.most_errors(marks, RISK)


@pytest.mark.parametrize("allowance", [0, 1, 7, 300])
@pytest.mark.parametrize("risk", [0.2, 0.05, 1e-6])
def test_no_smaller_sample_would_keep_to_the_risk(allowance, risk):
    chance, stop, _ = cheapest(DOUBTS, allowance, risk)
    # A miss is fewer than `stop` draws among the first errors.
    missing = binom.cdf(stop - 1, allowance + stop, [chance, 0.999 * chance])
    assert missing[0] <= risk < missing[1]


def test_the_forecast_is_near_the_questions_under_the_model_s_own_chances():
    design, rng = cheapest(DOUBTS, ALLOWANCE, RISK), np.random.default_rng(1)
    passed = [
        len(row_by_row(drawn(design, seed), rng.random(N) < DOUBTS)) for seed in range(2, 202)
    ]
    assert N - np.mean(passed) == pytest.approx(design.questions, rel=0.1)


def test_an_audit_that_later_answers_refute_claims_nothing():
    audit = drawn(cheapest(DOUBTS, ALLOWANCE, RISK), 0)
    is_error = ~audit.is_drawn & (PLACES < 200)
    marks = Marks(audit.is_drawn | is_error, is_error, NONE)
    assert audit.most_errors(marks, RISK) == np.count_nonzero(~marks.is_answered)
