"""The first paper's objectives on a walk, and their derivatives in each entry's log-weight.

Algorithm 1's sum over unlabelled rows is one transposed solve; see docs/mathematics.md.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from labelgraph.inference.harmonic import Release
from labelgraph.labels.classes import Labels
from labelgraph.labels.targets import Targets
from labelgraph.linalg.damped import DampedSystem
from labelgraph.linalg.probes import Probes
from labelgraph.linalg.system import Solver, Starts
from labelgraph.linalg.walk import Walk

Evaluation = tuple[float, np.ndarray]
# Up to this many rows × labels, which is 320 MB, the basis H is solved for once and kept.
_BASIS_SCORES = 40_000_000
# A learner deals its labels into this many groups, from this many rows × labels on. With 100 and
# 250 labels, on USPS and on segment with noise columns, it learns as good a metric as exact folds.
_LEARNING_GROUPS, _LEARNING_SCORES = 16, 100_000
# With groups, a learner's solves that hardly touch the value stop at this many times the residual.
# On Fashion-MNIST that turns the gradient by under a tenth of what the groups themselves do.
_SLACK = 30
# Scores are floored here before their logarithm is taken. It is far below the solver's error.
_LEAST_SCORE = 1e-12


def _squared_loss(held_out: np.ndarray, targets: np.ndarray) -> Evaluation:
    return float(((held_out - targets) ** 2).sum() / 2), held_out - targets


def _absolute_loss(held_out: np.ndarray, targets: np.ndarray) -> Evaluation:
    return float(len(targets) - (held_out * targets).sum()), -targets


def _log_loss(held_out: np.ndarray, targets: np.ndarray) -> Evaluation:
    own = (held_out * targets).sum(axis=1, keepdims=True)
    floored = np.maximum(own, _LEAST_SCORE)
    return float(-np.log(floored).sum()), -targets * (own > _LEAST_SCORE) / floored


LOSSES: dict[str, Callable[[np.ndarray, np.ndarray], Evaluation]] = {
    "squared": _squared_loss,
    "absolute": _absolute_loss,
    "log": _log_loss,
}


def _entropy(scores: np.ndarray, unlabeled: np.ndarray, weight: float) -> Evaluation:
    """`weight` × the entropy in bits, summed over the unlabelled rows, and its derivative."""
    scores = np.maximum(scores, _LEAST_SCORE**2)
    logs = np.log2(scores) * (weight * unlabeled[:, None])
    value = -float(np.einsum("ij,ij->", scores, logs))
    # Rows always sum to 1, so adding a constant to a row's derivative changes nothing. Centring it
    # keeps the numbers in the adjoint solve small.
    return value, logs.mean(axis=1, keepdims=True) - logs


@dataclass(eq=False)
class Memory:
    """What a learner's call of an objective leaves for its next, on the same edges."""

    starts: Starts = field(default_factory=Starts)
    # Groups that followed the weights would make the objective jump.
    probes: Probes | None = None

    def probes_for(self, walk: Walk, labels: Labels) -> Probes:
        if self.probes is None:
            count, n_classes = labels.one_hot.shape
            # Groups take two solves, and three more for the classes than a kept basis does.
            # A complete graph is inverted outright, and more columns then cost little.
            is_quicker = count > 4 * n_classes + 3 * _LEARNING_GROUPS and not walk.is_dense
            exact = walk.n * count < (_LEARNING_SCORES if is_quicker else _BASIS_SCORES)
            self.probes = Probes(walk, labels.indices, exact, _LEARNING_GROUPS)
        return self.probes


@dataclass(frozen=True)
class Robust:
    """Eq. 6: `loss_weight` × the held-out loss + `entropy_weight` × the entropy of F̄."""

    loss_weight: float
    entropy_weight: float
    loss: str
    epsilon: float

    def __call__(
        self, walk: Walk, labels: Labels, solver: Solver, memory: Memory | None
    ) -> Evaluation:
        rows, targets = labels.indices, labels.one_hot
        probes = memory.probes_for(walk, labels) if memory else Probes(walk, rows)
        keep = probes.exact and walk.n * len(rows) <= _BASIS_SCORES
        starts = memory.starts.rewind() if memory else None
        system = DampedSystem(
            walk, Targets.of(labels), self.epsilon, solver, keep_basis=keep, starts=starts
        )
        if not probes.exact and probes.n_columns <= probes.width:
            system.keep(next(probes.panels())[0])
        rough = _SLACK * solver.tol if memory and not probes.exact else None
        release = Release.of(system, probes)
        loss, by_held_out = LOSSES[self.loss](release.held_out, targets)
        value, pull = self.loss_weight * loss, self.loss_weight * by_held_out
        gradient, accumulate = np.zeros(len(walk.indices)), walk.kernel().add_sensitivity

        if self.entropy_weight:
            mean = release.mean(system, rough)
            entropy, by_mean = _entropy(mean, labels.unlabeled, self.entropy_weight)
            adjoint, arriving = system.adjoint(by_mean, rough)
            accumulate(adjoint, mean, gradient)
            value, pull = value + entropy, pull + arriving / len(rows)
        kappa = pull / release.escape[:, None]
        accumulate(system.left_extend(kappa, rough), system.solution, gradient)
        own = (kappa * release.shift).sum(axis=1, keepdims=True)
        if system.basis_gives_transpose:
            system.add_basis_sensitivity(own[:, 0], gradient)
        else:
            for values, _ in probes.panels():
                left = system.left_extend(values * own, rough)
                accumulate(left, system.extend(values), gradient)
        return value, system.damping * gradient


@dataclass(frozen=True)
class Entropy:
    """Eq. 4: `weight` × the entropy of F itself, which needs no folds."""

    weight: float
    epsilon: float

    def __call__(
        self, walk: Walk, labels: Labels, solver: Solver, memory: Memory | None
    ) -> Evaluation:
        starts = memory.starts.rewind() if memory else None
        system = DampedSystem(walk, Targets.of(labels), self.epsilon, solver, starts=starts)
        value, by_scores = _entropy(system.solution, labels.unlabeled, self.weight)
        gradient = np.zeros(len(walk.indices))
        adjoint = system.adjoint(by_scores)[0]
        walk.kernel().add_sensitivity(adjoint, system.solution, gradient)
        return value, system.damping * gradient
