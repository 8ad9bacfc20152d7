"""Neighbour search, one back end per file; `auto` chooses among them."""
