"""All the views of one input. None depends on the labels, so an update finds them ready."""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial

import numpy as np

from labelgraph._core.lazy import Lazy
from labelgraph._core.threads import parallel_map
from labelgraph._core.validation import Table
from labelgraph.graph.metric import Metric
from labelgraph.graph.placement import ByFeatures, Placement
from labelgraph.graph.row_graph import NeighborGraph, RowGraph
from labelgraph.graph.space import Space
from labelgraph.select import kinds, metrics, network
from labelgraph.select.axes import MANY_COLUMNS, sample_of, unit_rows
from labelgraph.select.basis import Basis
from labelgraph.select.catalog import LIKELIEST_FACTOR, VIEWS
from labelgraph.select.descriptions import Guesses
from labelgraph.select.kinds import EFFORTS, NARROW, Columns, Counts, Kind, Source
from labelgraph.select.memo import Memo
from labelgraph.select.models import Uncompress
from labelgraph.select.points import OwnPoints
from labelgraph.select.view import View, graphs_under, leading_directions, points_under
from labelgraph.storage.records import stored
from labelgraph.tables.class_descriptions import Descriptions
from labelgraph.tables.encoding import Encoding
from labelgraph.trust.new_rows import Unlikeness


@stored("views")
@dataclass(eq=False)
class Views(Lazy):
    """A group of columns, a `given` graph with the `placement` of new rows, or both."""

    table: Table | None
    given: RowGraph | None
    placement: Placement | None
    encoding: Encoding | None
    effort_name: str
    seed: int
    # Each view's graphs. They are stored, since they are the one slow part.
    graphs: dict[str, list[NeighborGraph]] = field(default_factory=dict)
    descriptions: Descriptions | None = None
    # What the check of new rows found of the last rows, which were added after the fit. If some
    # fitted rows have no image, it covers all the rows.
    added: Unlikeness | None = None

    @property
    def n_rows(self) -> int:
        return self.given.n if self.table is None else self.table.shape[0]  # type: ignore[union-attr]

    def doubting_gaps(self) -> "Views":
        """A fitted row that has no image lacks the evidence, as a new one would."""
        if self.encoding is None or self.table is None:
            return self
        if (is_missing := self.encoding.missing_images(self.table)).any():
            self.added = Unlikeness(np.full(self.n_rows, -np.inf), 1.0 * is_missing)
        return self

    @property
    def title(self) -> str:
        """What to call this group of a table's columns."""
        assert self.encoding is not None
        return self.encoding.title

    @cached_property
    def sample(self) -> Table:
        assert self.table is not None
        return sample_of(self.table)

    @cached_property
    def kind(self) -> Kind:
        effort = EFFORTS[self.effort_name]
        if self.table is None:
            return Kind(Source.EDGES, effort, self.n_rows)
        source = Source.SEARCH
        if self.given is not None:
            source = Source.BUILDER if self.placement is self.given.placement else Source.NETWORK
        columns = Columns.of(self.sample, self.encoding is not None and self.encoding.is_weighed)
        counts = Counts.of(self.table, self.sample)
        return Kind(source, effort, self.n_rows, self.table.shape[1], columns, counts)

    @cached_property
    def priors(self) -> dict[str, float]:
        """Those of the views that suit this input. The first view has a graph."""
        priors = {name: rule.prior for name, rule in VIEWS.items() if rule.when(self.kind)}
        if self.kind.source is not Source.SEARCH:
            return priors
        likeliest, plain = self.kind.likeliest_view, self.kind.columns.plain_view
        ordered = {likeliest: 0.0, plain: 0.0} | priors
        ordered[likeliest] *= LIKELIEST_FACTOR
        return ordered

    @cached_property
    def fixed(self) -> list[View]:
        """The views that depend neither on the labels nor on the number of classes."""
        later = (*network.SPREAD_VIEWS, kinds.LABELS_ONLY, kinds.LEARNED)
        names = [name for name in self.priors if name not in later]
        # Searches take turns, since their kernels use the threads themselves.
        bases = {name: self._bases(name) for name in names}
        return list(parallel_map(lambda name: self._view(name, bases[name]), names))

    def of_width(self, width: int) -> list[View]:
        """The views for targets of this width, but for the learned one. The first has a graph."""
        spread = self._network.views(width) if self.kind.source is Source.NETWORK else []
        return self.fixed + spread + ([] if self.table is None else [self._labels_only])

    @cached_property
    def plain_space(self) -> Space:
        """The rows under the likeliest metric that only rescales the columns."""
        assert self.table is not None
        return metrics.plain_metric(self.kind.columns.plain_view, self.sample).space(self.table)

    @cached_property
    def guesses(self) -> Guesses | None:
        if self.descriptions is None or self.table is None:
            return None
        return Guesses.of(
            self.descriptions, self.table, self.plain_space.scale, self.fixed[0].bases[0]
        )

    def _bases(self, name: str) -> list[Basis]:
        if name == network.PLACE:
            return []
        return [self._given_basis] if name in (kinds.GIVEN, network.EDGES) else self._searched(name)

    def _view(self, name: str, bases: list[Basis]) -> View:
        if name == network.PLACE:
            return network.place_view(self._given_basis, self.table)
        if self.kind.source is Source.BUILDER:
            assert isinstance(self.placement, ByFeatures)
            return self._under(name, self.placement.metric, bases)
        if name in (kinds.GIVEN, network.EDGES):
            return View(name, bases=bases)
        return self._under(name, self._metric(name), bases)

    @cached_property
    def _once(self) -> Memo:
        return Memo()

    def _metric(self, name: str) -> Metric:
        return self._once(name, partial(self._found_metric, name))

    def _found_metric(self, name: str) -> Metric:
        if name == network.FEATURES:
            if self.kind.counts is Counts.BOUNDED:
                return metrics.words_metric(self.sample)
            return self._metric(self.kind.likeliest_view)
        if name == kinds.COUNTS:
            return metrics.counts_metric(self.sample)
        if name == kinds.PRINCIPAL:
            plain = metrics.plain_metric(self.kind.columns.plain_view, self.sample)
            return metrics.principal_metric(self.sample, plain)
        return metrics.plain_metric(name, self.sample)

    def _searched(self, name: str) -> list[Basis]:
        """A view gets graphs if it is the first, or if they are cheap."""
        assert self.table is not None
        kind, is_first = self.kind, name == next(iter(self.priors))
        is_cheap = kind.is_small and (
            self._metric(name).axes is not None or not self.plain_space.is_wide
        )
        if name not in self.graphs and (is_first or is_cheap):
            counts = kind.effort.neighbor_counts if kind.is_small else (NARROW,)
            self.graphs[name] = graphs_under(self._metric(name), self.table, counts, self.seed)
        graphs = self.graphs.get(name, [])
        return [Basis(one, one.placement, one.placement.n_neighbors) for one in graphs]

    def _under(self, name: str, metric: Metric, bases: list[Basis]) -> View:
        table, sample = self.table, self.sample
        assert table is not None
        placement = bases[0].placement if bases else None
        axes = placement.index.principal_axes() if isinstance(placement, ByFeatures) else None
        view = View(name, points := points_under(metric, table, sample, axes), bases)

        def smoothed(count: int) -> np.ndarray:
            rows = leading_directions(points, sample, count)
            return unit_rows(bases[0].graph.walk.lazy_step(rows, 0.5))

        if bases and table.shape[1] >= MANY_COLUMNS:
            view.smoothed = cache(smoothed), bases[0]
        return view

    @cached_property
    def _given_basis(self) -> Basis:
        assert self.given is not None
        assert self.placement is not None
        return Basis(self.given, self.placement)

    @cached_property
    def _network(self) -> network.Network:
        features = next(one.points for one in self.fixed if one.name == network.FEATURES)
        assert isinstance(features, OwnPoints)
        return network.Network(self._given_basis, features, self.sample)

    @cached_property
    def _labels_only(self) -> View:
        assert self.table is not None
        is_mixed = self.kind.columns is Columns.MIXED
        points = OwnPoints(self.table, metrics.model_metric(self.sample, is_mixed))
        view = View(kinds.LABELS_ONLY, columns=points)
        if self.encoding and is_mixed and not points.is_sparse:
            rows = replace(points, table=self.sample).at(slice(None))
            if uncompress := Uncompress.of(self.encoding, points.metric, rows):
                view.uncompressed = replace(points, uncompress=uncompress)
        return view
