"""Whole campaigns with a model that never learns, and with a user who keeps changing things."""

import numpy as np
import pytest
from scipy.stats import binom

from labelgraph.guarantee.campaign import Campaign
from labelgraph.guarantee.forecast import Beliefs
from labelgraph.guarantee.standing import Standing
from labelgraph.guarantee.targets import Answers, Target
from labelgraph.labels.classes import Labels
from labelgraph.storage.archive import read_archive, write_archive

N, RISK = 600, 0.2
CLASSES = np.array(["common", "other", "rare"])
ACCURATE, FOUND = Target(None, 0.9), Target("rare", 0.7)


class Job:
    """The model is sure of all rows but the first few, and wrong about `n_hidden` of those."""

    def __init__(self, seed, targets, n_hidden=130, blank_share=0):
        self.rng = rng = np.random.default_rng([seed, 7])
        self.truth = np.where(np.arange(N) < 60, 2, np.arange(N) % 2)
        self.chances = np.eye(3)[self.truth] * 0.997 + 0.001
        self.chances[:70] = 0.3, 0.3, 0.4
        self.truth[rng.choice(np.arange(70, N), n_hidden, replace=False)] = 2
        self.is_blank = rng.random(N) < blank_share
        self.codes, self.asked, self.n_rows = np.full(N, -1), [], N
        self.campaign = Campaign(targets, seed, RISK)

    def beliefs(self):
        chances = self.chances[: self.n_rows]
        return Beliefs(self.answers, chances, lambda _: chances[:, 2], self.suggest_labels)

    def suggest_labels(self, count):
        return np.flatnonzero(self.codes[: self.n_rows] < 0)[:count]

    @property
    def answers(self):
        return Answers(Labels(CLASSES, self.codes[: self.n_rows].copy()), np.array(self.asked, int))

    def run(self, budget=np.inf, batch=N):
        while len(
            rows := self.campaign.next_rows(self.answers, self.beliefs, budget - len(self.asked))
        ):
            self.answer(rows[:batch])
        assert len(set(self.asked)) == len(self.asked) <= budget
        return self

    def answer(self, rows):
        self.codes[rows] = np.where(self.is_blank, -1, self.truth)[rows]
        self.asked += rows.tolist()

    @property
    def standing(self):
        return Standing.of(self.campaign, self.answers)

    @property
    def claims_too_much(self):
        labels, truth = self.campaign.labels(self.answers, self.beliefs), CLASSES[self.truth]
        is_right = (labels == truth) & ~self.is_blank
        rows = {None: slice(None), "rare": (truth == "rare") | self.is_blank}
        claims = self.standing.targets
        return any(is_right[rows[one["class"]]].mean() < one["guaranteed"] - 1e-9 for one in claims)


def plain(seed):
    return Job(seed, [ACCURATE]).run()


def both_targets(seed):
    return Job(seed, [ACCURATE, FOUND]).run()


def some_blanks(seed):
    return Job(seed, [ACCURATE], blank_share=0.02).run()


def a_raised_budget(seed):
    return Job(seed, [ACCURATE]).run(budget=100).run()


def changed_targets(seed):
    job = Job(seed, [Target(None, 0.8)]).run()
    job.campaign.aim_at([ACCURATE, FOUND], RISK)
    return job.run()


def added_rows(seed):
    job = Job(seed, [ACCURATE])
    job.n_rows = N // 2
    job.run().n_rows = N
    assert not job.standing.is_guaranteed
    return job.run()


def corrected_labels(seed):
    job = Job(seed, [FOUND]).run()
    job.truth[:30] = 0
    job.codes[:30] = np.where(job.codes[:30] < 0, -1, 0)
    return job.run()


def begun_again_from_the_answers(seed):
    job = Job(seed, [Target(None, 0.8)]).run()
    job.campaign = Campaign([ACCURATE], seed, RISK)
    return job.run()


STORIES = [plain, both_targets, some_blanks, a_raised_budget, changed_targets, added_rows]
STORIES += [corrected_labels, begun_again_from_the_answers]


@pytest.mark.parametrize("story", STORIES)
@pytest.mark.parametrize("n_runs", [3, pytest.param(60, marks=pytest.mark.slow)])
def test_the_final_labels_keep_the_promise(story, n_runs):
    jobs = [story(seed) for seed in range(n_runs)]
    assert all(job.standing.is_guaranteed for job in jobs)
    assert np.mean([len(job.asked) for job in jobs]) < 0.95 * N
    assert sum(job.claims_too_much for job in jobs) <= binom.isf(0.001, n_runs, RISK)
    assert all(0 < job.campaign.share_of_risk_left < 1 for job in jobs)


@pytest.mark.parametrize("budget", [0, 5, 40, 150])
def test_what_a_small_budget_claims_is_true(budget):
    jobs = [Job(seed, [Target(None, 0.98)]).run(budget) for seed in range(15)]
    assert all(len(job.asked) == budget and job.standing.n_more_questions > 0 for job in jobs)
    assert not any(job.standing.is_guaranteed for job in jobs)
    assert sum(job.claims_too_much for job in jobs) <= binom.isf(0.001, 15, RISK)
    if budget == 5:
        assert "audited yet" in str(jobs[0].standing)
    if budget == 150:
        assert all(job.standing.targets[0]["guaranteed"] > 0.6 for job in jobs)


def test_the_size_of_the_batches_changes_nothing():
    whole, single = (Job(0, [ACCURATE, FOUND]).run(batch=batch) for batch in (N, 7))
    assert single.asked == whole.asked[: len(single.asked)]
    assert len(whole.asked) - len(single.asked) < 20


def test_it_may_be_stored_at_any_step(tmp_path):
    job, path = Job(0, [ACCURATE, FOUND]), tmp_path / "state.lgz"
    while len(rows := job.campaign.next_rows(job.answers, job.beliefs)):
        write_archive(path, job.campaign)
        job.campaign = read_archive(path)
        job.answer(rows)
    assert job.asked == both_targets(0).asked


def test_too_many_blanks_end_the_questions_early():
    job = Job(0, [ACCURATE], blank_share=0.4).run()
    assert (job.standing.is_guaranteed, job.standing.n_more_questions) == (False, None)
    assert len(job.asked) < N / 2


def test_an_overconfident_model_does_not_repeat_a_failing_audit():
    n, n_audits = 20_000, []
    doubts = np.linspace(0, 1, n) ** 5 / 2
    beliefs = np.column_stack([1 - doubts, doubts])
    for seed in range(5):
        truth = 1 * (np.random.default_rng(seed).random(n) < 1.8 * doubts)
        codes, campaign = np.full(n, -1), Campaign([ACCURATE], seed)

        def answers(codes=codes):
            return Answers(Labels(CLASSES[:2], codes.copy()), np.flatnonzero(codes >= 0))

        while len(rows := campaign.next_rows(answers(), lambda: Beliefs(answers(), beliefs))):
            codes[rows] = truth[rows]
        assert campaign.holds(answers())
        # The first audit leaves a tenth of the risk, and each later one half of that.
        n_audits.append(1 + np.log2(0.1 / campaign.share_of_risk_left))
    assert np.mean(n_audits) < 2.5, n_audits
