"""The part of a summary that says which methods were chosen, in everyday names."""

import pandas as pd

from labelgraph.select import network
from labelgraph.select.kinds import COUNTS, GIVEN, LABELS_ONLY, LEARNED, PRINCIPAL

# More lines than this would not be read.
_LISTED = 5
# A name that is in neither table is shown as `candidates_` has it.
_METHODS = {
    "Matern": "spreading over a graph (Matern)",
    "Poisson": "spreading over a graph (Poisson)",
    "class means": "nearest class mean",
    "nearby labels": "mean of the nearby labels",
    "discriminant": "linear discriminant",
    "ridge": "ridge regression",
    "ridge on the numbers as given": "ridge regression",
    "wide kernel ridge": "kernel ridge regression",
    "narrow kernel ridge": "kernel ridge regression",
}
_VIEWS = {
    "raw": "the features as they are",
    "standardized": "the standardised features",
    "cosine": "the cosine similarity of rows",
    PRINCIPAL: "the principal components",
    COUNTS: "the normalised counts",
    LEARNED: "feature weights learned from the labels",
    LABELS_ONLY: "only the labelled rows",
    GIVEN: "your graph",
    network.EDGES: "only the edges",
    network.FEATURES: "only the features",
    network.PLACE: "each node's degree and triangles",
    network.NEAR: "the features averaged over near nodes",
    network.FAR: "the features averaged over a wide neighbourhood",
    network.BESIDE: "each node's features beside those of its neighbours",
}


def on_the_methods(candidates: pd.DataFrame) -> list[str]:
    """Candidates that differ only in their settings count as one method."""
    views, weights = candidates["features"], candidates["weight"]
    methods = candidates["method"].str.split(r"[(,]", regex=True).str[0].replace(_METHODS)
    names = methods + ", using " + views.replace(_VIEWS)
    if "group" in candidates:
        names = methods + ", on " + candidates["group"]
    totals = weights.groupby(names, sort=False).sum()
    used = totals[totals > 0].sort_values(ascending=False, kind="stable")
    heading = f"The model uses {len(used)} of the {len(totals)} methods that it tried"
    heading += ". These weigh the most:" if len(used) > _LISTED else ", with these weights:"
    lines = [
        heading,
        *(f"  {weight:4.0%}  {name}" for name, weight in used.head(_LISTED).items()),
    ]
    if (views == network.EDGES).any():
        edges = views.isin([network.EDGES, network.PLACE])
        both = views.isin([network.NEAR, network.FAR, network.BESIDE])
        lines.append(
            f"In all, the edges alone weigh {weights[edges].sum():.0%}, the features alone "
            f"{weights[~(edges | both)].sum():.0%}, and both together {weights[both].sum():.0%}."
        )
    return lines
