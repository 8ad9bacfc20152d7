"""The migration from format 1, which stored the release's private classes and their attributes.

The names of those classes live on here only. Nothing in this file may change its meaning.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from labelgraph.storage.records import Record

Fields = dict[str, Any]

# Classes whose attributes are today's fields.
_RENAMED = {
    "Labels": "labels",
    "Kernel": "kernel",
    "Neighbors": "neighbors",
    "ExactIndex": "exact_index",
    "TreeIndex": "tree_index",
    "DescentIndex": "descent_index",
    "Frame": "frame",
    "Partition": "partition",
    "Centers": "centers",
    "Linear": "linear",
    "KernelRidge": "kernel_ridge",
    "Forest": "forest",
}
# Classes that are read by the record that holds them.
_ABSORBED = ("Space", "View", "GraphVote", "Ensemble", "Standardizer")
_BUILDERS = ("KNNGraph", "RobustHL", "LOOHL", "MinEnt", "BandwidthCV")
_METHODS = (
    "Harmonic",
    "Spreading",
    "PGP",
    "MeasurePropagation",
    "AnchorGraph",
    "Poisson",
    "Matern",
)
# In format 1 these two decided by "cmn" unless they were told otherwise.
CMN_BY_DEFAULT = ("Harmonic", "Spreading")


def migrate(value: Any) -> Any:
    """The content of a file of format 1, as records of format 2."""
    if isinstance(value, list | tuple):
        return type(value)(map(migrate, value))
    if isinstance(value, dict):
        return {key: migrate(item) for key, item in value.items()}
    if not isinstance(value, Record):
        return value
    name, old = value.tag, migrate(value.fields)
    if name in _RENAMED:
        return Record(_RENAMED[name], old)
    if name in _ABSORBED:
        return old
    if name in _BUILDERS:
        return _estimator(name, old, _built_graph)
    if name in _METHODS:
        return _estimator(name, old, lambda old: _method_fit(name, old))
    if name == "Schema":
        return _source(old)
    if name == "GraphClassifier":
        return _estimator(name, old, _blend_fit)
    return {"CellIndex": _cell_index, "PrecomputedGraph": _graph, "Anchors": _anchors}[name](old)


def _record(tag: str, /, **fields: Any) -> Record:
    return Record(tag, fields)


def _parameters(old: Fields) -> Fields:
    return {key: value for key, value in old.items() if "_" not in (key[0], key[-1])}


def _estimator(name: str, old: Fields, result: Callable[[Fields], Record] | None = None) -> Record:
    return _record(
        "estimator",
        name=name,
        parameters=_parameters(old),
        n_features=old.get("n_features_in_"),
        feature_names=old.get("feature_names_in_"),
        inputs=None,
        result=result(old) if result and "n_features_in_" in old else None,
    )


def _source(old: Fields) -> Record:
    """Numbers kept their units, and each category was a column of 0 and 1 after them."""
    plain = {"kind": "number", "knee": None, "center": 0.0, "scale": 1.0, "mark": None}
    parts = [
        *(
            _record("number_part", median=old["medians"].get(name, np.nan), **plain)
            for name in old["numeric"]
        ),
        *(
            _record("category_part", levels=levels, step=1.0, n_left_out=0)
            for levels in old["categories"].values()
        ),
    ]
    encoding = _record(
        "encoding",
        names=[*old["numeric"], *old["categories"]],
        parts=parts,
        n_gaps=[0] * len(parts),
        order=list(range(len(parts))),
        is_weighed=False,
    )
    return _record("source", encoding=encoding, ids=old["ids"], rows=None, label=None)


def _cell_index(old: Fields) -> Record:
    return Record("cell_index", {key: value for key, value in old.items() if key != "projected"})


def _anchors(old: Fields) -> Record:
    return Record("anchors", {key.lstrip("_"): value for key, value in old.items()})


def _graph(old: Fields) -> Record:
    weights, kernel = old["weights_"], old["_kernel"]
    placement = _record("by_weights", n_columns=weights.shape[0])
    if kernel is not None:
        placement = _record("by_distances", kernel=kernel)
    graph = _record("matrix_graph", weights=weights, placement=placement)
    built = _record("built_graph", graph=graph, learned=None, nodes=None, feature_names=None)
    return _record("graph", built=built)


def _built_graph(old: Fields) -> Record:
    space, found = old["_space"], old["_neighbors"].fields
    kind = "euclidean" if space["row_scale"] is None else "cosine"
    placement = _record(
        "by_features",
        table=space["table"],
        metric=_record("metric", kind=kind, scale=space["scale"], center=None, axes=None),
        index=found["index"],
        kernel=old["_kernel"],
        n_neighbors=found["ids"].shape[1],
    )
    sources, targets = _edges_beyond(found["ids"], old["weights_"])
    graph = _record(
        "neighbor_graph",
        placement=placement,
        neighbors=found["ids"],
        extra_sources=sources,
        extra_targets=targets,
        recall=found["recall"],
    )
    learned = _learned(old, old["bandwidths_"]) if "bandwidths_" in old else None
    return _record("built_graph", graph=graph, learned=learned, nodes=None, feature_names=None)


def _edges_beyond(neighbors: np.ndarray, weights: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The edges that no list of neighbours holds. They lead out of groups of equal rows."""
    rows = np.repeat(np.arange(len(neighbors)), neighbors.shape[1])
    listed = sp.csr_array((np.ones(len(rows), bool), (rows, neighbors.ravel())), weights.shape)
    extra = sp.triu((weights != 0) > listed + listed.T).tocoo()
    return extra.row.astype(np.int32), extra.col.astype(np.int32)


