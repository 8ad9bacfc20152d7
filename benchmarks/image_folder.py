"""A folder of images, beside embeddings that are made by hand: python -m benchmarks.image_folder

DATA names a folder that has images/cifar10.zip, which holds a folder of JPEGs for each class.
"""

import zipfile
from argparse import Namespace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.linear_model import LogisticRegression

import labelgraph as lg
from benchmarks import data, panel, scores
from benchmarks.runner import experiment_parser, measured, write_sections
from labelgraph._core.atomic import replacing
from labelgraph.cli.main import run
from labelgraph.model_selection import draw_labels

MODEL, PER_CLASS = "facebook/dinov2-small", 100
LOGISTIC = "Logistic regression on those"


@cache
def _files() -> tuple[zipfile.ZipFile, list[str], np.ndarray]:
    """The archive, the first images of each class, and their classes."""
    archive = zipfile.ZipFile(panel.data_file("images/cifar10.zip"))
    names = pd.Series(sorted(name for name in archive.namelist() if name.endswith(".jpg")))
    names = names.groupby(names.str.split("/").str[-2]).head(PER_CLASS)
    return archive, names.tolist(), pd.factorize(names.str.split("/").str[-2])[0]


def _by_hand() -> np.ndarray:
    if not (path := data.CACHE / f"cifar10-dinov2-{PER_CLASS}.npy").exists():
        from sentence_transformers import SentenceTransformer

        archive, names, _ = _files()
        images = [Image.open(archive.open(name)).convert("RGB") for name in names]
        vectors = SentenceTransformer(MODEL).encode(images, normalize_embeddings=True)
        data.CACHE.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial, partial.open("wb") as file:
            np.save(file, vectors)
    return np.load(path)


def _by_the_command(partial: np.ndarray) -> np.ndarray:
    """The labelled images lie in their classes' subfolders. All fits share the embeddings."""
    archive, names, _ = _files()
    (kept := data.CACHE / "cifar10-embeddings").mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as name:
        folder, work, output = (Path(name, one) for one in ("images", "work", "out.csv"))
        for at, label in enumerate(partial):
            file = folder / (f"{label}/{at}.jpg" if label >= 0 else f"{at}.jpg")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(archive.read(names[at]))
        work.mkdir()
        (work / "embeddings").symlink_to(kept)
        line = ["fit", folder, "--image-model", MODEL, "--output", output, "--checkpoint", work]
        assert run([*map(str, line), "--quiet"]) == 0
        found = pd.read_csv(output)
    return found["prediction"].to_numpy()[
        np.argsort([int(Path(one).stem) for one in found["file"]])
    ]


def on_cifar(labels: str, draw: int) -> dict[str, float]:
    y, X = _files()[2], _by_hand()
    partial = draw_labels(y, per_class=int(labels.split()[0]), random_state=draw)
    peer = LogisticRegression(C=100).fit(X[partial >= 0], y[partial >= 0])
    predicted = {
        "`fit` on the folder": _by_the_command(partial),
        "GraphClassifier on embeddings made by hand": lg.GraphClassifier()
        .fit(X, partial)
        .transduction_,
        LOGISTIC: peer.predict(X),
    }
    return {who: data.error(classes, y, partial) for who, classes in predicted.items()}


def image_folder(options: Namespace) -> str:
    errors = measured(options, on_cifar, ["1 a class", "4 a class"])
    return scores.compared(errors, [LOGISTIC], corner="Labels")


if __name__ == "__main__":
    write_sections(experiment_parser(__doc__), image_folder)
