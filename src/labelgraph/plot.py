"""Pictures of a fit. Each function draws on `ax`, or on new axes, and returns them."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullFormatter, PercentFormatter, ScalarFormatter

from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.exceptions import InputError
from labelgraph._estimator import inputs_of, result_of
from labelgraph.graph import layout
from labelgraph.graph.anchors import Anchors
from labelgraph.graph.metric import LearnedMetric
from labelgraph.graph.row_graph import BuiltGraph, NeighborGraph
from labelgraph.guarantee.forecast import Forecast
from labelgraph.guarantee.targets import RISK, Answers, Target
from labelgraph.inference.fit import Fit, fit_of
from labelgraph.select.classes import ClassFit

__all__ = [
    "acceptance",
    "calibration",
    "confusion_matrix",
    "feature_importances",
    "history",
    "prediction_map",
    "questions",
    "stability_curve",
]

# More points than this only paint over each other.
_MAP_ROWS = 20_000
# t-SNE takes a few seconds for so many.
_LAID_OUT_ROWS = 2000
# Walks this long span a community of a network, yet seldom leave it.
_MAP_STEPS = 12
# The colours in matplotlib's largest palette of distinct ones.
_NAMED_CLASSES = 20
_ACCURACIES = (0.8, 0.83, 0.86, 0.88, 0.9, 0.92, 0.94, 0.95, 0.96, 0.97, 0.98, 0.99, 0.995, 1)
_PLAIN: dict[str, Any] = {"parse_math": False}


def _axes(ax: Axes | None, **labels: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set(**labels)
    return ax


def _short(name: Any) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= 22 else f"{text[:21]}…"


def _learned(model: Any) -> LearnedMetric:
    fit = result_of(model)
    if not isinstance(fit, Fit | BuiltGraph) or (learned := fit.learned) is None:
        raise InputError(
            "This model has learned no metric. To get one, fit a method such as "
            "Harmonic(RobustHL())."
        )
    return learned


@with_shared_entries
def feature_importances(model: Any, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """Draw the most important features of a learned metric.

    Parameters
    ----------
    model : estimator
        A fitted learner such as `RobustHL`, or a classifier whose metric was learned.
    top : int, default=20
        How many features to show. The title gives the share of the others.
    {axes}

    Examples
    --------
    {example_iris}
    >>> ax = lg.plot.feature_importances(lg.RobustHL().fit(X, y))
    """
    shares, inputs = _learned(model).importances, inputs_of(model)
    names = inputs.names or range(len(shares))
    if encoding := inputs.encoding:
        shares, names = encoding.by_column(shares), encoding.names
    order = np.argsort(-shares, kind="stable")[:top]
    title = "Feature importances"
    if len(shares) > top:
        title += f" (the other {len(shares) - top:,} have {1 - shares[order].sum():.0%})"
    ax = _axes(ax, title=title, xlabel="share in the learned distance between rows")
    ax.barh(range(len(order)), shares[order])
    ticks = [_short(names[d]) if isinstance(names[d], str) else f"feature {d}" for d in order]
    ax.set_yticks(range(len(order)), ticks, fontsize="small", **_PLAIN)
    ax.set_ylim(len(order) - 0.4, -0.6)
    return ax


@with_shared_entries
def history(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw how the objective fell while a metric was learned.

    Each pass searches for the neighbours again, and has a line of its own.

    Parameters
    ----------
    model : estimator
        A fitted learner such as `RobustHL`, or a classifier whose metric was learned.
    {axes}

    Examples
    --------
    {example_iris}
    >>> ax = lg.plot.history(lg.RobustHL().fit(X, y))
    """
    table = _learned(model).history
    ax = _axes(ax, title="Learning history", ylabel="objective")
    if "bandwidth" in table:
        ax.plot(table["bandwidth"], table["objective"], "o-")
        ax.set(xscale="log", xlabel="bandwidth")
        return ax
    for color, (_, run) in enumerate(table.groupby("fold") if "fold" in table else [(1, table)]):
        for _, steps in run.reset_index().groupby("round"):
            ax.plot(steps.index, steps["objective"], ".-", color=f"C{color}")
    ax.set_xlabel("step" + (", with a colour for each fold" if "fold" in table else ""))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


@with_shared_entries
def stability_curve(curve: Any, *, ax: Axes | None = None) -> Axes:
    """Draw stability and leave-one-out accuracy against the number of labels.

    Parameters
    ----------
    curve : StabilityCurve
        The result of `labelgraph.model_selection.stability_curve`.
    {axes}

    Examples
    --------
    {example_iris}
    >>> curve = lg.model_selection.stability_curve(lg.Harmonic(), X, truth, n_labels=[6, 30])
    >>> ax = lg.plot.stability_curve(curve)
    """
    ax = _axes(ax, title="Do more labels help?", xlabel="labels", xscale="log")
    counts = curve.table["n_labels"]
    for name, label in (("stability", "stability"), ("accuracy", "leave-one-out accuracy")):
        mean, spread = curve.table[name], curve.table[f"{name}_std"]
        ax.plot(counts, mean, "o-", label=label)
        ax.fill_between(counts, mean - spread, mean + spread, alpha=0.2)
    if curve.enough_labels is not None:
        ax.axvline(curve.enough_labels, color="0.4", linestyle=":", label="little gain from here")
    ax.set(xticks=counts, ylim=(0, 1.02))
    ax.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    ax.legend()
    return ax


