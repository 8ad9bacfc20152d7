"""Tables of means over draws, with the best of each row in bold, and who is ahead.

Each function takes a frame whose index is a row's name and the number of a draw.
"""

from collections.abc import Mapping, Sequence

import pandas as pd

from benchmarks.runner import markdown


def means(draws: pd.DataFrame) -> pd.DataFrame:
    return draws.groupby(level=0, sort=False).mean()


def with_mean(draws: pd.DataFrame) -> pd.DataFrame:
    """Adds the row "Mean". Its draws are the means of each draw over all rows."""
    return pd.concat([draws, pd.concat({"Mean": draws.groupby(level=1).mean()})])


def transposed(draws: pd.DataFrame) -> pd.DataFrame:
    """The same draws, with the rows as columns."""
    return pd.concat({column: draws[column].unstack(0)[means(draws).index] for column in draws})


def spread(values: pd.Series, decimals: int = 1) -> str:
    """The mean and the standard deviation."""
    if values.isna().all():
        return ""
    return f"{values.mean():z.{decimals}f}±{values.std():.{decimals}f}"


def spreads(draws: pd.DataFrame, decimals: int = 1) -> pd.DataFrame:
    return draws.groupby(level=0, sort=False).agg(lambda values: spread(values, decimals))


def best_of(errors: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """For each row, the draws of the column with the least mean error, and that column's name."""
    best = means(errors).idxmin(axis=1)
    return pd.Series([errors.loc[at, best[at[0]]] for at in errors.index], errors.index), best


def compared(
    errors: pd.DataFrame,
    peers: Sequence[str] = (),
    *,
    notes: pd.DataFrame | None = None,
    names: Mapping[str, pd.Series] | None = None,
    corner: str = "",
) -> str:
    """A table of errors, and a sentence on the rows where a peer beats the first column.

    `notes` are further columns, which do not compete. `names` say whose figure each row of a column
    holds. Means that print alike are level.
    """
    table = spreads(errors)
    shown = table.map(lambda entry: float(entry.partition("±")[0] or "nan"))
    table = table.mask(shown.eq(shown.min(axis=1), axis=0), "**" + table + "**")
    for column, whose in (names or {}).items():
        table.loc[whose.index, column] += " " + whose
    text = markdown(table if notes is None else table.join(notes), corner)
    if not peers:
        return text
    ours = shown.columns[0]
    ahead = shown[list(peers)].min(axis=1) < shown[ours]
    if not ahead.any():
        return f"{text}\n\nNo peer is ahead of {ours} in any row."
    return f"{text}\n\nA peer is ahead of {ours} on {listed(shown.index[ahead])}."


def beside(draws: pd.DataFrame, printed: pd.DataFrame) -> str:
    """A table in which a paper's value follows each of ours, in brackets."""
    ours = spreads(draws)
    return markdown(ours + printed.reindex_like(ours).map(" ({:.1f})".format))


def listed(names: Sequence[str]) -> str:
    *first, last = list(names) or ["none"]
    return f"{', '.join(first)} and {last}" if first else last
