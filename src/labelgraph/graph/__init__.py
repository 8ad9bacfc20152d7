"""From rows to a sparse graph: neighbour search, edge weights, and the graph builders."""
