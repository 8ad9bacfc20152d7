"""A command's findings: those of the fit, and the rows that it asks for next."""

from argparse import Namespace
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core.parameters import seed_of
from labelgraph.advice.findings import LISTED, FitFindings
from labelgraph.advice.next_labels import suggest_labels
from labelgraph.advice.remedies import ON_THE_COMMAND_LINE
from labelgraph.advice.summary import Summary
from labelgraph.guarantee.campaign import Campaign
from labelgraph.guarantee.forecast import Beliefs
from labelgraph.guarantee.standing import Standing
from labelgraph.guarantee.targets import Answers, targets_of
from labelgraph.inference.fit import fit_of
from labelgraph.inference.method_fit import MethodFit
from labelgraph.io.rounds import Rounds


@dataclass(eq=False)
class Findings(FitFindings):
    rounds: Rounds = field(default_factory=Rounds)
    asks_at_random: bool = False

    @classmethod
    def of_a_round(cls, model: Any, options: Namespace, rounds: Rounds) -> "Findings":
        """This also takes the next step to a guarantee, so `rounds` must be saved afterwards."""
        findings = cls(model, options.accept, rounds, options.random)
        if options.guarantee or options.recall:
            targets = targets_of(options.guarantee, dict(options.recall or ()))
            rounds.campaign = rounds.campaign or Campaign(targets, seed_of(model.random_state))
            rounds.campaign.aim_at(targets)
        if rounds.campaign:
            rounds.campaign.next_rows(findings._answers, findings._beliefs)
        return findings

    @cached_property
    def _answers(self) -> Answers:
        return Answers(fit_of(self.model).labels, self.rounds.skipped)

    def _beliefs(self) -> Beliefs:
        return Beliefs.of(self.model, self._answers)

    @cached_property
    def standing(self) -> Standing | None:
        campaign = self.rounds.campaign
        return Standing.of(campaign, self._answers) if campaign else None

    @cached_property
    def results(self) -> pd.DataFrame:
        """A guarantee covers the predictions that were audited, and not the model's newer ones."""
        results = super().results
        if (campaign := self.rounds.campaign) is None:
            return results
        labels = campaign.labels(self._answers, self._beliefs)
        is_same = results["prediction"] == labels
        places = pd.Index(self.model.classes_).get_indexer(labels)
        chances = self.model.label_distributions_[np.arange(len(labels)), places]
        return results.assign(
            prediction=labels,
            confidence=np.where(places < 0, 0, chances),
            accepted=results["accepted"] & is_same,
        )

    @property
    def audited(self) -> dict[str, np.ndarray]:
        """The columns of `results` that a guarantee sets."""
        names = ["prediction", "confidence", "accepted"] if self.rounds.campaign else []
        return {name: self.results[name].to_numpy() for name in names}

    def overview(self, **advice: str) -> str:
        """The fit in a few sentences. `advice` replaces some of the command line's remedies."""
        if self.standing:
            return f"{self.n_labels:,} of {self.n_rows:,} rows have a label.\n{self.standing}"
        return str(Summary.of(self, replace(ON_THE_COMMAND_LINE, **advice)))

    def to_label(self, count: int) -> np.ndarray:
        """The rows to ask for next. One that a person has skipped is never asked for again."""
        campaign, skipped = self.rounds.campaign, self.rounds.skipped
        if campaign and not self.asks_at_random:
            # The exception: only those rows can now bring the target within reach.
            if campaign.is_out_of_reach:
                return np.flatnonzero(self._answers.is_blank)[:count]
            return self._answers.open_among(campaign.queue)[:count]
        if self.asks_at_random:
            rng = np.random.default_rng([self.n_rows, len(self.unlabelled)])
            rows = rng.permutation(self.unlabelled.index)
        elif isinstance(self.fit, MethodFit):
            rows = suggest_labels(self.fit, count + len(skipped))
        else:
            rows = self.model.suggest_labels(count + len(skipped))
        return rows[~np.isin(rows, skipped)][:count]

    @cached_property
    def suggestions(self) -> pd.DataFrame:
        rows = self.unlabelled.loc[self.to_label(LISTED)]
        return rows.filter(regex="^(prediction|confidence)").reset_index()
