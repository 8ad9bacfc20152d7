"""All the views of one input. None depends on the labels, so an update finds them ready."""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np

from labelgraph._core.lazy import Lazy
from labelgraph._core.validation import Table
from labelgraph.graph.metric import Metric
from labelgraph.graph.placement import ByFeatures, Placement
from labelgraph.graph.row_graph import NeighborGraph, RowGraph
from labelgraph.graph.space import Space
from labelgraph.select import metrics
from labelgraph.select.axes import MANY_COLUMNS, sample_of, unit_rows
from labelgraph.select.basis import Basis
from labelgraph.select.descriptions import Guesses
from labelgraph.select.network import EDGES, FEATURES, Network, place_view
from labelgraph.select.points import OwnPoints
from labelgraph.select.straightening import Straightening
from labelgraph.select.view import (
    EFFORTS,
    NARROW,
    Effort,
    View,
    averaged,
    graphs_under,
    leading_directions,
    points_under,
)
from labelgraph.storage.records import stored
from labelgraph.tables.descriptions import Descriptions
from labelgraph.tables.encoding import Encoding
from labelgraph.trust.new_rows import Unlikeness

GIVEN, COUNTS, PRINCIPAL = "given", "counts", "principal"
# The likeliest view is expected to earn this much more of the blend than another.
FIRST_PRIOR = 2


@stored("views")
@dataclass(eq=False)
class Views(Lazy):
    """A table, a `given` graph with the `placement` of new rows, or both."""

    table: Table | None
    given: RowGraph | None
    placement: Placement | None
    encoding: Encoding | None
    effort_name: str
    seed: int
    # Each view's graphs. They are stored, since they are the one slow part.
    graphs: dict[str, list[NeighborGraph]] = field(default_factory=dict)
    descriptions: Descriptions | None = None
    # What the check of new rows found of the last rows, which were added after the fit.
    added: Unlikeness | None = None

    @property
    def n_rows(self) -> int:
        return self.given.n if self.table is None else self.table.shape[0]  # type: ignore[union-attr]

    @property
    def effort(self) -> Effort:
        return EFFORTS[self.effort_name]

    @property
    def is_thorough(self) -> bool:
        return self.n_rows <= self.effort.thorough_rows

    @property
    def is_weighed(self) -> bool:
        return self.encoding is not None and self.encoding.is_weighed

    @property
    def is_network(self) -> bool:
        """Whether the rows have features that their graph was not built from."""
        return self.given is not None and self.placement is not self.given.placement

    @cached_property
    def sample(self) -> Table:
        assert self.table is not None
        return sample_of(self.table)

    @cached_property
    def plain_metrics(self) -> dict[str, Metric]:
        return metrics.plain_metrics(self.sample, self.is_weighed)

    @cached_property
    def plain_space(self) -> Space:
        """The rows under the likeliest metric that only rescales the columns."""
        assert self.table is not None
        return next(iter(self.plain_metrics.values())).space(self.table)

    @cached_property
    def for_models(self) -> OwnPoints | None:
        if self.table is None:
            return None
        return OwnPoints(self.table, metrics.model_metric(self.sample, self.is_weighed))

    @cached_property
    def straightened(self) -> OwnPoints | None:
        """Those points with the numbers as they were given, if the encoder has bent any."""
        points = self.for_models
        if points is None or points.is_sparse:
            return None
        rows = OwnPoints(self.sample, points.metric).at(slice(None))
        straightening = Straightening.of(self.encoding, points.metric, rows)
        return replace(points, straightening=straightening) if straightening else None

    @cached_property
    def guesses(self) -> Guesses | None:
        if self.descriptions is None or self.table is None:
            return None
        return Guesses.of(
            self.descriptions, self.table, self.plain_space.scale, self.fixed[0].bases[0]
        )

    def of_width(self, width: int) -> list[View]:
        """The views for targets of this width. The first has a graph."""
        return self.fixed + (self._network.views(width) if self.is_network else [])

    @cached_property
    def fixed(self) -> list[View]:
        if self.given is None:
            return [
                self.under(name, metric, FIRST_PRIOR if at == 0 else 1, is_needed=at == 0)
                for at, (name, metric) in enumerate(self._metrics().items())
            ]
        assert self.placement is not None
        basis = Basis(self.given, self.placement)
        if self.is_network:
            name, metric = next(iter(self._metrics().items()))
            if name != COUNTS and metrics.looks_like_counts(self.table, self.sample):
                metric = metrics.words_metric(self.sample)
            alone = self.under(FEATURES, metric, 0.7, is_needed=False)
            return [View(EDGES, 0.5, bases=[basis]), alone, place_view(basis, self.table)]
        if isinstance(self.placement, ByFeatures):
            return [self.view_of(GIVEN, FIRST_PRIOR, self.placement.metric, [basis])]
        return [View(GIVEN, FIRST_PRIOR, bases=[basis]), place_view(basis, None)]

    @cached_property
    def _network(self) -> Network:
        edges, alone, _ = self.fixed
        assert isinstance(alone.points, OwnPoints)
        return Network(edges.bases[0], alone.points, self.sample)

    def _metrics(self) -> dict[str, Metric]:
        """The likeliest is first."""
        found, sample = dict(self.plain_metrics), self.sample
        if self.is_thorough and self.given is None:
            principal = metrics.principal_metric(sample, next(iter(found.values())))
            found |= {PRINCIPAL: principal} if principal else {}
        if metrics.looks_like_counts(self.table, sample):
            if metrics.has_long_tail(sample):
                return {COUNTS: metrics.counts_metric(sample)} | found
            found |= {COUNTS: metrics.counts_metric(sample)} if self.given is None else {}
        return found

    def under(self, name: str, metric: Metric, prior: float, is_needed: bool) -> View:
        """It gets graphs if it `is_needed`, or if they are cheap."""
        assert self.table is not None
        is_cheap = self.is_thorough and (metric.axes is not None or not self.plain_space.is_wide)
        if name not in self.graphs and (is_needed or is_cheap):
            counts = self.effort.neighbor_counts if self.is_thorough else (NARROW,)
            self.graphs[name] = graphs_under(metric, self.table, counts, self.seed)
        graphs = self.graphs.get(name, [])
        bases = [Basis(one, one.placement, one.placement.n_neighbors) for one in graphs]
        return self.view_of(name, prior, metric, bases)

    def view_of(self, name: str, prior: float, metric: Metric, bases: list[Basis]) -> View:
        table, sample = self.table, self.sample
        assert table is not None
        placement = bases[0].placement if bases else None
        axes = placement.index.principal_axes() if isinstance(placement, ByFeatures) else None
        view = View(name, prior, points := points_under(metric, table, sample, axes), bases)

        def smoothed(count: int) -> np.ndarray:
            rows = leading_directions(points, sample, count)
            return unit_rows(averaged(bases[0].graph.walk, rows, 0.5))

        if bases and table.shape[1] >= MANY_COLUMNS:
            view.smoothed = cache(smoothed), bases[0]
        return view
