"""One bandwidth for all features, chosen by cross-validation."""

from dataclasses import KW_ONLY
from functools import partial
from typing import Any

import numpy as np

from labelgraph._core.parameters import check_count, positive_vector, with_parameters
from labelgraph._core.progress import track
from labelgraph.graph.builder import connect
from labelgraph.graph.space import Space
from labelgraph.graph.weights import LOCAL_SHARPNESS, Kernel
from labelgraph.labels.classes import Labels
from labelgraph.labels.targets import Targets
from labelgraph.learning.folds import folds_by_content
from labelgraph.learning.learner import Learned, Learner, feature_importances
from labelgraph.linalg.damped import DampedSystem
from labelgraph.linalg.system import Solver
from labelgraph.storage.checkpoint import remember

# From a kernel that is nearly the nearest-neighbour rule to one that is nearly flat.
_FACTORS = 2.0 ** np.arange(-3, 4)


@with_parameters
class BandwidthCV(Learner):
    """A graph with one bandwidth for all features, chosen by cross-validation.

    The bandwidth whose harmonic solution makes the fewest errors wins. Ties go to the lower
    squared loss.

    Parameters
    ----------
    bandwidths : array-like, optional
        The σ to try. By default ⅛ to 8 times the root mean squared distance to a neighbour. With
        kernel="local", each is a factor on the rows' own widths.
    cv : int, default=5
        The number of folds.
    {learning_epsilon}
    {n_neighbors}
    {kernel}
    {metric}
    {search}
    {max_unlabeled}
    {unlabeled}
    {running}

    Attributes
    ----------
    history_ : DataFrame
        The `error` and the squared loss, as `objective`, of each `bandwidth`.
    {learner_attributes}

    References
    ----------
    {muandet}

    Examples
    --------
    {example_iris}
    >>> len(lg.BandwidthCV([0.3, 1, 3]).fit(X, y).history_)
    3
    """

    bandwidths: Any = None
    _: KW_ONLY
    cv: int = 5
    epsilon: float = 1e-3
    n_neighbors: int | None = 10
    kernel: str = "gaussian"
    metric: str = "euclidean"
    search: str = "auto"
    max_unlabeled: int | None = 3000
    unlabeled: Any = "auto"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int | None = None

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count("cv", self.cv, 2)

    def _learn(self, space: Space, labels: Labels, seed: int) -> Learned:
        local = self.kernel == "local"
        if self.bandwidths is not None:
            count = max(1, np.size(self.bandwidths))
            widths = positive_vector("bandwidths", self.bandwidths, count, "candidate")
        else:
            widths = _FACTORS if local else _FACTORS / self._at_unit_scale(space, seed)[0][0]
        sharpness = (LOCAL_SHARPNESS if local else 1) / widths**2
        edges, squared = connect(space, self.n_neighbors, self.search, seed)
        folds = folds_by_content(space, labels, self.cv, seed)

        def score(sharpness: float) -> dict[str, float]:
            kernel = Kernel.on(edges, squared, self.kernel, sharpness)
            walk, held_out = edges.walk(kernel.log_weights(edges, squared)), labels.one_hot.copy()
            for fold in folds:
                system = DampedSystem(
                    walk, Targets.of(labels).without(fold), self.epsilon, Solver()
                )
                held_out[fold] = system.solution[labels.indices[fold]]
            return {
                "error": float(np.mean(held_out.argmax(axis=1) != labels.given)),
                "objective": float(((held_out - labels.one_hot) ** 2).sum(axis=1).mean() / 2),
            }

        history = [
            {"bandwidth": width} | remember(f"bandwidth-{at + 1}", partial(score, sharpness[at]))
            for at, width in enumerate(track(widths, "bandwidths"))
        ]
        best = min(range(len(widths)), key=lambda i: (history[i]["error"], history[i]["objective"]))
        scale, importances = space.scale / widths[best], feature_importances(space)
        return Learned(scale, sharpness[best] if local else 1.0, importances, history)
