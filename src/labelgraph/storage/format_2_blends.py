"""Brings the results of `GraphClassifier` and `GraphRegressor` from format 2 to format 3.

Their blends become today's terms, which predict what they did. Their views are made anew by the
first update.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from labelgraph.storage.records import Record

Fields = dict[str, Any]


def migrate(record: Record) -> None:
    """Change an estimator's result in place. Any other record is kept."""
    result = record.fields["result"] if record.tag == "estimator" else None
    if result is not None and result.tag == "blend_fit":
        result.tag, result.fields = "class_fit", _class_fit(result.fields, record.fields)
    elif result is not None and result.tag == "regression_fit":
        result.tag, result.fields = "value_fit", _value_fit(result.fields, record.fields)


def _record(tag: str, /, **fields: Any) -> Record:
    return Record(tag, fields)


def _views(estimator: Fields, given: Record | None, placement: Record, seed: int) -> Record:
    inputs = estimator["inputs"]
    return _record(
        "views",
        table=placement.fields.get("table"),
        given=given,
        placement=given and placement,
        encoding=inputs and inputs.fields["encoding"],
        effort_name=estimator["parameters"].get("effort", "medium"),
        seed=seed,
        graphs={},
        descriptions=None,
    )


def _class_fit(old: Fields, estimator: Fields) -> Fields:
    mixture, choice, width = old.pop("ensemble").fields, old.pop("choice"), old["scores"].shape[1]
    models = [
        _model_vote(one["standardizer"], one["model"], np.full(width, one["weight"]), one["factor"])
        for one in (vote.fields for vote in mixture["model_votes"])
    ]
    votes = {"graph_votes": mixture["graph_votes"], "model_votes": models}
    given = None if estimator["parameters"]["graph"] is None else old["graph"]
    selection = _record(
        "selection",
        views=_views(estimator, given, old["placement"], choice.fields["seed"] if choice else 0),
        ensemble=_record("ensemble", width=width, exponent=mixture["exponent"], **votes),
        candidates=old.pop("candidates"),
        learned=old.pop("learned"),
        n_added=0,
    )
    return old | {
        "selection": selection,
        "class_factors": mixture["class_factors"],
        "arrivals": None,
    }


def _value_fit(old: Fields, estimator: Fields) -> Fields:
    placement, standardizer, votes = (
        old["placement"],
        old.pop("standardizer"),
        old.pop("graph_votes"),
    )
    width, models = votes.shape[1], []
    for model in old.pop("models"):
        own = model.fields
        if model.tag == "forest_values":
            models.append(_model_vote(standardizer, own["forest"], own["weights"][own["columns"]]))
            models[-1].fields["columns"] = own["columns"]
        else:
            models.append(_model_vote(standardizer, model, np.ones(width)))
    terms = {
        "graph_votes": [_record("graph_vote", placement=placement, votes=votes)],
        "model_votes": models,
    }
    graph, seed = (
        _graph_of(estimator["parameters"]["graph"], placement),
        estimator["parameters"]["random_state"],
    )
    selection = _record(
        "selection",
        views=_views(estimator, graph, placement, seed or 0),
        ensemble=_record("ensemble", width=width, exponent=None, **terms),
        candidates=old.pop("candidates").assign(n_neighbors=0),
        learned=None,
        n_added=0,
    )
    return old | {"selection": selection, "graph": graph, "groups": None, "row_names": None}


def _graph_of(parameter: Any, placement: Record) -> Record | None:
    """A regressor's given graph, unless its nodes may have had another order in the fit."""
    if not isinstance(parameter, Record) or parameter.tag != "graph":
        return None
    built = parameter.fields["built"].fields
    is_in_order = built["nodes"] is None or built["graph"].fields["placement"] is placement
    return built["graph"] if is_in_order else None


def _model_vote(
    standardizer: Record, model: Record, weights: np.ndarray, sharpness: float | None = None
) -> Record:
    """Only the classifier's models had a `sharpness`."""
    rows, own, is_of_classes = standardizer.fields, model.fields, sharpness is not None
    kept, n_columns = rows["columns"], len(rows["scale"])

    def widened(matrix: Any) -> Any:
        """Sparse rows were cut to the `kept` columns, and one more that no label used."""
        if kept is None:
            return matrix
        cut = sp.csr_array(matrix[:, : len(kept)])
        return sp.csr_array((cut.data, kept[cut.indices], cut.indptr), (cut.shape[0], n_columns))

    if model.tag == "forest":
        columns = own["columns"] if kept is None else np.append(kept, 0)[own["columns"]]
        new = Record("forest", own | {"columns": columns, "is_rooted": is_of_classes})
    elif model.tag in ("linear", "linear_values"):
        slopes = own["weights"] if kept is None else sp.csr_array(widened(own["weights"].T).T)
        new = _record(
            "linear", weights=slopes, intercept=own["intercept"], is_squashed=is_of_classes
        )
    else:
        terms = {name: own[name] for name in ("width", "coefficients")}
        intercept = own["coefficients"].sum(axis=0) if is_of_classes else own["intercept"]
        new = _record("gaussian", centers=widened(own["rows"]), intercept=intercept, **terms)
    return _record(
        "model_vote",
        metric=_record(
            "metric", kind=rows["metric"], scale=rows["scale"], center=rows["center"], axes=None
        ),
        straightening=own.get("straightening"),
        model=new,
        columns=np.arange(len(weights)),
        weights=weights,
        sharpness=sharpness,
    )
