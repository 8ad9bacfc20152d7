"""From a table of numbers, categories, dates, text and gaps to features.

`cells`, `times` and `words` parse cells, `columns` decides what a column holds, and `frames` reads
a whole table, for Python and the command line alike. `parts` turns one column into features,
`encoding` puts the parts together, and `encoder` is the public transformer.
"""
