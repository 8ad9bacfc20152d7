"""The errors and warnings that labelgraph gives, beside scikit-learn's ConvergenceWarning."""

from collections.abc import Iterator
from contextlib import contextmanager


class UnreachedWarning(UserWarning):
    """No label reaches some rows, so their prediction is only the class frequencies.

    Examples
    --------
    >>> import warnings, labelgraph as lg
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = lg.Harmonic(lg.Graph.from_edges([(0, 1)], nodes=3)).fit(None, [0, 1, -1])
    >>> caught[0].category is lg.UnreachedWarning, model.reached_.tolist()
    (True, [True, True, False])
    """


class LowRecallWarning(UserWarning):
    """The approximate search missed many true neighbours, even after working harder.

    Examples
    --------
    To make such a search an error:

    >>> import warnings, labelgraph as lg
    >>> with warnings.catch_warnings(action="error", category=lg.LowRecallWarning):
    ...     lg.KNNGraph(1).fit([[0], [1], [3]]).recall_
    1.0
    """


class InputError(ValueError):
    """The user's data or settings are at fault, and not labelgraph.

    Advice that names a parameter is no use on the command line, which shows `with_flags` instead.
    """

    def __init__(self, cause: str, in_python: str = "", *, flags: str | None = None) -> None:
        super().__init__(f"{cause} {in_python}".rstrip())
        self.with_flags = f"{cause} {in_python if flags is None else flags}".rstrip()


@contextmanager
def checking_input() -> Iterator[None]:
    """Round a library's check of the user's input, whose `ValueError` is then no fault of ours."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(str(error)) from None
