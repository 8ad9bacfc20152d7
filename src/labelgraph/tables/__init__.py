"""From a table of numbers, categories, dates, text and gaps to features.

`cells` parses single columns, `columns` decides what each one holds, `parts` turns one column into
features, `encoding` puts the parts together, and `encoder` is the public transformer.
"""
