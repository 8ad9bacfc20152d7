"""Estimators from plain settings, as a command line or a sweep file gives them."""

from collections.abc import Mapping
from typing import Any

from labelgraph._core.exceptions import InputError, checking_input
from labelgraph._estimator import check_parameters
from labelgraph.auto.catalog import METHODS
from labelgraph.auto.classifier import GraphClassifier
from labelgraph.graph.knn import KNNGraph
from labelgraph.learning.cross_validation import BandwidthCV
from labelgraph.learning.robust import LOOHL, MinEnt, RobustHL

BUILDERS = (KNNGraph, RobustHL, LOOHL, MinEnt, BandwidthCV)


def classifiers() -> tuple[type, ...]:
    return (GraphClassifier, *METHODS)


def _named(name: Any, kinds: tuple[type, ...], what: str) -> Any:
    for kind in kinds:
        if kind.__name__.lower() == str(name).lower():
            return kind()
    names = ", ".join(kind.__name__ for kind in kinds)
    raise InputError(f"There is no {what} {name!r}; choose from {names}.")


def _configured(estimator: Any, settings: dict[str, Any]) -> Any:
    with checking_input():
        check_parameters(estimator.set_params(**settings))
    return estimator


def classifier_from(settings: Mapping[str, Any], others: tuple[type, ...] = ()) -> Any:
    """`method` names the class and `graph` the builder; the rest go to `set_params`.

    The class is a classifier, or one of the `others`.
    """
    rest = dict(settings)
    classifier = _named(rest.pop("method", "GraphClassifier"), (*classifiers(), *others), "method")
    graph = rest.get("graph")
    if graph is None and any(name.startswith("graph__") for name in rest):
        graph = "KNNGraph"
    if isinstance(graph, str) and not graph.startswith("precomputed"):
        rest["graph"] = _named(graph, BUILDERS, "graph builder")
    return _configured(classifier, rest)


def builder_from(settings: Mapping[str, Any]) -> Any:
    rest = dict(settings)
    return _configured(_named(rest.pop("method", "KNNGraph"), BUILDERS, "graph builder"), rest)
