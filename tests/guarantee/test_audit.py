"""The audit alone, on errors that are placed by hand, in thousands of seeded runs."""

import numpy as np
import pytest
from scipy.stats import binom

from labelgraph.guarantee.audit import Audit, Marks, cheapest, least_chance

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


def coins(seed):
    return np.random.default_rng(seed).random(N)


def drawn(stop, seed):
    return Audit.of(PLACES, coins(seed), least_chance(stop, ALLOWANCE, RISK), stop, 1)


def marks_of(is_answered, is_error):
    return Marks(is_answered, is_error & is_answered, NONE)


def row_by_row(audit, seed, is_error):
    """The rows that are drawn and those that are passed, as the rule is told."""
    found, asked, left = 0, [], []
    for row, coin in enumerate(coins(seed)):
        if found == 3 * audit.stop:
            break
        if coin / (1 - coin) < 2 ** (found // audit.stop) * audit.chance / (1 - audit.chance):
            asked.append(row)
            found += is_error[row]
        else:
            left.append(row)
    return asked, left


def chance_of_a_miss(chance, stop, allowance):
    """Before each error that is passed, the chance of having found 0, 1, … errors so far."""
    odds = chance / (1 - chance) * np.repeat([1, 2, 4], stop)
    by_found, rates = np.eye(3 * stop)[0], odds / (1 + odds)
    for _ in range(allowance + 1):
        for found in range(1, 3 * stop):
            by_found[found] += by_found[found - 1] * rates[found - 1]
        by_found *= 1 - rates
    return by_found.sum()


def finished(audit, is_error):
    """The marks once the audit calls for no more rows, and the waves of questions that it took."""
    is_answered, n_waves = NONE.copy(), 0
    while not is_answered[rows := audit.drawn(marks_of(is_answered, is_error))].all():
        is_answered[rows], n_waves = True, n_waves + 1
    return marks_of(is_answered, is_error), n_waves


@pytest.mark.parametrize("stop", [1, 4])
@pytest.mark.parametrize("name", ERRORS)
def test_it_misses_as_often_as_the_risk_allows_and_no_more(name, stop):
    is_error, misses = ERRORS[name], 0
    for audit in (drawn(stop, seed) for seed in range(RUNS)):
        marks = finished(audit, is_error)[0]
        rows, most = audit.passed(marks, RISK)
        assert most <= ALLOWANCE
        misses += is_error[rows].sum() > ALLOWANCE
    assert misses <= binom.isf(0.001, RUNS, RISK)
    if is_error.sum() >= ALLOWANCE + 3 * stop:
        assert misses >= binom.ppf(0.001, RUNS, RISK)


@pytest.mark.parametrize("n_errors", [15, 30, 45, 55])
def test_the_lower_bound_of_an_audit_that_finds_little_keeps_to_the_risk(n_errors):
    is_error, misses = n_errors > PLACES, 0
    for audit in (drawn(4, seed) for seed in range(RUNS // 2)):
        marks = finished(audit, is_error)[0]
        misses += (is_error & ~marks.is_answered).sum() > audit.most_errors(marks, RISK)
    assert misses <= binom.isf(0.001, RUNS // 2, RISK)


@pytest.mark.parametrize("name", ERRORS)
def test_three_waves_ask_and_pass_what_one_row_at_a_time_does(name):
    is_error = ERRORS[name]
    for seed in range(30):
        audit = drawn(3, seed)
        (marks, n_waves), (asked, left) = (
            finished(audit, is_error),
            row_by_row(audit, seed, is_error),
        )
        assert n_waves <= 3
        assert audit.passed(marks, RISK)[0].tolist() == left
        # A row after the end must be asked anyway.
        assert [row for row in PLACES[marks.is_answered] if row <= max(asked + left)] == asked
        # An unfinished audit never claims more.
        some = marks.is_answered & (np.random.default_rng([seed, 1]).random(N) < 0.9)
        assert {*audit.passed(marks_of(some, is_error), RISK)[0]} <= {*left}
        assert audit.most_errors(marks_of(some, is_error), RISK) >= audit.most_errors(marks, RISK)


@pytest.mark.parametrize("allowance", [0, 1, 7, 300])
@pytest.mark.parametrize("stop", [1, 9])
@pytest.mark.parametrize("risk", [0.2, 0.05, 1e-6])
def test_no_smaller_sample_would_keep_to_the_risk(allowance, stop, risk):
    chance = least_chance(stop, allowance, risk)
    assert chance_of_a_miss(chance, stop, allowance) <= risk
    assert chance_of_a_miss(0.999 * chance, stop, allowance) > risk


def test_the_forecast_is_near_the_questions_under_the_model_s_own_chances():
    design, rng = cheapest(DOUBTS, ALLOWANCE, RISK), np.random.default_rng(1)
    passed = [
        len(row_by_row(drawn(design.stop, seed), seed, rng.random(N) < DOUBTS)[1])
        for seed in range(2, 202)
    ]
    assert N - np.mean(passed) == pytest.approx(design.questions, rel=0.1)
    assert design.n_drawn == pytest.approx(N * drawn(design.stop, 0).chance, rel=0.01)


def test_an_audit_that_later_answers_refute_claims_nothing():
    audit = drawn(4, 0)
    is_error = (audit.stages > 0) & (PLACES < 200)
    marks = marks_of((audit.stages == 0) | is_error, is_error)
    assert audit.most_errors(marks, RISK) == np.count_nonzero(~marks.is_answered)
