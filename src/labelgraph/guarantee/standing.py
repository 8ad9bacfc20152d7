"""What holds so far, for a program and in words."""

from dataclasses import dataclass
from typing import Any

from labelgraph._core.frames import counted
from labelgraph.guarantee.campaign import Campaign
from labelgraph.guarantee.targets import Answers


@dataclass(frozen=True)
class Standing:
    is_guaranteed: bool
    risk: float
    # For each target: its `class` or None, the `target`, and the share that is `guaranteed`.
    targets: list[dict[str, Any]]
    n_unanswered: int
    # None if the rows with no answer rule the targets out.
    n_more_questions: int | None
    is_audited: bool

    @classmethod
    def of(cls, campaign: Campaign, answers: Answers) -> "Standing":
        targets = [
            {
                "class": one.label,
                "target": one.share,
                "guaranteed": float(one.reached(answers, campaign.most_errors(one, answers))),
            }
            for one in campaign.targets
        ]
        more = None if campaign.is_out_of_reach else campaign.n_expected(answers)
        holds, is_audited = campaign.holds(answers), bool(campaign.audits)
        return cls(holds, campaign.risk, targets, answers.n_blank, more, is_audited)

    def __str__(self) -> str:
        lines = ["The guarantee holds." if self.is_guaranteed else "The guarantee does not hold."]
        if self.is_audited or self.is_guaranteed:
            lines += map(_claim, self.targets)
            lines.append(f"The risk that this is false is at most {100 * self.risk:g}%.")
        else:
            lines.append("No prediction has been audited yet.")
        if self.n_unanswered:
            rows = counted(
                self.n_unanswered, "row got no answer, and counts", "rows got no answer, and count"
            )
            lines.append(f"{rows} as wrong.")
        if self.n_more_questions is None:
            lines.append("That is too many for the target. Label those rows, or lower it.")
        elif not self.is_guaranteed:
            more = counted(int(float(f"{self.n_more_questions:.2g}")), "more question")
            lines.append(f"It needs roughly {more}, and fewer if the model improves.")
        return "\n".join(lines)


def _claim(target: dict[str, Any]) -> str:
    # Rounded down, since it is a bound.
    share = int(1000 * target["guaranteed"] + 1e-9) / 10
    what = "labels agree with the answers that you would get"
    if target["class"] is not None:
        what = f"rows of the class {target['class']!r} have been found"
    return f"At least {share:g}% of the {what}; the target is {100 * target['target']:g}%."
