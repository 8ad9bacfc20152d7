"""Dates and durations, whether they are typed or written."""

import re
from datetime import date
from functools import cache, partial

import numpy as np
import pandas as pd

from labelgraph.tables.cell_values import as_text

# The orders in which a date such as 01/02/03 may be written, and what each is called.
DATE_ORDERS = {"DMY": "day first", "MDY": "month first", "YMD": "year first"}

_SECONDS_A_DAY = 86_400
_MOMENT = re.compile(
    r"(?P<day>.{0,40}?)(?:(?:^|T|(?:,| at)? \+?)(?P<hours>\d+):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-6]\d(?:[.,]\d+)?))?\s?(?:(?P<half>[AaPp])\.?[Mm]\.?)?"
    r" ?(?:Z|[A-Z]{3,4})? ?(?:[-+][\d:]+)?)?"
)
_DAYS = re.compile(r"(-?\d+) days?")
_ONLY_DIGITS = re.compile(r"\d+([-/.]) ?\d+\1 ?\d+\.?")
_FILLER = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b")
_YEAR = "january february march april may june july august september october november december"
_MONTHS = {name[:end]: at for at, name in enumerate(_YEAR.split(), 1) for end in (3, 4, None)}
# Databases write these years for "no end" and "never".
_NO_YEAR = (0, 1, 9999)
_SERIALS = (34_700, 49_674)


def _split(text: str) -> tuple[str, float]:
    """What stands before the time of day, and that time in seconds."""
    if not (found := _MOMENT.fullmatch(text)):
        return "", np.nan
    day, hours, minutes, seconds, half = found.groups()
    if hours is None:
        return day, 0 if day else np.nan
    hour = int(hours) % 12 + 12 * (half in "Pp") if half else int(hours)
    return day, 3600 * hour + 60 * int(minutes) + float((seconds or "0").replace(",", "."))


def _day(text: str, order: str) -> float:
    """Days since 1970. NaN if the text is no date, and infinity if it says that there is none."""
    if not (_ONLY_DIGITS.fullmatch(text) or re.search(r"[^\W\d]", text)):
        return np.nan
    fields = re.findall(r"[^-/., 年月日]+", _FILLER.sub("", text.lower()))
    if len(fields) == 2 and fields[0] in _MONTHS and len(fields[1]) == 4:
        fields.insert(1, "1")
    if len(fields) != 3:
        return np.nan
    if fields[0] in _MONTHS:
        order = "MDY"
    elif len(fields[0]) == 4:
        order = "YMD"
    elif fields[1] in _MONTHS and order == "MDY":
        order = "DMY"
    year, month, day = (fields[order.index(letter)] for letter in "YMD")
    try:
        # Years of two digits run from 1969 to 2068, as in POSIX.
        number = {2: 1969 + (int(year) - 69) % 100, 4: int(year)}[len(year)]
        if number in _NO_YEAR:
            return np.inf
        return (date(number, _MONTHS.get(month) or int(month), int(day)) - date(1970, 1, 1)).days
    except (KeyError, ValueError, OverflowError):
        return np.nan


def _distinct_moments(cells: pd.Series) -> tuple[np.ndarray, list[tuple[str, float]]]:
    codes, distinct = pd.factorize(as_text(cells))
    return codes, list(map(_split, distinct))


def as_days(cells: pd.Series) -> dict[str, np.ndarray]:
    """Days since 1970 by the local clock, under each of the orders of a date.

    A cell that holds no date gives NaN, and one such as 9999-12-31 gives infinity.
    """
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if cells.dtype.kind == "M" and not isinstance(cells.dtype, pd.ArrowDtype):
        moments = cells.dt.tz_localize(None)
        seconds = moments.to_numpy("datetime64[s]") - np.datetime64(0, "s")
        days = seconds / np.timedelta64(_SECONDS_A_DAY, "s")
        return dict.fromkeys(DATE_ORDERS, np.where(moments.dt.year.isin(_NO_YEAR), np.inf, days))
    codes, split = _distinct_moments(cells)
    clock, found = np.floor([seconds for _, seconds in split]), {}
    for order in DATE_ORDERS:
        read = cache(partial(_day, order=order))
        whole = np.array([read(day) for day, _ in split], float)
        found[order] = ((whole * _SECONDS_A_DAY + clock) / _SECONDS_A_DAY)[codes]
    return found


def likely_orders(days: dict[str, np.ndarray]) -> list[str]:
    """The orders that read the most cells."""
    counts = {order: np.count_nonzero(~np.isnan(values)) for order, values in days.items()}
    best = [order for order in days if counts[order] == max(counts.values())]
    # Any 25/12/23 could be in 2025. That is likely only if the dates then lie closer together.
    if len(best) > 1 and best[-1] == "YMD":
        usual, year_first = (days[order][np.isfinite(days[order])] for order in (best[0], "YMD"))
        if len(usual) > 1 and np.ptp(year_first) < np.ptp(usual):
            return best
        return best[:-1]
    return best


def may_be_serial_dates(values: np.ndarray) -> bool:
    """Whether numbers are all such as a spreadsheet stores for the days of 1995 to 2035."""
    if (values[:100] < _SERIALS[0]).any():
        return False
    known = values[~np.isnan(values)]
    return bool(((known >= _SERIALS[0]) & (known <= _SERIALS[1])).all())


def as_seconds(cells: pd.Series) -> np.ndarray:
    """Durations and times of day in seconds, with NaN for each cell that holds neither."""
    if cells.dtype.kind == "m":
        return cells.dt.total_seconds().to_numpy(float, na_value=np.nan)

    def in_all(before: str, seconds: float) -> float:
        if days := _DAYS.fullmatch(before):
            return _SECONDS_A_DAY * int(days[1]) + seconds
        return np.nan if before else seconds

    codes, split = _distinct_moments(cells)
    return np.array([in_all(*moment) for moment in split], float)[codes]
