"""A random table gives the same predictions, or the same refusal, in Python and from its file."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import labelgraph as lg

N = 60
WORDS = np.array([["rain", "wind", "🌧"], ["loan", "fee", "เงิน"]])


def days(rng, truth):
    return pd.Series(
        pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.poisson(40 + 300 * truth), "D")
    )


def numbers(rng, truth):
    return pd.Series(rng.normal(truth).round(3))


READABLE = {
    "number": numbers,
    "count": lambda rng, truth: rng.poisson(2 + truth),
    "flag": lambda rng, truth: rng.random(N) < 0.3 + 0.4 * truth,
    "town": lambda rng, truth: np.array(["Oslo", "oslo ", "Rome"])[truth + rng.integers(2, size=N)],
    "day": days,
    "local day": lambda rng, truth: days(rng, truth).dt.strftime("%d/%m/%Y"),
    "hour": lambda rng, truth: pd.to_datetime(rng.poisson(5 + 5 * truth), unit="h").time,
    "price": lambda rng, truth: numbers(rng, truth).map("${}".format),
    "prose": lambda rng, truth: [" ".join(rng.choice(WORDS[k], 6)) for k in truth],
    "vector": lambda rng, truth: rng.normal(truth[:, None], size=(N, 3)).tolist(),
    "serial": lambda rng, truth: 100 + rng.permutation(N),
    "token": lambda rng, truth: [f"t{at}-x" for at in rng.permutation(N)],
    "void": lambda rng, truth: np.full(N, np.nan),
}
DOUBTFUL = {
    "stray": lambda rng, truth: numbers(rng, truth).astype(str).mask(np.arange(N) == 7, "lots"),
    "unclear day": lambda rng, truth: [f"0{k + 1}/0{rng.integers(3, 9)}/2024" for k in truth],
    "commas": lambda rng, truth: numbers(rng, truth).astype(str).str.replace(".", ","),
    "two units": lambda rng, truth: [f"{at}.5 {'lb' if at % 4 else 'kg'}" for at in range(N)],
    "ragged": lambda rng, truth: [[at / 2] * (2 + (at == 9)) for at in range(N)],
    "total": lambda rng, truth: ["part"] * (N - 1) + ["Total"],
}


def without_interface(message, first_line=0):
    """A message with rows counted from 0, and with no option's name."""
    message = re.sub(r"(?:Row|Line) (\d+)", lambda at: f"Row {int(at[1]) - first_line}", message)
    return re.sub(r"--date-order \w+|--\w+|[\w.]+\(\w+=[^)]*\)", "OPTION", message)


@pytest.mark.filterwarnings("ignore:Column .* looks like row ids")
@pytest.mark.parametrize("seed", range(36))
def test_python_and_the_command_line_agree(seed, command):
    rng, kind = np.random.default_rng(seed), ["csv", "parquet", "xlsx"][seed % 3]
    truth = np.arange(N) % 2
    names = ["number", *rng.choice(list(READABLE)[1:], rng.integers(5), replace=False)]
    frame = pd.DataFrame({str(name): READABLE[name](rng, truth) for name in rng.permutation(names)})
    for name in rng.choice(names, rng.integers(3)):
        # A line of a file with no value at all is no row.
        gaps = (rng.random(N) < 0.08) & (frame.count(axis=1) > 1)
        frame[name] = frame[name].astype(object).mask(gaps, None).infer_objects()
    if doubtful := seed < 12 and list(DOUBTFUL)[seed // 2]:
        frame[doubtful] = DOUBTFUL[doubtful](rng, truth)
    if kind == "parquet":
        frame["shop"] = pd.Categorical(rng.integers(4, size=N) ** 2)
        frame["point"] = [{"x": x, "y": None if x > 1 else -x} for x in numbers(rng, truth)]
    y = np.where(np.arange(N) < 12, np.array(["no", "yes"])[truth], None)
    getattr(frame.assign(y=y), f"to_{kind.replace('xlsx', 'excel')}")(f"in.{kind}", index=False)

    status, log = command(f"fit in.{kind} --label y --method Harmonic --output out.csv --quiet")
    if doubtful:
        with pytest.raises(ValueError, match="Row") as refusal:
            lg.Harmonic().fit(frame, y)
        found = without_interface(log.partition(f"in.{kind}: ")[2], 1 if kind == "parquet" else 2)
        assert (status, found.strip()) == (2, without_interface(str(refusal.value)))
    else:
        assert status == 0, log
        found, expected = pd.read_csv("out.csv"), lg.Harmonic().fit(frame, y).results()
        assert found["prediction"].tolist() == expected["prediction"].tolist()
        assert_allclose(found["confidence"], expected["confidence"], atol=1e-6)