@with_shared_entries
def confusion_matrix(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw which classes are mistaken for which, when each label is held out.

    The colour is the share of a class's labels. Of more than 20 classes, only some are named.

    Parameters
    ----------
    model : classifier
        A fitted classifier.
    {axes}

    Examples
    --------
    {example_iris}
    >>> ax = lg.plot.confusion_matrix(lg.Harmonic().fit(X, y))
    """
    fit = fit_of(model)
    count = len(fit.labels.classes)
    counts = np.zeros((count, count), int)
    np.add.at(counts, (fit.labels.given, fit.held_out.argmax(axis=1)), 1)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax = _axes(ax, title="Predictions of held-out labels", xlabel="prediction", ylabel="label")
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    shown = np.arange(0, count, -(-count // _NAMED_CLASSES))
    names = [_short(name) for name in fit.labels.classes[shown]]
    slant: dict[str, Any] = (
        {"rotation": 45, "ha": "right"} if len(shown) * max(map(len, names)) > 30 else {}
    )
    ax.set_xticks(shown, names, fontsize="small", **slant, **_PLAIN)
    ax.set_yticks(shown, names, fontsize="small", **_PLAIN)
    if count <= 15:
        for row, column in np.argwhere(counts):
            color = "white" if shares[row, column] > 0.55 else "black"
            ax.text(column, row, counts[row, column], color=color, ha="center", va="center")
    return ax


@with_shared_entries
def calibration(model: Any, *, n_bins: int = 10, ax: Axes | None = None) -> Axes:
    """Draw how often held-out predictions of each confidence were right.

    The area of a point shows how many predictions it stands for. If the confidence can be trusted,
    the points lie near the diagonal.

    Parameters
    ----------
    model : classifier
        A fitted classifier.
    n_bins : int, default=10
        The number of equal ranges of confidence.
    {axes}

    Examples
    --------
    {example_iris}
    >>> ax = lg.plot.calibration(lg.Harmonic().fit(X, y))
    """
    fit = fit_of(model)
    confidence = fit.held_out.max(axis=1)
    right = fit.held_out.argmax(axis=1) == fit.labels.given
    ranges = np.minimum(confidence * n_bins, n_bins - 1).astype(int)
    bins = np.unique(ranges, return_inverse=True)[1]
    sizes = np.bincount(bins)
    ax = _axes(
        ax,
        title="Can the confidence be trusted?",
        xlabel="confidence",
        ylabel="share of held-out predictions that are right",
    )
    ax.plot([0, 1], [0, 1], color="0.6", linestyle=":")
    points = np.bincount(bins, confidence) / sizes, np.bincount(bins, right) / sizes
    ax.plot(*points, linewidth=1)
    ax.scatter(*points, s=12 + 300 * sizes / sizes.sum(), clip_on=False, zorder=3)
    ax.set(xlim=(0, 1), ylim=(0, 1))
    return ax


@with_shared_entries
def acceptance(model: Any, *, accept: float = 0.95, ax: Axes | None = None) -> Axes:
    """Draw the accuracy to expect against the share of the unlabelled rows that is accepted.

    The most confident rows are accepted first. Rows that are far from every label are not accepted.

    Parameters
    ----------
    model : GraphClassifier
        A fitted `GraphClassifier`.
    accept : float, default=0.95
        The accuracy at which to mark the share that `results` accepts.
    {axes}

    Examples
    --------
    {example_iris}
    >>> ax = lg.plot.acceptance(lg.GraphClassifier(effort="low").fit(X, y))
    """
    fit = fit_of(model)
    if not isinstance(fit, ClassFit):
        raise InputError("Only GraphClassifier accepts rows. Fit one to draw this plot.")
    rows = model.results(accept=accept)[fit.labels.unlabeled]
    ax = _axes(
        ax, title="Accuracy of the accepted rows", xlabel="unlabelled rows, most confident first"
    )
    confidence = rows["confidence"][~rows["far_from_labels"]].to_numpy()
    ax.axhline(accept, color="0.4", linestyle=":", label=f"asked for: {accept:.0%}")
    if fit.is_judged and len(confidence):
        counts, expected, cautious = fit.reliability.curve(confidence)
        ax.plot(counts / len(rows), expected, label="expected")
        ax.fill_between(
            counts / len(rows), cautious, expected, alpha=0.2, label="cautious estimate"
        )
        share = rows["accepted"].mean()
        ax.axvline(share, color="C1", label=f"accepted: {share:.0%}")
    ax.set(xlim=(0, 1), ylim=(None, 1))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set(
        major_locator=MaxNLocator(steps=[1, 2, 5, 10]), major_formatter=PercentFormatter(1)
    )
    ax.legend(loc="lower left")
    return ax


@with_shared_entries
def questions(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw how many more questions a guarantee would take, against the accuracy to guarantee.

    It is the model's forecast for an audit that began now, at a risk of 5%. With few labels it is
    too high, since `label_all` would first improve the model.

    Parameters
    ----------
    model : GraphClassifier
        A fitted `GraphClassifier`, such as the `model` that `label_all` gives.
    {axes}

    Examples
    --------
    {example_iris}
    >>> ax = lg.plot.questions(lg.GraphClassifier(effort="low").fit(X, y))
    """
    fit = fit_of(model)
    if not isinstance(fit, ClassFit):
        raise InputError("Only GraphClassifier forecasts questions. Fit one to draw this plot.")
    answers, doubts = Answers(fit.labels, np.empty(0, int)), 1 - fit.distributions.max(axis=1)
    forecasts = [Forecast(Target(None, share), answers, doubts, RISK) for share in _ACCURACIES]
    ax = _axes(
        ax,
        title="Questions for a guarantee",
        xlabel="accuracy to guarantee",
        ylabel="more questions",
    )
    ax.plot(_ACCURACIES, [one.design.questions for one in forecasts], label="expected")
    ax.axhline(answers.n_open, color="0.4", linestyle=":", label="every row")
    ax.set(xlim=(_ACCURACIES[0], 1), ylim=(0, None))
    ax.xaxis.set(major_locator=MaxNLocator(steps=[1, 2, 5]), major_formatter=PercentFormatter(1, 0))
    ax.legend(loc="center left")
    return ax


def _coordinates(fit: Fit, rows: np.ndarray) -> np.ndarray:
    graph = fit.graph
    if isinstance(graph, NeighborGraph):
        return layout.flat_map(graph.placement.space.read(rows))
    if isinstance(graph, Anchors):
        return layout.flat_map(graph.memberships_[rows] @ graph.anchors_)
    return layout.flat_map(layout.by_walks(graph.walk, _MAP_STEPS, 0)[rows])


@with_shared_entries
def prediction_map(model: Any, *, coordinates: Any = None, ax: Axes | None = None) -> Axes:
    """Draw a sample of the rows in two dimensions, coloured by prediction.

    Labelled rows have a ring, and rows that may be of a new class a cross.

    Parameters
    ----------
    model : classifier
        A fitted classifier.
    coordinates : array-like of shape (n_rows, 2), optional
        Where each fitted row lies, from UMAP for example; up to 20,000 rows are then drawn. By
        default 2,000 are laid out by t-SNE, by the distances that the graph uses.
    {axes}

    Examples
    --------
    {example_iris}
    >>> ax = lg.plot.prediction_map(lg.Harmonic().fit(X, y))
    """
    fit = fit_of(model)
    n, labelled, classes = len(fit.reached), fit.labels.indices, fit.labels.classes
    rng = np.random.default_rng(0)
    limit = _LAID_OUT_ROWS if coordinates is None else _MAP_ROWS
    ringed = rng.permutation(labelled)[:200]
    plain = np.setdiff1d(rng.choice(n, min(n, limit), replace=False), ringed)
    rows = np.concatenate([plain, ringed])
    if coordinates is not None and np.shape(coordinates) != (n, 2):
        raise InputError(
            f"coordinates must have shape {(n, 2)}, a point for each fitted row; got "
            f"{np.shape(coordinates)}."
        )
    x, y = (_coordinates(fit, rows) if coordinates is None else np.asarray(coordinates)[rows]).T

    codes = fit.distributions[rows].argmax(axis=1)
    named = np.argsort(-np.bincount(codes, minlength=len(classes)), kind="stable")
    named = np.sort(named[:_NAMED_CLASSES])
    palette = np.full((len(classes), 4), 0.8)
    palette[named] = colormaps["tab10" if len(named) <= 10 else "tab20"](np.arange(len(named)))
    colors = np.where(fit.reached[rows, None], palette[codes], (0, 0, 0, 1))
    ax, cut = _axes(ax, title="Predictions (ringed: labelled)"), len(rows) - len(ringed)
    size = float(np.clip(20_000 / len(rows), 2, 16))
    ax.scatter(x[:cut], y[:cut], s=size, c=colors[:cut], alpha=0.7, linewidths=0, rasterized=True)
    ax.scatter(x[cut:], y[cut:], s=26, c=colors[cut:], edgecolors="black", linewidths=0.7)
    entries = [("o", palette[code], _short(classes[code])) for code in named]
    if not fit.reached.all():
        entries.append(("o", np.zeros(3), "joined to no label"))
    if isinstance(fit, ClassFit) and (is_far := fit.far_from_labels[rows]).any():
        ax.scatter(x[is_far], y[is_far], s=size, c="black", marker="x", linewidths=0.5)
        entries.append(("x", np.zeros(3), "far from labels"))
    handles = [Line2D([], [], marker=mark, linestyle="", color=color) for mark, color, _ in entries]
    place: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "labelspacing": 0.25}
    legend = ax.legend(handles, [""] * len(entries), fontsize="small", frameon=False, **place)
    for text, (*_, name) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=name, **_PLAIN)
    ax.set(xticks=[], yticks=[])
    return ax
