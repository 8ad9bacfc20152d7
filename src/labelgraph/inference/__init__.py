"""Spreading the labels over a graph: one method per file, on the base in `base`."""
