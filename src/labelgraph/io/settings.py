"""Estimators from plain settings, as a command line or a sweep file gives them."""

from collections.abc import Mapping
from typing import Any

from labelgraph._core.exceptions import InputError, checking_input
from labelgraph._estimator import check_parameters
from labelgraph.automatic.classifier import GraphClassifier
from labelgraph.graph.knn import KNNGraph
from labelgraph.inference.catalog import METHODS
from labelgraph.learning.cross_validation import BandwidthCV
from labelgraph.learning.robust import LOOHL, MinEnt, RobustHL

BUILDERS = (KNNGraph, RobustHL, LOOHL, MinEnt, BandwidthCV)
# No parameter is more than a list of lists, and a grid adds a list of tables of lists.
_DEEPEST = 8


def refuse_deep_nesting(value: Any) -> None:
    """Stop lists within lists before they exhaust the stack of whatever copies or prints them."""
    level = [value]
    for _ in range(_DEEPEST):
        inner = (one.values() if isinstance(one, Mapping) else one for one in level)
        level = [item for one in inner for item in one if isinstance(item, list | Mapping)]
    if level:
        raise InputError("A setting is nested too deeply, in lists within lists.")


def classifiers() -> tuple[type, ...]:
    return (GraphClassifier, *METHODS)


def _named(name: Any, kinds: tuple[type, ...], what: str) -> Any:
    for kind in kinds:
        if kind.__name__.lower() == str(name).lower():
            return kind()
    names = ", ".join(kind.__name__ for kind in kinds)
    raise InputError(f"There is no {what} {name!r}; choose from {names}.")


def _configured(estimator: Any, settings: dict[str, Any]) -> Any:
    refuse_deep_nesting(settings)
    with checking_input():
        # A builder's own parameters exist once it has been set.
        for name in sorted(settings, key=len):
            if name not in (known := estimator.get_params()):
                raise InputError(
                    f"{type(estimator).__name__} has no parameter {name!r}; choose from "
                    f"{', '.join(sorted(known))}."
                )
            estimator.set_params(**{name: settings[name]})
        check_parameters(estimator)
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
