"""Validates every public docstring with numpydoc: python -m tests.lint_docstrings"""

import inspect
import sys

from numpydoc.validate import validate
from sklearn.base import BaseEstimator

from tests.public_api import distinct_public_objects

# The summary starts on the first line, and neither a longer one nor "See Also" is demanded.
STYLE = {"GL01", "GL02", "ES01", "SA01"}


def faults(name, thing):
    found = [message for code, message in validate(name)["errors"] if code not in STYLE]
    if inspect.isclass(thing) and issubclass(thing, BaseEstimator):
        sections = ("Attributes", "References")
        found += [f"No {one} section" for one in sections if f"\n{one}\n---" not in thing.__doc__]
    return found


if __name__ == "__main__":
    objects = distinct_public_objects()
    lines = [f"{name}: {fault}" for name in objects for fault in faults(name, objects[name])]
    sys.exit("\n".join(lines) or None)
