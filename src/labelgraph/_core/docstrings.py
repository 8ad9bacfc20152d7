"""Entries that many docstrings share. A line `{name}` in a docstring is replaced by its entry."""

import inspect
import re
from typing import TypeVar

Documented = TypeVar("Documented")

_TEXT = """
[text_model]
text_model : str or path, optional
    A pretrained sentence model that turns the texts of a row into numbers: its name on the Hugging
    Face hub, such as "sentence-transformers/all-MiniLM-L6-v2", or its folder. It needs the extra
    `labelgraph[text]`, and a saved model needs it again for new texts. By default nothing is
    downloaded, and texts are compared by their spelling.

[image_model]
image_model : str or path, optional
    A pretrained model that turns images into numbers: its name on the Hugging Face hub, such as
    "facebook/dinov2-small", or its folder. A column of paths, PIL images or encoded bytes is then
    read as images. It needs the extra `labelgraph[image]`, and a saved model needs it again for new
    images. By default nothing is downloaded, and no file is opened.

[n_jobs]
n_jobs : int, optional
    The number of threads. By default, or with -1, it is every core that the process may use, capped
    by the variables `SLURM_CPUS_PER_TASK` and `OMP_NUM_THREADS`. In a child process that was forked
    after threads have run, it is 1. The result does not depend on it, except with pynndescent.

[random_state]
random_state : int or random generator, optional
    The seed of every random choice. None is the seed 0, so a fit repeats exactly.

[running]
{n_jobs}
{random_state}
verbose : int, optional
    How progress is shown, on standard error. None shows a bar for slow stages, and only on a
    terminal. 1 also writes plain lines, which suit a log file. 0 is silent.

[unlabeled]
unlabeled : scalar, list or None, default="auto"
    The marker, or several: the values in y that stand for "no label". None, NaN and empty text
    always do. With "auto", -1 does too, unless y also has empty values and its other classes are
    numbers, or has -2, in which case -1 is a class. Any other value whose rows lie scattered among
    the classes is then refused, since it may be a marker. With None there is no marker, and every
    value is a class. With an empty list -1 is a class too, but a scattered value is still refused.

[precomputed]

    With "precomputed", X is a square matrix of non-negative weights. Repeated entries are summed,
    the diagonal is dropped, and each edge gets the larger weight of its two directions.

    With "precomputed_distances", X is a sparse matrix of the distances to each row's neighbours, as
    from scikit-learn's `KNeighborsTransformer` or from scanpy. The "local" kernel of `KNNGraph`
    turns them into weights. A stored zero counts as a distance. Of a dense matrix, each row's 10
    nearest neighbours are kept.

[graph]
graph : Graph, graph builder, "precomputed" or "precomputed_distances", optional
    The graph that joins similar rows. By default, `KNNGraph()` is built on X. A builder such as
    `RobustHL()` is copied and fitted, and takes `n_jobs`, `random_state` and `verbose` from this
    estimator unless it has its own. A `Graph` is used as it is, with no search for neighbours, and
    X may then be None.
{precomputed}

[decision]
decision : {"auto", "cmn", "argmax"}
    How a row's scores become its class. "argmax" takes the largest score. "cmn", class mass
    normalisation, first scales each class's scores so that their sum over the unlabelled rows
    follows that class's share of the labels. "auto" scales them to equal sums instead, so that
    chance differences in the numbers of labels do no harm. It then limits a class with few labels
    to about the share that they suggest. With a `class_prior`, "auto" is "cmn".
class_prior : dict, Series or array-like of shape (n_classes,), optional
    The classes' shares among the unlabelled rows, if you know them: by class, or in the order of
    `classes_`. They replace the shares of the labels, in the decision and for rows that no label
    reaches.

[importance]
importance : {"minmax", "ambiguity", "kld", "variance"}, optional
    Give less weight to the rows whose own scores are unclear, as judged by this criterion (the
    vertex importance of Oh and Yang). That helps where neighbours often belong to different
    classes. By default all rows weigh the same.
importance_threshold : float or None, default=0.15
    `importance` is used only if `nonsmoothness_` is above this. With None it is always used.

[solver]
solver : {"auto", "multilevel", "cg", "neumann"}, default="auto"
    How the linear system is solved: by conjugate gradients with the help of coarser graphs
    ("multilevel") or without it ("cg"), or by spreading the labels step by step ("neumann"). "auto"
    is "multilevel", or a dense inverse for up to 300 rows and for complete graphs of up to 4,000.

[stopping]
tol : float, default=1e-8
    The solver stops once its relative residual is below this.
max_iter : int, optional
    The most steps that the solver may take. Running out of them gives a `ConvergenceWarning`.

[X]
X : frame, array-like or sparse matrix of shape (n_rows, n_features)
    All the rows, labelled or not. It may be an array of any real type and layout, a memory map, a
    sparse matrix, a list of texts, an AnnData object, or a frame of pandas, polars or pyarrow. A
    frame with categories, dates, text or empty values is first turned into numbers, as by
    `TableEncoder`. If `graph` is a `Graph`, X may be None. If it is "precomputed" or
    "precomputed_distances", X is the square matrix.

    Ordinary floats and integers are not copied, and sparse rows are never made dense all at once.
    The model keeps a reference to X, to compare new rows with, so do not change X afterwards. If
    you do, `save` raises an error, and so does a prediction that would use a changed row.

[y]
y : array-like of shape (n_rows,)
    Each row's label: a number, a boolean or a text. Predictions come back in the same values. None,
    NaN, empty text and the marker `unlabeled` stand for "no label". Labels that differ only in case
    or spaces are one class. A Series, or a dict from id to label, is matched to the rows by the
    index of X or the nodes of a `Graph`, and may list only the labelled rows.

[groups]
groups : array-like of shape (n_rows,), optional
    Each row's group, such as its patient, session or site. The labelled rows of one group are held
    out together, so the estimate is for rows of other groups. A row with an empty value here is a
    group of its own.

[checkpoint]
checkpoint : path, optional
    A folder in which each stage of the work is kept as it finishes. If the fit is stopped, the same
    call resumes from there. A folder that was made with other data or settings is refused.

[all_or_nothing]
If the call fails or is interrupted, the model stays as it was. Meanwhile, a call in another thread
sees either the old fit or the new one.

[unlike_rows]
unlike_rows : {"refuse", "flag"}, default="refuse"
    What to do with a batch of 20 or more new rows, most of which are unlike the fitted ones. That
    usually means that they were prepared in another way, so it is an error. With "flag" they are
    predicted, and `results` marks them. You can change this on a fitted model, with `set_params`.

[new_rows]
X : frame, array-like or sparse matrix of shape (n_new_rows, n_features)
    The new rows, in the same form as for `fit`. The columns of a frame are matched by name. If the
    fit had a graph and no features, X has a column for each fitted row, and holds the new rows'
    weights or distances to them.

[columns]
n_features_in_ : int
    The number of columns that new rows must have.
feature_names_in_ : ndarray of shape (n_features,)
    The names of those columns. It is defined only if X was a frame whose column names are text.

[predictions]
classes_ : ndarray of shape (n_classes,)
    The classes, sorted, in the values of y.
transduction_ : ndarray of shape (n_rows,)
    The predicted class of each row of X. A labelled row keeps its label, except with
    `Spreading(decision="argmax")`, which may change it as scikit-learn's `LabelSpreading` does.
label_distributions_ : ndarray of shape (n_rows, n_classes)
    Each row's distribution over `classes_`. It sums to 1, and is largest for the class in
    `transduction_`. Only those of `GraphClassifier` are calibrated, and can be read as chances.

[smoothness]
nonsmoothness_ : float
    How often neighbouring labels disagree: of the weight of the edges between labelled rows, the
    share that joins different classes.
nonsmoothness_edges_ : int
    The number of edges between labelled rows. With few of them, `nonsmoothness_` is rough.

[method_attributes]
{predictions}
scores_ : ndarray of shape (n_rows, n_classes)
    The method's raw scores F, before the decision and before the given labels are put back.
reached_ : ndarray of bool of shape (n_rows,)
    False for a row that has no path to any label in the graph. Such rows get the class frequencies
    as their distribution, and one `UnreachedWarning` counts them.
graph_ : graph builder or Graph
    The fitted builder, which has `weights_`, or the `Graph` that was given. For `AnchorGraph` it
    has `anchors_`, and each row's weights on them as `memberships_`.
n_iter_ : int
    The number of steps that the solver took.
residual_ : float
    The relative residual at which the solver stopped.
{smoothness}
importance_ : ndarray of shape (n_rows,)
    Each row's vertex importance ω, or all ones if importance was not used.
importance_used_ : bool
    Whether vertex importance was used.
{columns}

[n_neighbors]
n_neighbors : int or None, default=10
    How many nearest rows each row is joined to. None joins every pair, for up to 10,000 rows.
    Copies of a row that fill each other's lists also get edges to the nearest distinct rows.

[kernel]
kernel : {"local", "gaussian"}
    How a distance d becomes the weight of an edge. "local" is exp(-4d²/(s_i + s_j)), where s_i is
    the mean d² over the edges of row i, so it needs no bandwidth. "gaussian" is
    exp(-Σ_d (x_id - x_jd)²/σ_d²), where σ_d is the bandwidth of feature d.

[metric]
metric : {"euclidean", "cosine"}, default="euclidean"
    How rows are compared. "cosine" first scales each row to length 1, which suits text and
    embeddings. A row of only zeros is then equally far from all others, so its prediction says
    little.

[search]
search : {"auto", "exact", "cells", "nndescent"}, default="auto"
    How the neighbours are found.

    - "auto" is "exact" up to about 8,000 rows, and "cells" beyond. Wide sparse rows, such as texts,
      get a search that reads each row's rare words first. It stays exact if common words decide.
    - "exact" compares every pair of rows, or uses a k-d tree for up to 6 features.
    - "cells" is approximate: it compares rows within buckets of near rows. It aims to find 98% of
      the true neighbours, or 95% where that is slow, and compares all pairs if that is as quick.
    - "nndescent" uses pynndescent. That compiles for minutes on first use, and its graph changes
      with the number of threads.

    An approximate search measures its recall, which is the share of the true neighbours that it
    found, on a sample of rows. A recall under 0.9 gives a `LowRecallWarning`.

[builder_attributes]
weights_ : csr_array of shape (n_rows, n_rows)
    The weights of the edges. It is symmetric and read-only, and its diagonal is empty.
neighbors_ : ndarray of shape (n_rows, n_neighbors)
    The positions of each row's nearest other rows, nearest first. It is read-only.
distances_ : ndarray of shape (n_rows, n_neighbors)
    The distances to those rows.
recall_ : float
    The share of the true neighbours that the search found, on a sample of rows. It is 1.0 for an
    exact search.
{columns}

[learning_epsilon]
epsilon : float, default=1e-3
    The chance ε that the walk on the graph jumps to a random row at each step.

[loss]
loss : {"squared", "absolute", "log"}, default="squared"
    How the error of a labelled row's held-out scores is measured.

[max_unlabeled]
max_unlabeled : int or None, default=3000
    The bandwidths are learned on all labelled rows and at most this many others, or on all rows
    with None. The final graph always has all rows.

[gradient_learner]
{n_neighbors}
{kernel}
{metric}
{search}
bandwidth : float or array-like of shape (n_features,), optional
    The bandwidths σ̃ to start from, which the penalty also pulls towards. Every step is then kept,
    as in the paper. By default the start weighs each standardised feature by its F statistic, and
    four folds of held-out labels decide how many passes to keep. If they do better with equal
    bandwidths or standardised features, those are used.
penalty : float, default=0.05
    The weight of the penalty for moving away from `bandwidth`.
penalty_on : {"log", "inverse"}, default="log"
    The form of the penalty. "log" is ½ Σ log²(σ̃_d²/σ_d²), and "inverse" is the paper's mean of
    (1/σ_d - 1/σ̃_d)².
reduction : {"mean", "sum"}, default="mean"
    "sum" is the paper's objective. "mean" averages the objective over rows, and divides the penalty
    by the number of labels, so that the settings mean the same at any size.
n_rounds : int, default=4
    The most passes to make. Each finds the neighbours again, with the bandwidths learned so far.
    Learning ends early once passes no longer help.
max_iter : int, default=6
    The most L-BFGS steps to take in each pass.
{max_unlabeled}
{unlabeled}
{running}

[learner_attributes]
bandwidths_ : ndarray of shape (n_features,)
    The learned bandwidth σ of each feature, by which it is divided. A feature whose bandwidth is
    large beside its spread hardly counts. For a table that had to be encoded, these belong to the
    encoded features.
feature_importances_ : ndarray of shape (n_features,)
    Each feature's share of the squared distance between random rows, under the learned weights.
    The shares sum to 1. They say what the graph relies on, and are no test of significance.
    Features that repeat each other may divide a share unevenly.
{builder_attributes}

[gradient_attributes]
history_ : DataFrame
    The `objective` at each `step` of each pass. The column `round` numbers the passes. Unless
    `bandwidth` is given, there is a run for each `fold`, and `kept` marks the passes in use.
n_iter_ : int
    The number of L-BFGS steps taken in all.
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
