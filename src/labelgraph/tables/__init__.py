"""From a table of numbers, categories, dates, text and gaps to features.

`reader` is what an estimator holds, for Python, files and folders alike. `inputs` has X as it is
given, and `fitting` learns its `encoding`, which is one of the `parts` for each column. `columns`
decides what a column holds, `cell_values`, `times` and `terms` parse cells, and `encoder` is the
public transformer.
"""
