"""The one list of candidates. Each entry yields those of its kind that apply, if any."""

from labelgraph.select.candidates.class_means import class_mixture
from labelgraph.select.candidates.discriminant import discriminants
from labelgraph.select.candidates.forest import forests
from labelgraph.select.candidates.harmonic import harmonic
from labelgraph.select.candidates.kernel_ridge import on_graphs, on_points, on_straight_numbers
from labelgraph.select.candidates.logistic import logistic_regression
from labelgraph.select.candidates.nearby import nearby_labels
from labelgraph.select.candidates.poisson import on_the_whole_graph

# Each is called with every `View`, and the problem.
ON_EACH_VIEW = (on_graphs, on_points, on_the_whole_graph, harmonic, nearby_labels, class_mixture)
# Each is called once, with the `Views` and the problem.
ON_THE_INPUT = (on_straight_numbers, discriminants, logistic_regression, forests)
