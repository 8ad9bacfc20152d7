"""Shuffling the rows and the columns of every file changes no row's result, in any command."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from labelgraph.model_selection import draw_labels
from tests.samples import mixed_table, weights

FRAME, TRUTH = mixed_table(80)
FRAME = FRAME.drop(columns="vector").assign(id=[f"p{at}" for at in range(80)])
FRAME["income"] = FRAME["income"].round(2)
LABELS = pd.DataFrame({"id": FRAME["id"], "label": np.array(["no", "yes"])[TRUTH]})
FIRST = np.flatnonzero(draw_labels(TRUTH, per_class=4) >= 0)
LINKS = sp.triu(weights(np.log(FRAME[["income"]].to_numpy()))).tocoo()
EDGES = pd.DataFrame(
    {"source": FRAME["id"].array[LINKS.row], "target": FRAME["id"].array[LINKS.col]}
).assign(weight=LINKS.data.round(3))
FILES = {"table": FRAME, "first": LABELS.iloc[FIRST], "more": LABELS[60:], "edges": EDGES}
FILES["new"] = FRAME.assign(age=FRAME["age"] + 3)
FIT = "fit table --id id --text remark --labels first --method Harmonic"
COMMANDS = [
    f"{FIT} --edges edges",
    f"{FIT} --model m.lgz",
    "predict m.lgz new",
    "update m.lgz table --labels more",
    "predict m.lgz new",
]


def outcomes(command, kind, shuffle):
    """Each command's results by id. Every file is written afresh before each command."""

    def run(line, output):
        for name, frame in FILES.items():
            write = getattr(shuffle(frame), f"to_{kind.replace('xlsx', 'excel')}")
            if name in line.split():
                write(f"{name}.{kind}", index=False)
        words = [f"{word}.{kind}" if word in FILES else word for word in line.split()]
        status, log = command(" ".join(words), "--output", output)
        assert status == 0, log

    for line in COMMANDS:
        run(f"{line} --probabilities", "out.csv")
        yield pd.read_csv("out.csv", index_col="id").loc[FRAME["id"], "probability_yes"]
    run("graph table --id id --text remark", "graph.npz")
    reader = getattr(pd, f"read_{kind.replace('xlsx', 'excel')}")
    order = pd.Index(reader(Path(f"table.{kind}"))["id"]).get_indexer(FRAME["id"])
    yield sp.load_npz("graph.npz")[order][:, order].toarray()


@pytest.mark.parametrize(("kind", "seed"), [("csv", 0), ("csv", 1), ("xlsx", 2), ("parquet", 3)])
def test_every_command(command, kind, seed):
    rng = np.random.default_rng(seed)

    def shuffle(frame):
        return frame.sample(frac=1, random_state=rng).sample(frac=1, axis=1, random_state=rng)

    expected = list(outcomes(command, "csv", lambda frame: frame))
    assert np.mean((expected[1] > 0.5) == TRUTH) > 0.9
    assert not np.allclose(expected[2], expected[4]), "the update should change the model"
    for found, wanted in zip(outcomes(command, kind, shuffle), expected, strict=True):
        assert_allclose(found, wanted, atol=1e-4)
