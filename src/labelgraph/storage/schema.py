"""Every kind of record that a file of the current format can hold, with its fields.

Changing a tag or a field changes the format, and needs a migration; adding a tag does not.

Sizes in capitals must agree throughout a model: N rows, M features, C classes and L labels. Sizes
in lower case must agree within their record. Each group of columns has its own M.
"""

from dataclasses import dataclass

FORMAT_VERSION = 4


@dataclass(frozen=True)
class Array:
    """A dense or sparse array, or None. Positions are at least `least`, and less than `below`."""

    kinds: str
    shape: tuple[str, ...]
    below: str | None = None
    least: int | None = None


def numbers(*shape: str) -> Array:
    return Array("fiub", shape)


def positions(*shape: str, below: str | None = None, least: int = 0) -> Array:
    return Array("iu", shape, below, least)


def names(*shape: str) -> Array:
    return Array("fiubOUSmM", shape)


# A number, text, a table, a list or another record.
VALUE = "value"
# The same, but its sizes need not be the model's: a parameter may be a graph of other rows.
UNRELATED = "unrelated"

_CLASSIFICATION: dict[str, Array | str] = {
    "labels": VALUE,
    "public_graph": VALUE,
    "graph": VALUE,
    "placement": VALUE,
    "scores": numbers("N", "C"),
    "reached": numbers("N"),
    "nonsmoothness": VALUE,
    "nonsmoothness_edges": VALUE,
    "row_names": VALUE,
}

