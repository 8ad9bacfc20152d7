"""The stored format of models and checkpoints, which docs/format.md describes.

Nothing outside this folder decides what a file holds. `schema` lists every tag and field, and a
class only says which tag it stands for, so classes can be renamed and moved freely.
"""