def _learned(old: Fields, bandwidths: np.ndarray | None) -> Record:
    return _record(
        "learned_metric",
        bandwidths=bandwidths,
        importances=old["feature_importances_"],
        history=old["history_"],
        n_iter=old.get("n_iter_"),
    )


def _inner_graph(public: Record) -> tuple[Record, Record]:
    """The graph behind a migrated `graph_`, and its placement."""
    if public.tag == "anchors":
        return public, public
    graph = public.fields["built" if public.tag == "graph" else "result"].fields["graph"]
    return graph, graph.fields["placement"]


def _classification(old: Fields) -> Fields:
    graph, placement = _inner_graph(old["graph_"])
    same = ("scores", "reached", "n_iter", "residual", "nonsmoothness", "nonsmoothness_edges")
    return {
        "labels": old["_labels"],
        "public_graph": old["graph_"],
        "graph": graph,
        "placement": placement,
        "row_names": None,
        **{name: old[f"{name}_"] for name in same},
    }


def _method_fit(name: str, old: Fields) -> Record:
    distributions = old["label_distributions_"]
    settings = {key: value for key, value in _parameters(old).items() if key != "graph"}
    return _record(
        "method_fit",
        **_classification(old),
        settings=_estimator(name, settings),
        decision=_record("decision", rule=old["decision"], prior=old["_prior"]),
        # The factors were not stored, so every row's distribution is taken as it was.
        class_factors=np.ones(distributions.shape[1]),
        faint_rows=np.arange(len(distributions)),
        faint_distributions=distributions,
        importance=old["importance_"] if old["importance_used_"] else None,
        anchor_scores=old.get("_anchor_scores"),
    )


def _blend_fit(old: Fields) -> Record:
    common, ensemble, base = _classification(old), old["_ensemble"], old["_base_view"]
    if base is not None and (base["scale"] != 1).any():
        # The builder did not show that its features had been standardised.
        old["graph_"].fields["parameters"]["bandwidth"] = 1 / base["scale"]

    def graph_vote(vote: Fields) -> Record:
        placement, view = _inner_graph(vote["graph"])[1], vote["view"]
        if view is not None and view["axes"] is not None:
            # The graph held the projected rows. They follow from the table and the view.
            parts = {name: view[name] for name in ("scale", "center", "axes")}
            placement.fields["metric"] = _record("metric", kind=view["metric"], **parts)
            placement.fields["table"] = common["placement"].fields["table"]
        return _record("graph_vote", placement=placement, votes=vote["votes"])

    codes = old["_labels"].fields["codes"]
    counts = np.bincount(codes[codes >= 0])
    standardizer = Record("standardizer", (ensemble["standardizer"] or {}) | {"columns": None})
    model_votes = [
        _record("model_vote", standardizer=standardizer, model=model, factor=factor, weight=weight)
        for model, factor, weight in ensemble["models"]
    ]
    return _record(
        "blend_fit",
        **common,
        ensemble=_record(
            "ensemble",
            graph_votes=[graph_vote(vote) for vote in ensemble["graphs"]],
            model_votes=model_votes,
            exponent=ensemble["exponent"],
            class_factors=None,
        ),
        closeness=old["_closeness"],
        fallback=counts / counts.sum(),
        **dict.fromkeys(("groups", "prior", "judging", "choice")),
        progress=[],
        held_out=old["_held_out_scores"],
        estimated_accuracy=old["estimated_accuracy_"],
        accuracy_interval=old["accuracy_interval_"],
        candidates=old["candidates_"],
        learned=None if old["history_"] is None else _learned(old, None),
    )


def identity_tree(tree: Any) -> Any:
    """A packed part of a checkpoint's identity, spelled as format 1 took its digest."""
    if isinstance(tree, dict) and tree.get("record", [None])[0] == "labels":
        return {"object": ["Labels", tree["record"][1]]}
    pairs = tree.get("dict", []) if isinstance(tree, dict) else []
    if any(["class", name] in pairs for name in CMN_BY_DEFAULT):
        # Only the settings that differed from their defaults were listed.
        return {"dict": [pair for pair in pairs if pair != ["decision", "cmn"]]}
    return tree


def stage_files(folder: Path, stages: tuple[str, ...]) -> list[Path]:
    """The files of a checkpoint that may hold the last of these nested stages.

    Stages were numbered in the order in which they ran. That identifies a round of learning, and a
    search can be recognised by its distances. It does not say which candidate some scores were of.
    """
    kind = stages[-1].partition("-")[0]
    if kind == "neighbors":
        numbered = ("neighbors-[0-9].lgz", "neighbors-[0-9][0-9].lgz", "fold-?.neighbors-1.lgz")
        return [path for pattern in numbered for path in sorted(folder.glob(pattern))]
    endings = {"round": "", "bandwidth": "", "start": "-1", "anchors": "-1"}
    if kind not in endings:
        return []
    return list(folder.glob(f"{'.'.join(stages)}{endings[kind]}.lgz"))
