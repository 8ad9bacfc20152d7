"""From a table of numbers, categories, dates, text and gaps to features.

`reader` is what an estimator holds, for Python, files and folders alike. `inputs` has X as it is
given, and `fitting` learns its `encoding`, which is one of the `parts` for each column. `columns`
decides what a column holds, `cells`, `times` and `words` parse cells, and `encoder` is the public
transformer.
"""
