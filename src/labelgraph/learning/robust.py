"""The three learners that follow a gradient: RobustHL, LOOHL and MinEnt."""

from dataclasses import KW_ONLY
from functools import partial

from labelgraph._core.parameters import check_choice, check_number, with_parameters
from labelgraph.graph.space import Space
from labelgraph.labels.classes import Labels
from labelgraph.learning.gradient import Objective
from labelgraph.learning.learner import GradientLearner, optimizer_for
from labelgraph.learning.objectives import LOSSES, Entropy, Robust
from labelgraph.learning.optimizer import MetricOptimizer


@with_parameters
class RobustHL(GradientLearner):
    """A graph whose metric is learned, for low leave-one-out loss and stable predictions.

    It learns one bandwidth for each feature, so that irrelevant features stop shaping the graph.
    Leave-one-out accuracy on the result is optimistic, since it was learned from those labels.

    By default, `feature_importances_` do not depend on the features' units. They describe the F
    weights and the passes that helped them, even where unweighted features make the better graph.

    Parameters
    ----------
    gamma : float, default=0.9
        The weight γ of the leave-one-out loss. Stability has the rest.
    {learning_epsilon}
    {gradient_learner}
    {loss}

    Attributes
    ----------
    {gradient_attributes}

    References
    ----------
    {muandet}

    Examples
    --------
    {example_iris}
    >>> learner = lg.RobustHL().fit(X, y)
    >>> bool(learner.feature_importances_[2:].sum() > 0.5)  # the petals tell the species apart
    True
    """

    gamma: float = 0.9
    epsilon: float = 1e-3
    _: KW_ONLY
    loss: str = "squared"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("gamma", self.gamma, "[0, 1]")
        check_choice("loss", self.loss, LOSSES)

    def _objective(self, n_labeled: int, n_unlabeled: int) -> Objective:
        return _robust(self, n_labeled, n_unlabeled)


@with_parameters
class LOOHL(GradientLearner):
    """A graph whose metric is learned by the leave-one-out loss alone.

    It is `RobustHL` with gamma=1.

    Parameters
    ----------
    {learning_epsilon}
    {gradient_learner}
    {loss}

    Attributes
    ----------
    {gradient_attributes}

    References
    ----------
    X. Zhang and W. S. Lee, "Hyperparameter Learning for Graph Based Semi-supervised Learning
    Algorithms", NIPS 2006.

    Examples
    --------
    {example_iris}
    >>> learner = lg.LOOHL().fit(X, y)
    >>> bool(learner.feature_importances_[2:].sum() > 0.5)  # the petals tell the species apart
    True
    """

    epsilon: float = 1e-3
    _: KW_ONLY
    loss: str = "squared"

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("loss", self.loss, LOSSES)

    def _objective(self, n_labeled: int, n_unlabeled: int) -> Objective:
        return Robust(1 / n_labeled, 0, self.loss, self.epsilon)


@with_parameters
class MinEnt(GradientLearner):
    """A graph whose metric is learned to make the unlabelled rows' scores confident.

    It minimises the entropy of the harmonic solution.

    Parameters
    ----------
    {learning_epsilon}
    {gradient_learner}

    Attributes
    ----------
    {gradient_attributes}

    References
    ----------
    {zhu}

    Examples
    --------
    {example_iris}
    >>> learner = lg.MinEnt().fit(X, y)
    >>> bool(learner.feature_importances_[2:].sum() > 0.5)  # the petals tell the species apart
    True
    """

    epsilon: float = 1e-3

    def _objective(self, n_labeled: int, n_unlabeled: int) -> Objective:
        return Entropy(1 / n_unlabeled, self.epsilon)


def _robust(learner: RobustHL, n_labeled: int, n_unlabeled: int) -> Objective:
    weights = learner.gamma / n_labeled, (1 - learner.gamma) / n_unlabeled
    return Robust(*weights, learner.loss, learner.epsilon)


def default_optimizer(space: Space, labels: Labels, seed: int) -> MetricOptimizer:
    """What `RobustHL()` minimises, starting from this space's own scale."""
    learner = RobustHL()
    return optimizer_for(learner, partial(_robust, learner), space, labels, seed)
