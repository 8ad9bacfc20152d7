"""Entries that many docstrings share. A line `{name}` in a docstring is replaced by its entry."""

import inspect
import re
from typing import TypeVar

Documented = TypeVar("Documented")

_TEXT = """
[text_model]
text_model : str or path, optional
    A sentence model that embeds the columns of text: its name on the Hugging Face hub, such as
    "sentence-transformers/all-MiniLM-L6-v2", or its folder. It needs the extra `text`. By default
    nothing is downloaded, and texts are compared by their words.

[running]
n_jobs : int, optional
    The number of threads. By default, every core that the process may use, capped by
    SLURM_CPUS_PER_TASK and OMP_NUM_THREADS. The result does not depend on it.
random_state : int or random generator, optional
    The seed of all sampling. None is the seed 0, so a fit repeats exactly.
verbose : int, optional
    None shows a bar for slow stages on a terminal, 1 also writes lines to a log, and 0 is silent.

[unlabeled]
unlabeled : scalar or list, default="auto"
    The values in y that mark a row with no label. None, NaN and empty text always do. "auto" is
    -1, unless the blanks are empty and -1 stands among the classes. None says that no value does.

[graph]
graph : Graph, graph builder, "precomputed" or "precomputed_distances", optional
    Where the edges come from. By default, `KNNGraph()` is built on X. A builder such as
    `RobustHL()` is copied and fitted. A `Graph` is used as it is, and X may then be None. With
    either string, X is itself a square matrix of weights or of distances.

[decision]
decision : {"auto", "cmn", "argmax"}
    How scores become classes. "argmax" takes the largest score. "cmn", class mass normalisation,
    first scales each class's scores so that their sum over the unlabelled rows follows that
    class's share of the labels. "auto" scales them to equal sums, which chance differences
    between the counts of labels cannot upset, and then holds a class with few labels to about the
    share that they suggest. With a `class_prior` it is "cmn".
class_prior : dict or array-like of shape (n_classes,), optional
    The classes' shares among the unlabelled rows, by class or in the order of `classes_`. It
    replaces the labels' own shares, in the decision and on rows that no label reaches.

[importance]
importance : {"minmax", "ambiguity", "kld", "variance"}, optional
    Weigh each row by how clear its own scores are, by this criterion (Oh and Yang). That helps
    where neighbours often belong to different classes.
importance_threshold : float or None, default=0.15
    Use `importance` only if `nonsmoothness_` is above this. None always uses it.

[solver]
solver : {"auto", "multilevel", "cg", "neumann"}, default="auto"
    The linear solver. "auto" is the multilevel one, or a dense inverse for small problems.

[stopping]
tol : float, default=1e-8
    The relative residual at which the solver stops.
max_iter : int, optional
    The most steps to take. Running out of them gives a `ConvergenceWarning`.

[columns]
n_features_in_ : int
    The number of columns that new rows must have.
feature_names_in_ : ndarray of shape (n_features_in_,)
    Their names. It is defined only if X was a DataFrame with text for names.

[classification]
classes_ : ndarray of shape (n_classes,)
    The classes, sorted, in the values of y.
transduction_ : ndarray of shape (n_rows,)
    The predicted class of each row of X.
label_distributions_ : ndarray of shape (n_rows, n_classes)
    Each row's distribution over `classes_`. Only those of `GraphClassifier` are calibrated.
scores_ : ndarray of shape (n_rows, n_classes)
    The raw scores F, before the decision and before given labels are put back.
reached_ : ndarray of bool of shape (n_rows,)
    False for rows with no path to a label. They get the class frequencies, and a warning.
n_iter_ : int
    The steps that the solver took.
residual_ : float
    The relative residual that the solver reached.
nonsmoothness_ : float
    The share of the weight between labelled rows that joins different classes.
nonsmoothness_edges_ : int
    The number of edges between labelled rows, on which `nonsmoothness_` rests.
importance_ : ndarray of shape (n_rows,)
    Each row's vertex importance, or all ones if none was used.
{columns}

[method_attributes]
graph_ : graph builder or Graph
    The fitted builder, or the graph that was given. Either has `weights_`. For `AnchorGraph` it
    has `anchors_`, and each row's weights on them as `memberships_`.
importance_used_ : bool
    Whether vertex importance was used.
{classification}

[n_neighbors]
n_neighbors : int or None, default=10
    The neighbours of each row. None is the complete graph, for up to 10,000 rows.

[kernel]
kernel : {"local", "gaussian"}
    How a distance d becomes a weight. "local" is exp(-4d²/(s_i + s_j)), where s_i is the mean d²
    over row i's edges, so it needs no scale. "gaussian" is exp(-Σ_d (x_id - x_jd)²/σ_d²).

[metric]
metric : {"euclidean", "cosine"}, default="euclidean"
    Under "cosine", rows are brought to length 1 first, which suits text and embeddings.

[search]
search : {"auto", "exact", "cells", "nndescent"}, default="auto"
    The neighbour search. "auto" is exact where that is quick, and otherwise approximate. An
    approximate search measures its recall, and warns if that stays low.

[builder_attributes]
weights_ : csr_array of shape (n_rows, n_rows)
    The weights of the edges: symmetric, with an empty diagonal.
neighbors_ : ndarray of shape (n_rows, n_neighbors)
    Each row's nearest other rows, nearest first.
distances_ : ndarray of shape (n_rows, n_neighbors)
    The distances to them.
recall_ : float
    The share of true neighbours that were found, on a sample of rows. It is 1.0 when exact.
{columns}

[learning_epsilon]
epsilon : float, default=1e-3
    The chance ε that the walk jumps to a random row at each step.

[loss]
loss : {"squared", "absolute", "log"}, default="squared"
    The loss of a label's held-out scores.

[max_unlabeled]
max_unlabeled : int or None, default=3000
    Learn on all labels and at most this many other rows. The final graph is on all rows.

[gradient_learner]
{n_neighbors}
{kernel}
{metric}
{search}
bandwidth : float or array-like of shape (n_features,), optional
    The bandwidths σ̃ to start from, which are also the centre of the penalty. By default, equal
    ones or those that standardise the features, whichever has the lower objective.
penalty : float, default=0.05
    The weight of the penalty for moving away from `bandwidth`.
penalty_on : {"log", "inverse"}, default="log"
    The penalty is ½ Σ log²(σ̃_d²/σ_d²), or the paper's mean of (1/σ_d - 1/σ̃_d)².
reduction : {"mean", "sum"}, default="mean"
    "sum" is the paper's. "mean" averages the objective over rows, and divides the penalty by the
    number of labels, so that the settings mean the same at any size.
n_rounds : int, default=4
    How many times the neighbours are found anew, in the metric learned so far.
max_iter : int, default=6
    The L-BFGS steps in each round.
{max_unlabeled}
{unlabeled}
{running}

[learner_attributes]
bandwidths_ : ndarray of shape (n_features,)
    The learned σ. A feature whose bandwidth is large beside its spread hardly counts.
feature_importances_ : ndarray of shape (n_features,)
    Each feature's share of the variance of `transform(X)`.
{builder_attributes}

[gradient_attributes]
history_ : DataFrame
    The `objective` at each `step` of each `round`.
n_iter_ : int
    The L-BFGS steps taken in all.
{learner_attributes}

[axes]
ax : Axes, optional
    Where to draw. By default, on a new figure.

Returns
-------
Axes
    The axes that were drawn on.

[example_digits]
>>> import labelgraph as lg
>>> from labelgraph.model_selection import draw_labels
>>> from sklearn.datasets import load_digits
>>> X, truth = load_digits(return_X_y=True)
>>> y = draw_labels(truth, per_class=5)  # the other rows get -1

[example_iris]
>>> import labelgraph as lg
>>> from labelgraph.model_selection import draw_labels
>>> from sklearn.datasets import load_iris
>>> X, truth = load_iris(return_X_y=True)
>>> y = draw_labels(truth, per_class=5)  # the other rows get -1

[example_widths]
>>> import labelgraph as lg
>>> from sklearn.datasets import load_iris
>>> X = load_iris().data
>>> widths = X[:, 3].copy()
>>> widths[1::2] = widths[2::4] = float("nan")  # three in four are unknown
>>> model = lg.GraphRegressor().fit(X[:, :3], widths)

[muandet]
K. Muandet, S. Marukatat and C. Nattee, "Robust Graph Hyperparameter Learning for Graph Based
Semi-supervised Classification".

[oh_yang]
B. Oh and J. Yang, "Enhancing Label Inference Algorithms Considering Vertex Importance in
Graph-Based Semi-Supervised Learning".

[zhu]
X. Zhu, Z. Ghahramani and J. Lafferty, "Semi-Supervised Learning Using Gaussian Fields and Harmonic
Functions", ICML 2003.
"""
_ENTRIES = dict(re.findall(r"^\[(\w+)\]\n(.*?)\n(?=\n\[|\Z)", _TEXT, re.DOTALL | re.MULTILINE))


def _expanded(text: str) -> str:
    return re.sub(r"(?m)^\{(\w+)\}$", lambda line: _expanded(_ENTRIES[line[1]]), text)


def with_shared_entries(thing: Documented) -> Documented:
    if thing.__doc__:
        thing.__doc__ = _expanded(inspect.cleandoc(thing.__doc__))
    return thing
