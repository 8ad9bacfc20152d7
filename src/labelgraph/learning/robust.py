"""The three learners that follow a gradient: RobustHL, LOOHL and MinEnt."""

from typing import Any

from labelgraph._core.parameters import check_choice, check_number
from labelgraph.learning.gradient import Objective
from labelgraph.learning.learner import GradientLearner
from labelgraph.learning.objectives import LOSSES, Entropy, Robust


class RobustHL(GradientLearner):
    """Learns one bandwidth per feature, for low leave-one-out loss and stable predictions.

    Parameters
    ----------
    gamma : float, default=0.9
        γ, the weight of the leave-one-out loss; stability has the rest.
    epsilon : float, default=1e-3
        ε, the chance that the walk jumps to a random row at each step.
    loss : {"squared", "absolute", "log"}, default="squared"
    n_neighbors, kernel, metric, search
        As for `KNNGraph`.
    bandwidth : float or array-like of shape (n_features,), optional
        σ̃, the start and the centre of the penalty. By default equal bandwidths or standardised
        features, whichever has the lower objective.
    penalty : float, default=0.05
    penalty_on : {"log", "inverse"}, default="log"
        ½ Σ log²(σ̃_d²/σ_d²), or the paper's mean of (1/σ_d - 1/σ̃_d)².
    reduction : {"mean", "sum"}, default="mean"
        "sum" is the paper's. "mean" averages the loss and the entropy, and divides the penalty by
        the number of labels, so that γ means the same at any size.
    n_rounds : int, default=4
        How often the neighbours are found anew.
    max_iter : int, default=6
        L-BFGS steps in a round.
    max_unlabeled : int or None, default=3000
        Learn on all labels and at most this many other rows. The graph is always on all rows.
    unlabeled, n_jobs, random_state, verbose
        As for every estimator; see docs/api.md.

    Attributes
    ----------
    bandwidths_ : ndarray of shape (n_features,)
        σ. A feature with a large one, for its spread, hardly counts.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the variance of `transform(X)`.
    history_ : DataFrame
        The `objective` at each `step` of each `round`.
    weights_, neighbors_, distances_, recall_
        As for `KNNGraph`, in the learned metric.
    """

    def __init__(
        self,
        gamma: float = 0.9,
        epsilon: float = 1e-3,
        *,
        loss: str = "squared",
        n_neighbors: int | None = 10,
        kernel: str = "local",
        metric: str = "euclidean",
        search: str = "auto",
        bandwidth: Any = None,
        penalty: float = 0.05,
        penalty_on: str = "log",
        reduction: str = "mean",
        n_rounds: int = 4,
        max_iter: int = 6,
        max_unlabeled: int | None = 3000,
        unlabeled: Any = -1,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int | None = None,
    ) -> None:
        self.gamma = gamma
        self.epsilon = epsilon
        self.loss = loss
        self.n_neighbors = n_neighbors
        self.kernel = kernel
        self.metric = metric
        self.search = search
        self.bandwidth = bandwidth
        self.penalty = penalty
        self.penalty_on = penalty_on
        self.reduction = reduction
        self.n_rounds = n_rounds
        self.max_iter = max_iter
        self.max_unlabeled = max_unlabeled
        self.unlabeled = unlabeled
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("gamma", self.gamma, "[0, 1]")
        check_choice("loss", self.loss, LOSSES)

    def _objective(self, n_labeled: int, n_unlabeled: int) -> Objective:
        return Robust(
            self.gamma / n_labeled, (1 - self.gamma) / n_unlabeled, self.loss, self.epsilon
        )


class LOOHL(GradientLearner):
    """Learns bandwidths by the leave-one-out loss alone (Zhang and Lee): `RobustHL` at γ = 1.

    Its parameters and attributes are those of `RobustHL`.
    """

    def __init__(
        self,
        epsilon: float = 1e-3,
        *,
        loss: str = "squared",
        n_neighbors: int | None = 10,
        kernel: str = "local",
        metric: str = "euclidean",
        search: str = "auto",
        bandwidth: Any = None,
        penalty: float = 0.05,
        penalty_on: str = "log",
        reduction: str = "mean",
        n_rounds: int = 4,
        max_iter: int = 6,
        max_unlabeled: int | None = 3000,
        unlabeled: Any = -1,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.loss = loss
        self.n_neighbors = n_neighbors
        self.kernel = kernel
        self.metric = metric
        self.search = search
        self.bandwidth = bandwidth
        self.penalty = penalty
        self.penalty_on = penalty_on
        self.reduction = reduction
        self.n_rounds = n_rounds
        self.max_iter = max_iter
        self.max_unlabeled = max_unlabeled
        self.unlabeled = unlabeled
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("loss", self.loss, LOSSES)

    def _objective(self, n_labeled: int, n_unlabeled: int) -> Objective:
        return Robust(1 / n_labeled, 0, self.loss, self.epsilon)


class MinEnt(GradientLearner):
    """Learns bandwidths that make the unlabelled rows' scores confident (Zhu et al.).

    Its parameters and attributes are those of `RobustHL`.
    """

    def __init__(
        self,
        epsilon: float = 1e-3,
        *,
        n_neighbors: int | None = 10,
        kernel: str = "local",
        metric: str = "euclidean",
        search: str = "auto",
        bandwidth: Any = None,
        penalty: float = 0.05,
        penalty_on: str = "log",
        reduction: str = "mean",
        n_rounds: int = 4,
        max_iter: int = 6,
        max_unlabeled: int | None = 3000,
        unlabeled: Any = -1,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.n_neighbors = n_neighbors
        self.kernel = kernel
        self.metric = metric
        self.search = search
        self.bandwidth = bandwidth
        self.penalty = penalty
        self.penalty_on = penalty_on
        self.reduction = reduction
        self.n_rounds = n_rounds
        self.max_iter = max_iter
        self.max_unlabeled = max_unlabeled
        self.unlabeled = unlabeled
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _objective(self, n_labeled: int, n_unlabeled: int) -> Objective:
        return Entropy(1 / n_unlabeled, self.epsilon)
