"""One table and its labels, with the graphs on which candidates compete."""

from collections.abc import Callable, Hashable, Iterable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from labelgraph._core.labels import Labels
from labelgraph._core.targets import Targets
from labelgraph._core.validation import Table
from labelgraph.auto.standardizer import Standardizer
from labelgraph.graph.builder import nearest
from labelgraph.graph.metric import Metric
from labelgraph.graph.placement import Placement
from labelgraph.graph.row_graph import NeighborGraph, RowGraph
from labelgraph.inference.method import Task

Value = TypeVar("Value")

# The usual count of neighbours, at which every view is tried.
NARROW = 10


class Site(NamedTuple):
    """A graph: the name of its view of the features, and its count of neighbours."""

    view: str
    n_neighbors: int


LABELS_ONLY = Site("labels only", 0)
# A graph that the user gave. It is called EDGES where its rows have features of their own.
GIVEN, EDGES = Site("given", 0), Site("edges only", 0)


class Arena:
    """Each graph is built when it is first needed, and its candidates share one `Task`."""

    def __init__(self, table: Table, labels: Labels, seed: int) -> None:
        self.table, self.labels, self.seed = table, labels, seed
        self.prior = labels.prior
        self.views: dict[str, Metric] = {}
        self._targets = Targets.of(labels)
        self._tasks: dict[Site, Task] = {}
        self._placements: dict[Site, Placement] = {}
        self._label_free: dict[tuple[Site, Hashable], Any] = {}
        self._shared: dict[Hashable, Any] = {}

    def label_free(self, site: Site, key: Hashable, compute: Callable[[], Value]) -> Value:
        """`compute()`, once for any labels. It is kept for as long as its site is."""
        if (site, key) not in self._label_free:
            self._label_free[site, key] = compute()
        return self._label_free[site, key]

    def shared(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """`compute()`, once for the present labels."""
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]

    def add_graph(self, site: Site, graph: RowGraph, placement: Placement) -> None:
        self._tasks[site] = Task(graph, self._targets, self.labels.holdout.blocks)
        self._placements[site] = placement

    def add_view(self, name: str, metric: Metric, counts: Iterable[int] = ()) -> list[Site]:
        """Name a view, and build its graphs with these counts of neighbours from one search."""
        self.views[name], sites = metric, [Site(name, k) for k in sorted(counts)]
        if sites:
            space = metric.space(self.table)
            found = nearest(space, sites[-1].n_neighbors, "auto", self.seed)
            for site in sites:
                ids, squared = (
                    part[:, : site.n_neighbors].copy() for part in (found.ids, found.squared)
                )
                nearer = replace(found, ids=ids, squared=squared)
                graph = NeighborGraph.of(self.table, metric, space, nearer, seed=self.seed)
                self.add_graph(site, graph, graph.placement)
        return sites

    def relabelled(self, labels: Labels) -> "Arena":
        """The same graphs, and all the work on them that other labels can use."""
        other = copy(self)
        other.take_labels(labels)
        return other

    def take_labels(self, labels: Labels) -> None:
        self.labels, self.prior, self._targets = labels, labels.prior, Targets.of(labels)
        blocks = labels.holdout.blocks
        self._tasks = {
            site: one.updated(self._targets, blocks) for site, one in self._tasks.items()
        }
        self._placements, self._shared = dict(self._placements), {}
        vars(self).pop("labelled_rows", None)
        if "standardizer" in vars(self) and self.standardizer.columns is not None:
            del self.standardizer

    def keep_only(self, sites: Iterable[Site]) -> None:
        """Free the other graphs, and the work on the other sites."""
        sites, self._shared = list(sites), {}
        self._label_free = {key: one for key, one in self._label_free.items() if key[0] in sites}
        self._tasks = {site: self._tasks[site] for site in sites if site in self._tasks}
        self._placements = {site: self._placements[site] for site in self._tasks}

    def graphs(self) -> list[tuple[Site, RowGraph, Placement]]:
        return [(site, task.graph, self._placements[site]) for site, task in self._tasks.items()]

    def task(self, site: Site) -> Task:
        if site not in self._tasks:
            self.add_view(site.view, self.views[site.view], [site.n_neighbors])
        return self._tasks[site]

    def placement(self, site: Site) -> Placement:
        self.task(site)
        return self._placements[site]

    def signature(self, site: Site) -> list:
        """What tells a graph and its labels from the others of one fit, for a checkpoint."""
        graph = self.task(site).graph
        edges = graph.neighbors if isinstance(graph, NeighborGraph) else None
        return [self.labels.codes, self.labels.groups, edges]

    @cached_property
    def standardizer(self) -> Standardizer:
        return Standardizer.of(self.table, self.labels.indices)

    @cached_property
    def labelled_rows(self) -> Table:
        return self.standardizer.rows(self.table, self.labels.indices)
