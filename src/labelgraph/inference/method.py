"""What a method is: a graph and targets go in, and scores and held-out scores come out.

A method is a small frozen object with only its mathematics. It knows nothing of classes' names, of
decisions or of estimators.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

import numpy as np
from scipy.special import softmax

from labelgraph.labels.targets import Targets
from labelgraph.linalg.damped import ClampedSystem
from labelgraph.linalg.system import Solver
from labelgraph.linalg.walk import Walk

Value = TypeVar("Value")

# A row beyond a method's reach leans this little to its class, so that it shows no confidence.
_FAINT_LEAN = 0.01


@dataclass(eq=False)
class Solution:
    scores: np.ndarray
    n_iter: int
    residual: float
    # Non-negative rows in the proportions of the scores, for methods whose scores can underflow.
    evidence: np.ndarray | None = None
    importance: np.ndarray | None = None
    # The scores of the anchors, for the one method that predicts new rows from those.
    anchor_scores: np.ndarray | None = None
    # Something that a user must be warned of.
    caveat: str | None = None
    # The method's own set-up, for its folds to reuse.
    system: Any = None


@dataclass(eq=False)
class Folds:
    """Leave-one-out. Row t of `scores` and of `masses` is from the fit without target t."""

    scores: np.ndarray
    # The column sums over each fold's unlabelled rows, if they were asked for.
    masses: np.ndarray | None
    # Gives non-negative rows in the proportions of the mean over folds. That may cost a solve.
    mean: Callable[[], np.ndarray]
    exact: bool
    # Marks the folds that only a refit gets right.
    doubtful: np.ndarray | None = None


@dataclass(eq=False)
class Task:
    """A graph and its targets, with the work that the methods on them share."""

    graph: Any
    targets: Targets
    # After an update of the targets, the scores from before it, for solves to start from.
    start: np.ndarray | None = None
    # Work that still serves when the targets have changed, such as a kernel's columns.
    lasting: dict[Hashable, Any] = field(default_factory=dict, repr=False)
    _shared: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @property
    def walk(self) -> Walk:
        return self.graph.walk

    def shared(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]

    def solution(self, method: "Method") -> Solution:
        return self.shared(method, lambda: method.solve(self))

    def updated(self, targets: Targets, start: np.ndarray | None = None) -> "Task":
        """The same graph with other targets."""
        return Task(self.graph, targets, start, dict(self.lasting))

    def unit_at(self, row: int) -> np.ndarray:
        """A column over all rows, with 1 at one of them."""
        return (np.arange(self.targets.n_rows) == row).astype(float)[:, None]

    def without(self, positions: Any) -> "Task":
        return Task(self.graph, self.targets.without(positions))


def first_meetings(task: Task, row: int, damping: float, solver: Solver) -> np.ndarray:
    """The chance that a walk from a row, which goes on with chance `damping`, meets each target."""
    system, unit = ClampedSystem(task.walk, task.targets.rows, damping, solver), task.unit_at(row)
    chances = unit[system.rows] + system.entering.T @ system.linear.solve_transposed(unit)
    return np.maximum(chances[:, 0], 0)


def lean_faint_rows(
    task: Task, evidence: np.ndarray, signal: np.ndarray, least: float, solver: Solver
) -> np.ndarray:
    """Rows whose signal is no larger than `least` take the direction of the nearest clear rows."""
    size = np.abs(signal).max(axis=1)
    clear = np.flatnonzero(size > least)
    if 0 < len(clear) < len(size):
        system = ClampedSystem(task.walk, clear, 1.0, solver)
        faint, direction = system.linear.free, system.absorb(signal[clear] / size[clear, None])
        evidence[faint] = 1 + _FAINT_LEAN * direction[faint]
    return evidence


@dataclass(frozen=True)
class Method:
    # Whether scores can be negative, so that only their order within a row has a meaning.
    signed: ClassVar[bool] = False
    # Whether a labelled row's own scores may point to another class than its label.
    overrules_labels: ClassVar[bool] = False
    # Whether its scores give every class the same weight over all rows, whatever its labels.
    has_equal_masses: ClassVar[bool] = False

    def solve(self, task: Task) -> Solution:
        raise NotImplementedError

    def folds(self, task: Task, exact: bool | None, with_masses: bool) -> Folds | None:
        """Leave-one-out in closed form, or None if it takes a refit for each target."""
        return None

    def influences(self, task: Task, row: int) -> np.ndarray:
        """Each target's part in a row's scores.

        A linear method gives the parts that sum, class by class, to those scores. The others give
        this default: the chance that a walk from the row meets that target first.
        """
        return first_meetings(task, row, 1.0, Solver())

    def evidence(self, task: Task, solution: Solution) -> np.ndarray | None:
        """Non-negative rows that stand in for the scores, if some of those are too faint."""
        return solution.evidence

    def nonnegative(self, scores: np.ndarray) -> np.ndarray:
        """Scores as evidence for the classes, in the same order within each row."""
        if not self.signed:
            return scores if scores.min(initial=0) >= 0 else np.maximum(scores, 0)
        # A softmax in units of the scores' typical spread.
        centered = scores - scores.mean(axis=1, keepdims=True)
        centered /= np.abs(centered).max() or 1
        return softmax(centered / (np.sqrt(np.mean(centered**2)) or 1), axis=1)
