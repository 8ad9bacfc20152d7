"""What each family of candidates earns, on the tuning sets: python -m benchmarks.candidates

Each problem's candidates are worked out once, and then blended again without each family. DATA and
TEXTS name the folders of `benchmarks.panel` and `benchmarks.texts`. No network, set of counts or
set of numeric targets is kept for tuning, so those are the reported sets, with other labels.
"""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import make_circles, make_moons
from sklearn.preprocessing import scale

import labelgraph as lg
from benchmarks import data, panel, regression, scores
from benchmarks.peers import prepared, tables
from benchmarks.runner import experiment_parser, markdown, measured, write_sections
from labelgraph._estimator import result_of
from labelgraph.select import engine
from labelgraph.select.candidates.base import Candidate
from labelgraph.select.catalog import FAMILIES
from labelgraph.select.kinds import LEARNED
from labelgraph.select.problem import Problem
from labelgraph.select.views import Views

N_DRAWS, N_ROWS, N_KNOWN = 3, 1000, 100
# More labels than the kernels take exactly, and enough rows to leave some unlabelled.
MANY_LABELS, MANY_ROWS = 1300, 2500
# The draws start here, so that none is one that the docs report.
FIRST_DRAW = 100
NUMBERS, MANY = "numeric targets", "many labels"
SETS = {
    "narrow": ("satimage", "vehicle", "phoneme", "twonorm"),
    "wide": ("optdigits", "COIL20", "splice"),
    "mixed": ("credit_data", "hpc_data", "OJ"),
    "words": ("banking77/words:50-62", "clinc150/words:100-125"),
    "embeddings": ("banking77/embedded:62-77", "clinc150/embedded:130-140"),
    "counts": ("starmap_mpfc",),
    "networks": ("cora", "actor"),
    "edges": ("cora",),
    "thin": ("spirals",),
    "clusters": ("circles", "moons"),
    MANY: ("satimage", "phoneme", "banking77/words:50-62"),
    NUMBERS: ("diabetes", "mpg", "friedman1", "california_housing", "yeast"),
}
# Labels of each class. With one, nothing can be held out, and the blend is chosen another way.
PER_CLASS = (1, 5, 20)
# What is dropped in turn: each family, and the one view that is as slow as a family.
DROPPED: dict[str, Callable[[Candidate], bool]] = {
    **{row.name: lambda one, name=row.name: one.family == name for row in FAMILIES},
    "the learned view": lambda one: one.name.features == LEARNED,
}


def _spirals(seed: int) -> data.Data:
    """Two arms of three turns each, which wind round each other."""
    rng, y = np.random.default_rng(seed), np.arange(MANY_ROWS) % 2
    radius = np.pi * np.sqrt(rng.uniform(1, 49, MANY_ROWS))
    angle = radius + np.pi * y
    X = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    return X + rng.normal(scale=0.1, size=X.shape), y


def _load(kind: str, name: str, seed: int) -> tuple[lg.Graph | None, Any, np.ndarray]:
    """The graph if there is one, the features, and the truth."""
    if kind in ("networks", "edges"):
        graph, X, y, _ = prepared.network(name)
        return graph, X if kind == "networks" else None, y
    if kind == "thin":
        return None, *_spirals(seed)
    if kind == "clusters":
        make = {"circles": partial(make_circles, factor=0.5), "moons": make_moons}[name]
        return None, *make(N_ROWS, noise=0.08, random_state=seed)
    if kind == "counts":
        X, types = panel.arrays(f"cells/{name}.npz")
        y = pd.factorize(pd.Series(types).mask(types.astype(str) == "NA"), sort=True)[0]
    else:
        X, y = {"mixed": tables.table, NUMBERS: regression.load}.get(kind, panel.whole)(name)
    rows = np.random.default_rng(seed).permutation(len(y))[: MANY_ROWS if kind == MANY else N_ROWS]
    return None, X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows], y[rows]


def _views(graph: lg.Graph | None, X: Any, n_rows: int) -> Views:
    """They do not depend on the labels, so those of a fit with two labels serve."""
    y = data.keep_labels(np.arange(n_rows), np.arange(2))
    return result_of(lg.GraphClassifier(graph).fit(X, y)).selection.views


def _problem(kind: str, truth: np.ndarray, per_class: int, seed: int) -> Problem:
    if kind == NUMBERS:
        rows = np.sort(np.random.default_rng(seed).choice(len(truth), N_KNOWN, replace=False))
        return Problem(rows, scale(truth[rows].reshape(N_KNOWN, -1)), None, None, seed)
    if kind == MANY:
        y = data.random_labels(truth, MANY_LABELS, seed)
    else:
        y = panel.per_class(truth, per_class, seed)
    rows = np.flatnonzero(y >= 0)
    codes = np.unique(y[rows], return_inverse=True)[1]
    return Problem(rows, np.eye(codes.max() + 1)[codes], codes, None, seed)


def _error(found: np.ndarray, truth: np.ndarray, problem: Problem) -> float:
    """On the unlabelled rows. For numbers it is the root mean square, over the targets' spread."""
    known = truth[problem.rows]
    if problem.has_classes:
        predicted = np.unique(known)[found.argmax(axis=1)]
        return data.error(predicted, truth, data.keep_labels(truth, problem.rows))
    predicted = found * known.std(axis=0) + known.mean(axis=0)
    misses = np.delete(predicted - truth.reshape(found.shape), problem.rows, axis=0)
    return float(np.sqrt(np.mean(misses**2) / truth.var(axis=0).mean()))


def rises(kind: str, name: str, per_class: int, draw: int) -> dict[str, float]:
    """How much the error rises without each family that was tried."""
    graph, X, truth = _load(kind, name, FIRST_DRAW + draw)
    views, problem = (
        _views(graph, X, len(truth)),
        _problem(kind, truth, per_class, FIRST_DRAW + draw),
    )
    are_tags, tried = truth.ndim > 1, []

    def error_without(is_dropped: Callable[[Candidate], bool]) -> float:
        def propose(views: Views, seen: Problem) -> list[Candidate]:
            if not tried:
                tried.extend(engine.all_candidates(views, seen))
            return [one for one in tried if not is_dropped(one)]

        return _error(engine.run(views, problem, are_tags, propose).scores, truth, problem)

    with_all = error_without(lambda _: False)
    return {
        family: error_without(is_dropped) - with_all
        for family, is_dropped in DROPPED.items()
        if any(map(is_dropped, tried))
    }


def families(options: Namespace) -> str:
    problems = [
        (kind, name, per_class)
        for kind, names in SETS.items()
        for name in names
        for per_class in ((0,) if kind in (MANY, NUMBERS) else PER_CLASS)
    ]
    found = measured(options, rises, problems, options.draws)
    found = found[[family for family in DROPPED if family in found]]
    kinds = found.index.get_level_values(0).str.partition(" (").get_level_values(0)
    table = found.groupby(kinds, sort=False).mean().T.map("{:z.2f}".format, na_action="ignore")
    print(markdown(table, "Rise of the error without"), end="\n\n")
    overall = [f"{name} {rise.mean():z.2f}±{rise.sem():.2f}" for name, rise in found.items()]
    return f"The error rises by these points, with standard errors: {scores.listed(overall)}."


if __name__ == "__main__":
    parser = experiment_parser(__doc__)
    parser.add_argument("--draws", type=int, default=N_DRAWS, help="draws of labels for each set")
    write_sections(parser, families, page="mathematics.md")
