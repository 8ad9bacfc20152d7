"""Pictures of a fit. Each function draws on `ax`, or on new axes, and returns them."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullFormatter, ScalarFormatter
from sklearn.decomposition import PCA
from sklearn.utils.validation import check_is_fitted

from labelgraph.graph.space import Space
from labelgraph.linalg.walk import Walk

__all__ = [
    "calibration",
    "confusion_matrix",
    "feature_importances",
    "history",
    "prediction_map",
    "stability_curve",
]

_MAP_ROWS = 20_000
_NAMED_CLASSES = 20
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


def _learner(model: Any) -> Any:
    """The part of a model that learned a metric, if any did."""
    parts = model, getattr(model, "graph_", None)
    return next((part for part in parts if getattr(part, "history_", None) is not None), None)


def _require_learner(model: Any) -> Any:
    check_is_fitted(model)
    if (learner := _learner(model)) is None:
        raise ValueError("This model has learned no metric; fit it with graph=RobustHL().")
    return learner


def feature_importances(model: Any, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """The `top` features of a learned metric, and the share of all the others together."""
    shares = _require_learner(model).feature_importances_
    names = getattr(model, "feature_names_in_", None)
    order = np.argsort(-shares, kind="stable")[:top]
    title = "Feature importances"
    if len(shares) > top:
        title += f" (the other {len(shares) - top:,} have {1 - shares[order].sum():.0%})"
    ax = _axes(ax, title=title, xlabel="share of the variance in the learned metric")
    ax.barh(range(len(order)), shares[order])
    ticks = [f"feature {d}" if names is None else _short(names[d]) for d in order]
    ax.set_yticks(range(len(order)), ticks, fontsize="small", **_PLAIN)
    ax.set_ylim(len(order) - 0.4, -0.6)
    return ax


def history(model: Any, *, ax: Axes | None = None) -> Axes:
    """The objective while the metric was learned. Lines break where the neighbours were rebuilt."""
    table = _require_learner(model).history_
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


def stability_curve(curve: Any, *, ax: Axes | None = None) -> Axes:
    """The result of `labelgraph.model_selection.stability_curve`."""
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


def confusion_matrix(model: Any, *, ax: Axes | None = None) -> Axes:
    """Each given label against its prediction when held out."""
    check_is_fitted(model)
    count = len(model.classes_)
    counts = np.zeros((count, count), int)
    np.add.at(counts, (model._labels.given, model._held_out.argmax(axis=1)), 1)
    shares = counts / counts.sum(axis=1, keepdims=True)
    ax = _axes(ax, title="Held-out labels", xlabel="predicted", ylabel="given")
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    shown = np.arange(0, count, -(-count // _NAMED_CLASSES))
    names = [_short(name) for name in model.classes_[shown]]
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


def calibration(model: Any, *, n_bins: int = 10, ax: Axes | None = None) -> Axes:
    """How often held-out predictions of each confidence were right. Area shows their number."""
    check_is_fitted(model)
    confidence = model._held_out.max(axis=1)
    right = model._held_out.argmax(axis=1) == model._labels.given
    bins = np.unique(np.minimum(confidence * n_bins, n_bins - 1).astype(int), return_inverse=True)[
        1
    ]
    sizes = np.bincount(bins)
    ax = _axes(ax, title="Calibration on held-out labels", xlabel="confidence", ylabel="accuracy")
    ax.plot([0, 1], [0, 1], color="0.6", linestyle=":")
    points = np.bincount(bins, confidence) / sizes, np.bincount(bins, right) / sizes
    ax.plot(*points, linewidth=1)
    ax.scatter(*points, s=12 + 300 * sizes / sizes.sum(), clip_on=False, zorder=3)
    ax.set(xlim=(0, 1), ylim=(0, 1))
    return ax


def _coordinates(model: Any, rows: np.ndarray) -> np.ndarray:
    graph = model.graph_
    if hasattr(graph, "_space"):
        points = graph._space.read(rows)
    elif hasattr(graph, "anchors_"):
        points = graph.memberships_[rows] @ graph.anchors_
    else:
        # A given graph has no features; noise that has diffused along it takes its shape.
        walk = Walk.from_weights(graph.weights_)
        step, points = walk.kernel().multiply, np.random.default_rng(0).normal(size=(walk.n, 16))
        for _ in range(60):
            points = (points + step(points)) / 2
        points = points[rows]
    if min(points.shape) > 2 and Space.of(points).variances().any():
        return PCA(2, random_state=0).fit_transform(points)
    return np.pad(Space.of(points).read_dense(np.arange(len(rows))), ((0, 0), (0, 1)))[:, :2]


def prediction_map(model: Any, *, coordinates: Any = None, ax: Axes | None = None) -> Axes:
    """Up to 20,000 rows in two dimensions, coloured by prediction. Labelled rows have a ring.

    `coordinates` has two columns and a row for each fitted row, from UMAP for example. By default
    they are the principal axes of the graph's own metric.
    """
    check_is_fitted(model)
    n, labelled = len(model.reached_), model._labels.indices
    rng = np.random.default_rng(0)
    limit = min(_MAP_ROWS, max(1000, 2**25 // model.n_features_in_))
    ringed = rng.permutation(labelled)[:200]
    rows = np.concatenate([rng.choice(n, min(n, limit), replace=False), ringed])
    if coordinates is not None and np.shape(coordinates) != (n, 2):
        raise ValueError(f"coordinates must have shape {(n, 2)}; got {np.shape(coordinates)}.")
    points = _coordinates(model, rows) if coordinates is None else np.asarray(coordinates)[rows]

    codes = model.label_distributions_[rows].argmax(axis=1)
    named = np.argsort(-np.bincount(codes, minlength=len(model.classes_)), kind="stable")
    named = np.sort(named[:_NAMED_CLASSES])
    palette = np.full((len(model.classes_), 4), 0.8)
    palette[named] = colormaps["tab10" if len(named) <= 10 else "tab20"](np.arange(len(named)))
    colors = np.where(model.reached_[rows, None], palette[codes], (0, 0, 0, 1))
    ax, cut = _axes(ax, title="Predictions (ringed: labelled)"), len(rows) - len(ringed)
    size = float(np.clip(12_000 / cut, 2, 16))
    ax.scatter(
        points[:cut, 0],
        points[:cut, 1],
        s=size,
        c=colors[:cut],
        alpha=0.7,
        linewidths=0,
        rasterized=True,
    )
    ax.scatter(
        points[cut:, 0], points[cut:, 1], s=26, c=colors[cut:], edgecolors="black", linewidths=0.7
    )
    entries = [(palette[code], _short(model.classes_[code])) for code in named]
    entries += [(np.zeros(3), "not reached")] * (not model.reached_.all())
    handles = [Line2D([], [], marker="o", linestyle="", color=color) for color, _ in entries]
    place: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "labelspacing": 0.25}
    legend = ax.legend(handles, [""] * len(entries), fontsize="small", frameon=False, **place)
    for text, (_, name) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=name, **_PLAIN)
    ax.set(xticks=[], yticks=[])
    return ax
