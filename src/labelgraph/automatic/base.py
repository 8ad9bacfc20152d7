"""What `GraphClassifier` and `GraphRegressor` share: their graph, their effort and their groups."""

import os
from dataclasses import replace
from typing import Any, Self

from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import as_labels, as_pandas
from labelgraph._core.parameters import check_choice
from labelgraph._core.row_index import read_groups
from labelgraph._estimator import Job, check_parameters, fitted, inputs_of
from labelgraph.graph.knn import KNNGraph
from labelgraph.graph.placement import ByFeatures
from labelgraph.graph.precomputed import PRECOMPUTED
from labelgraph.graph.public import Graph
from labelgraph.inference.predictor import GraphInUse, Predictor, is_precomputed
from labelgraph.select.kinds import EFFORTS
from labelgraph.select.views import Views
from labelgraph.storage.checkpoint import folder_read_for
from labelgraph.tables.columns import IMAGE, TEXT
from labelgraph.tables.encoder import TableEncoder, encoder_holding
from labelgraph.tables.encoding import NewRows, split
from labelgraph.tables.pretrained import keeping_embeddings, model_name
from labelgraph.tables.reader import Needs


class Automatic(Predictor):
    graph: Any
    effort: str
    unlike_rows: str
    text_model: Any
    image_model: Any

    candidates_ = fitted("selection.candidates")

    @property
    def encoder_(self) -> TableEncoder | None:
        encoding = inputs_of(self).encoding
        return None if encoding is None else encoder_holding(encoding)

    @property
    def _encodes_tables(self) -> bool:
        return not is_precomputed(self.graph)

    def _needs(self, check: Any) -> Needs:
        return (
            super()
            ._needs(check)
            ._replace(
                text_model=self.text_model,
                image_model=self.image_model,
                weighs_groups=self.graph is None,
            )
        )

    def _check_new_rows(self, X: Any) -> NewRows:
        rows = super()._check_new_rows(X)
        return rows.however_unlike() if self.unlike_rows == "flag" else rows

    def _check_parameters(self) -> None:
        graph = self.graph
        if isinstance(graph, KNNGraph):
            check_parameters(graph)
        elif not (graph is None or isinstance(graph, Graph) or is_precomputed(graph)):
            raise InputError(
                "",
                f"graph must be None, a Graph, a KNNGraph or one of {PRECOMPUTED}; got {graph!r}. "
                "A builder that learns from the labels would make the estimated accuracy too "
                "high. With None, the model chooses its own way to compare rows.",
                flags=f"The graph of {type(self).__name__} must be KNNGraph; got {graph!r}. Leave "
                "out --set graph, or choose a --method such as Harmonic.",
            )
        check_choice("effort", self.effort, EFFORTS)
        check_choice("unlike_rows", self.unlike_rows, ("refuse", "flag"))
        for kind, given in ((TEXT, self.text_model), (IMAGE, self.image_model)):
            if given is not None:
                model_name(given, kind)

    @with_shared_entries
    def fit(
        self,
        X: Any,
        y: Any = None,
        groups: Any = None,
        *,
        checkpoint: str | os.PathLike | None = None,
    ) -> Self:
        """Fit on all rows of X, whether their values are known or not.

        {all_or_nothing}

        Parameters
        ----------
        {X}
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The values to predict, with None, NaN or empty text where they are unknown. Each column
            is a target, and needs at least two known values. A Series, a frame or a dict from id to
            value is matched to the rows by the index of X, and may list only the known rows.
        {groups}
        {checkpoint}

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        {example_iris}
        >>> widths = [row[3] if label >= 0 else None for row, label in zip(X, y)]
        >>> lg.GraphRegressor(effort="low").fit(X[:, :3], widths).transduction_.shape
        (150,)
        """
        return self._fit_on(lambda: self._job(X, y, groups), checkpoint)

    def _job(self, X: Any, y: Any, groups: Any, read_labels: Any = None) -> Job:
        with keeping_embeddings(folder_read_for() if self.text_model or self.image_model else None):
            job = self._read(as_pandas(X), as_labels(y), read_labels=read_labels)
        codes = read_groups(groups, job.index, job.labels.n_rows)
        return replace(job, labels=replace(job.labels, groups=codes))

    def _views(self, job: Job) -> tuple[list[Views], GraphInUse | None]:
        """The views of each group of columns, and the graph that the user gave, if any."""
        encoding, settings = self._inputs.encoding, (self.effort, job.seed)
        if self.graph is not None:
            used = self._graph_in_use(job)
            table = used.placement.table if isinstance(used.placement, ByFeatures) else None
            given = table, used.graph, used.placement, encoding
            return [Views(*given, *settings, {}, job.descriptions).doubting_gaps()], used
        encodings = encoding.groups if encoding and encoding.groups else [encoding]
        groups = [
            Views(rows.table, None, None, own, *settings).doubting_gaps()
            for rows, own in zip(split(NewRows(job.table), encodings), encodings, strict=True)
        ]
        if job.descriptions is not None:
            groups[job.descriptions.group].descriptions = job.descriptions
        return groups, None
