"""Texts beside other columns: python -m benchmarks.columns

TEXTS names the folder of the sets, as for `benchmarks.texts`.
"""

from argparse import Namespace
from functools import lru_cache

import numpy as np
import pandas as pd

import labelgraph as lg
from benchmarks import data, scores, texts
from benchmarks.runner import experiment_parser, markdown, measured, write_sections
from benchmarks.text import N_ROWS, reported_rows

MOST_ROWS, LEAST_LABELS, LABELS_PER_CLASS = 3000, 100, 5
# The share of the rows whose team follows from their class. The others have a random team.
_ROUTED = 0.6
TABLES = {
    "Joined text": ["text"],
    "Title, body and idle columns": ["title", "body", "channel", "date"],
    "Team and idle columns": ["team", "channel", "date"],
    "All": ["title", "body", "team", "channel", "date"],
}


def tickets(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Real texts, of which the first third is the title. The other columns are made up."""
    everything, y = texts.labelled(name)
    rows, rng = reported_rows(name, y)[:MOST_ROWS], np.random.default_rng(0)
    words, y, n_rows = [everything[row].split() for row in rows], y[rows], len(rows)
    n_teams = min(5, y.max() + 1)
    teams = np.where(rng.random(n_rows) < _ROUTED, y % n_teams, rng.integers(n_teams, size=n_rows))
    columns = {
        "text": [" ".join(own) for own in words],
        "title": [" ".join(own[: len(own) // 3 + 1]) for own in words],
        "body": [" ".join(own[len(own) // 3 + 1 :]) for own in words],
        "team": pd.Categorical(teams),
        "channel": rng.choice(["mail", "web", "phone", "chat"], n_rows),
        "date": np.datetime64("2023-01-01") + rng.integers(900, size=n_rows),
    }
    return pd.DataFrame(columns), y


@lru_cache(1)
def _fitted(name: str) -> tuple[dict[str, lg.GraphClassifier], np.ndarray]:
    """The draws share the models' graphs."""
    X, y = tickets(name)
    first = data.random_labels(y, LEAST_LABELS, 0)
    return {who: lg.GraphClassifier().fit(X[own], first) for who, own in TABLES.items()}, y


def on_tickets(name: str, draw: int) -> dict[str, float]:
    models, y = _fitted(name)
    partial = data.random_labels(y, max(LEAST_LABELS, LABELS_PER_CLASS * (y.max() + 1)), draw)
    return {
        who: data.error(model.update(partial).transduction_, y, partial)
        for who, model in models.items()
    }


def columns(options: Namespace) -> str:
    return markdown(scores.spreads(measured(options, on_tickets, N_ROWS)))


if __name__ == "__main__":
    write_sections(experiment_parser(__doc__), columns)
