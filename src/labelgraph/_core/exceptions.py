"""The errors and warnings that labelgraph gives, beside scikit-learn's ConvergenceWarning."""

import inspect
import shlex
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

# The packages whose frames can lie between a user's call and a warning of ours.
_INSIDE = {"labelgraph", "sklearn", "contextlib", "functools"}


def warn(message: str | Warning, category: type[Warning] = UserWarning) -> None:
    """Give a warning that points at the user's line, however deep the call has gone."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in _INSIDE:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


class UnreachedWarning(UserWarning):
    """Some rows have no path in the graph to any label, so the graph cannot predict them.

    They get the class frequencies. `GraphClassifier` predicts them from their features instead, if
    they have any. The model's `reached_` is False for these rows. Label some of them, or build the
    graph with more neighbours.

    Examples
    --------
    >>> import warnings, labelgraph as lg
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = lg.Harmonic(lg.Graph.from_edges([(0, 1)], nodes=3)).fit(None, [0, 1, -1])
    >>> caught[0].category is lg.UnreachedWarning, model.reached_.tolist()
    (True, [True, True, False])
    """


class LowRecallWarning(UserWarning):
    """The approximate search found under 90% of the true neighbours, even after working harder.

    Predictions may then be less accurate. `KNNGraph(search="exact")` finds them all, but is slower.

    That share, the recall, is measured again on every batch of 32 new rows or more. If it is under
    0.9 there, the search works harder, then turns exact if that takes under about a minute, and
    otherwise gives this warning.

    Examples
    --------
    To make such a search an error:

    >>> import warnings, labelgraph as lg
    >>> with warnings.catch_warnings(action="error", category=lg.LowRecallWarning):
    ...     lg.KNNGraph(1).fit([[0], [1], [3]]).recall_
    1.0
    """


class _WithAdvice(Exception):
    """A cause, and then what to do about it.

    Advice that names a parameter is no use on the command line, which shows `with_flags` instead.
    With an empty `cause`, each interface has a whole message of its own.
    """

    def __init__(self, cause: str, in_python: str = "", *, flags: str | None = None) -> None:
        super().__init__(f"{cause} {in_python}".strip())
        self.with_flags = f"{cause} {in_python if flags is None else flags}".strip()

    def __reduce__(self) -> tuple:
        # The message is whole, and a subclass would add its advice to it again.
        return Exception.__new__, (type(self), *self.args), vars(self)


class InputError(_WithAdvice, ValueError):
    """The user's data or settings are at fault, and not labelgraph."""


class InputWarning(_WithAdvice, UserWarning):
    """The user's data or settings are likely to give a poor result."""


class UnclearBlankError(InputError):
    """The label `value` may be a class, or may mark the rows with no label, as the `markers` do."""

    def __init__(
        self, cause: str, value: Any = None, markers: Sequence[str] = (), otherwise: str = "class"
    ) -> None:
        self.value = value.item() if hasattr(value, "item") else value

        def parameter(last: Any) -> str:
            return f"unlabeled={[*markers, last] if markers else last!r}"

        def options(last: Any) -> str:
            return " ".join(f"--unlabeled {shlex.quote(str(one))}" for one in (*markers, last))

        advice = f"If that marks a row with no label, set {{}}; if it is a {otherwise}, set {{}}."
        in_python = advice.format(parameter(self.value), parameter(None))
        if self.value == 0 and otherwise == "class":
            in_python += (
                " If this came from cross_val_predict, which turns the marker -1 into the class 0, "
                "use the fitted model's leave_one_out() instead."
            )
        super().__init__(cause, in_python, flags=advice.format(options(self.value), options("")))


@contextmanager
def checking_input() -> Iterator[None]:
    """Round a library's check of the user's input, whose `ValueError` is then no fault of ours."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(str(error)) from None