RECORDS: dict[str, dict[str, Array | str]] = {
    # What users hold.
    "estimator": {
        "name": VALUE,
        "parameters": UNRELATED,
        "n_features": VALUE,
        "feature_names": names("columns"),
        "inputs": VALUE,
        "result": VALUE,
    },
    "table_encoder": {"parameters": VALUE, "encoding": VALUE},
    "graph": {"built": VALUE},
    "source": dict.fromkeys(("ids", "rows", "label", "is_of_a_folder"), VALUE),
    "labels": {"classes": names("C"), "codes": positions("N", below="C", least=-1)},
    # The way to a guarantee. Rows may have been added to the model since.
    "campaign": {
        "queue": positions("queue"),
        **dict.fromkeys(("targets", "seed", "risk", "n_later", "guesses", "audits"), UNRELATED),
        **dict.fromkeys(("share_of_risk_left", "is_out_of_reach"), VALUE),
    },
    "target": {"label": VALUE, "share": VALUE},
    "audit": {
        "order": positions("n"),
        "stages": numbers("n"),
        **dict.fromkeys(("chance", "stop", "share_of_risk"), VALUE),
    },
    # How a table's columns became features.
    "inputs": {"names": VALUE, "encoding": VALUE, "layer": VALUE},
    "encoding": dict.fromkeys(
        ("names", "parts", "n_gaps", "order", "is_weighed", "spellings", "groups"), VALUE
    ),
    "number_part": dict.fromkeys(("kind", "median", "knee", "center", "scale", "mark"), VALUE),
    "category_part": dict.fromkeys(("levels", "step", "n_left_out", "n_shared"), VALUE),
    "date_part": {"trend": VALUE, "cycles": VALUE},
    "vector_part": {"means": numbers("width"), "scale": VALUE},
    "text_part": {
        "words": VALUE,
        "rarity": numbers("words"),
        "axes": numbers("words", "axes"),
        "knows_scripts": VALUE,
        "n_texts": VALUE,
        "unknown_words": numbers("quantiles"),
        "scale": VALUE,
    },
    "sentence_part": {"source": VALUE, "lists": VALUE},
    "sentence_model": {
        **dict.fromkeys(("name", "revision", "window", "kind"), VALUE),
        "probes": numbers("texts", "width"),
    },
    "joined_part": {},
    "unused_part": {"reason": VALUE},
    # Graphs.
    "built_graph": {
        "graph": VALUE,
        "learned": VALUE,
        "nodes": names("N"),
        "feature_names": names("M"),
    },
    "learned_metric": {
        "bandwidths": numbers("M"),
        "importances": numbers("M"),
        "history": VALUE,
        "n_iter": VALUE,
    },
    "neighbor_graph": {
        "placement": VALUE,
        "neighbors": positions("N", "k", below="N"),
        "extra_sources": positions("extra", below="N"),
        "extra_targets": positions("extra", below="N"),
        "recall": VALUE,
    },
    "matrix_graph": {"weights": numbers("N", "N"), "placement": VALUE},
    "anchors": {
        "anchors_": numbers("A", "M"),
        "memberships_": numbers("N", "A"),
        "metric": VALUE,
        "n_nearest": VALUE,
        "width": VALUE,
    },
    "metric": {
        "kind": VALUE,
        "scale": numbers("M"),
        "center": numbers("M"),
        "axes": numbers("M", "axes"),
    },
    "count_metric": {
        "kind": VALUE,
        "scale": numbers("M"),
        "center": numbers("M"),
        "axes": numbers("M", "axes"),
        "total": VALUE,
    },
    "kernel": {"sharpness": VALUE, "widths": numbers("N")},
    # How new rows find their place among the fitted ones.
    "by_features": {
        "table": numbers("N", "M"),
        "metric": VALUE,
        "index": VALUE,
        "kernel": VALUE,
        "n_neighbors": VALUE,
    },
    "by_distances": {"kernel": VALUE},
    "by_weights": {"n_columns": VALUE},
    # Searches. An index leaves out rows that are empty, so its own rows may be fewer than N.
    "neighbors": {
        "ids": positions("n", "k", below="n"),
        "squared": numbers("n", "k"),
        "recall": VALUE,
        "index": VALUE,
    },
    "neighbor_lists": {"placement": VALUE, "found": VALUE},
    "exact_index": {},
    "tree_index": {},
    "joined_index": {"parts": VALUE, "sizes": VALUE},
    "sparse_index": {"budget": VALUE, "n_candidates": VALUE},
    # pynndescent writes -1 where it found too few candidates.
    "descent_index": {"graph": positions("n", "width", below="n", least=-1), "seed": VALUE},
    "cell_index": {
        "frame": VALUE,
        "partition": VALUE,
        "n_probes": VALUE,
        "n_candidates": VALUE,
        "quantized": VALUE,
    },
    "code_index": {
        "frame": VALUE,
        "projection": VALUE,
        "tree": VALUE,
        "order": positions("n", below="n"),
        "starts": positions("cells"),
        "n_probes": VALUE,
        "n_candidates": VALUE,
    },
    "projection": {"axes": numbers("columns", "axes"), "usual_left": VALUE},
    "cell_tree": {"levels": VALUE},
    "cell_level": {"centers": numbers("nodes", "words"), "starts": positions("parents")},
    "frame": {"center": numbers("columns"), "gain": numbers("columns"), "unit": VALUE},
    "partition": {
        "centers": VALUE,
        "members": positions("n", below="n"),
        "starts": positions("cells"),
    },
    "centers": {"points": numbers("cells", "columns"), "cells": VALUE},
    # What a method found.
    "method_fit": {
        **_CLASSIFICATION,
        "n_iter": VALUE,
        "residual": VALUE,
        "settings": UNRELATED,
        "decision": VALUE,
        "class_factors": numbers("C"),
        "faint_rows": positions("faint", below="N"),
        "faint_distributions": numbers("faint", "C"),
        "importance": numbers("N"),
        "anchor_scores": numbers("A", "C"),
    },
    "decision": {"rule": VALUE, "prior": numbers("C")},
    # What GraphClassifier and GraphRegressor found. For the second, C counts its targets, and L the
    # rows that have any value.
    "class_fit": {
        **_CLASSIFICATION,
        "selection": VALUE,
        "class_factors": numbers("C"),
        "closeness": numbers("N"),
        "fallback": numbers("C"),
        "groups": positions("N"),
        "prior": numbers("C"),
        "judging": VALUE,
        "progress": VALUE,
        "arrivals": VALUE,
        "calibrates_new_rows": VALUE,
        "held_out": numbers("L", "C"),
        "estimated_accuracy": VALUE,
        "accuracy_interval": VALUE,
    },
    "arrivals": {"updates": positions("L"), "ranks": numbers("L"), "starts": VALUE},
    "judging": {"judges": positions("j", below="L"), "units": positions("L"), "is_random": VALUE},
    "value_fit": {
        **dict.fromkeys(
            ("values", "selection", "graph", "placement", "rivalry", "row_names"), VALUE
        ),
        "predictions": numbers("N", "C"),
        "reached": numbers("N"),
        "held_out": numbers("L", "C"),
        "groups": positions("N"),
    },
    "known_values": {
        "n_rows": VALUE,
        "rows": positions("L"),
        "values": numbers("L", "C"),
        "names": VALUE,
        "is_flat": VALUE,
    },
    "selection": dict.fromkeys(("blends", "lead", "n_added"), VALUE),
    "group_blend": dict.fromkeys(("views", "ensemble", "candidates", "learned"), VALUE),
    "views": {
        "table": numbers("N", "M"),
        **dict.fromkeys(("given", "placement", "encoding", "effort_name", "seed", "graphs"), VALUE),
        "descriptions": VALUE,
        "added": VALUE,
    },
    "unlikeness": {"distance": numbers("added"), "lacks": numbers("added")},
    "descriptions": {
        "classes": VALUE,
        "rows": numbers("described", "M"),
        "columns": positions("own", below="M"),
        "group": VALUE,
    },
    "ensemble": dict.fromkeys(("width", "graph_votes", "model_votes", "exponent"), VALUE),
    "graph_vote": {"placement": VALUE, "votes": numbers("N", "C")},
    "model_vote": {
        "metric": VALUE,
        "straightening": VALUE,
        "model": VALUE,
        "columns": positions("own"),
        "weights": numbers("own"),
        "sharpness": VALUE,
    },
    "student": {
        "classes": names("C"),
        "usual_row": numbers("one", "M"),
        "metric": VALUE,
        "columns": positions("used"),
        "center": numbers("used"),
        "scale": numbers("used"),
        "weights": numbers("used", "C"),
        "intercept": numbers("C"),
        "inward": numbers("plain", "hidden"),
        "thresholds": numbers("hidden"),
        "outward": numbers("hidden", "C"),
        "agreement": VALUE,
    },
    "straightening": {
        "columns": positions("bent"),
        **dict.fromkeys(("slope", "offset", "center", "spread"), numbers("bent")),
    },
    "linear": {
        "weights": numbers("axes", "own"),
        "intercept": numbers("own"),
        "is_squashed": VALUE,
    },
    "gaussian": {
        "centers": numbers("centers", "axes"),
        "width": VALUE,
        "coefficients": numbers("centers", "own"),
        "intercept": numbers("own"),
    },
    "forest": {
        "roots": positions("trees", below="nodes"),
        "children": positions("nodes", "two", below="nodes"),
        "features": positions("nodes", below="used"),
        "thresholds": numbers("nodes"),
        "shares": numbers("nodes", "own"),
        "columns": positions("used"),
        "depth": VALUE,
        "is_rooted": VALUE,
    },
}
