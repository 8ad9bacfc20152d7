"""Images: how their files are decoded and, with a pretrained model, how they are labelled."""

import io
import json
import os
import re
import runpy
import socket
from base64 import b64decode
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw

import labelgraph as lg
from labelgraph.cli.main import run
from labelgraph.io.image_folders import after_moves, read_images
from labelgraph.tables.images import holds_images, image_cells

MODEL = "facebook/dinov2-small"
GREYS = np.linspace(0, 255, 24 * 32).round().astype("u1").reshape(24, 32)


def encoded(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def cell_of(source):
    return image_cells(pd.Series([source], dtype=object), None)[0]


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6  # the camera was turned, so a viewer turns the picture clockwise
    return encoded(Image.fromarray(np.rot90(GREYS)), exif=exif)


FILES = {
    "grey": lambda: encoded(Image.fromarray(GREYS)),
    "palette": lambda: encoded(Image.fromarray(255 - GREYS).point(lambda v: 255 - v), "GIF"),
    "16 bits": lambda: encoded(Image.fromarray(GREYS.astype("u2") * 257)),
    "12 of 16 bits": lambda: encoded(Image.fromarray(GREYS.astype(">u2") * 16), "TIFF"),
    "floats": lambda: encoded(Image.fromarray(GREYS / np.float32(255)), "TIFF"),
    "inks": lambda: encoded(Image.fromarray(GREYS).convert("CMYK"), "TIFF"),
    "black on nothing": lambda: encoded(Image.fromarray(np.dstack([0 * GREYS, 255 - GREYS]))),
    "white on nothing": lambda: encoded(Image.fromarray(np.dstack([GREYS | 255, GREYS]))),
    "turned": turned,
}


@pytest.mark.parametrize("name", FILES)
def test_every_kind_of_file_gives_the_picture_that_a_person_sees(name):
    assert_allclose(
        np.asarray(cell_of(FILES[name]()).opened(), int), np.dstack([GREYS] * 3), atol=1
    )


def test_what_cannot_be_read_says_why_and_no_address_is_fetched(tmp_path):
    os.mkfifo(tmp_path / "pipe.png")
    with socket.create_server(("127.0.0.1", 0)) as server:
        faults = {
            f"http://127.0.0.1:{server.getsockname()[1]}/a.png": "addresses are not fetched",
            tmp_path / "gone.png": "no such file",
            tmp_path / "pipe.png": "no such file",
            FILES["grey"]()[:50]: "damaged",
            encoded(Image.fromarray(GREYS), "EPS"): "unknown format",
            encoded(Image.new("1", (9000, 9000))): "too many pixels",
        }
        for source, fault in faults.items():
            assert fault in (cell := cell_of(source)).fault
            assert cell.digest()
            assert not cell.thumbnail
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_path_is_found_beside_its_table_however_its_system_spells_it(tmp_path):
    (tmp_path / "in").mkdir()
    (path := tmp_path / "in/caf\xe9.png").touch()
    cells = pd.Series(["in/caf\xe9.png", "in\\cafe\u0301.png", path])
    assert [cell.source for cell in image_cells(cells, tmp_path)] == [path] * 3


def test_a_large_photograph_and_a_thin_strip_are_made_small():
    assert max(cell_of(encoded(Image.new("L", (9000, 9000)), "JPEG")).opened().size) < 1024
    assert cell_of(Image.new("L", (2, 50_000))).opened().size == (2, 32)


def test_only_a_column_of_images_is_taken_for_one():
    for cells in (["a.JPG", None, "NA", Path("b.png")], [Image.fromarray(GREYS)], [turned()]):
        assert holds_images(pd.Series(cells, dtype=object))
    for cells in (["See a.png", "a table", "and more"], [1.5], [None], [b"an id"], [[1, 2]]):
        assert not holds_images(pd.Series(cells))


def test_without_a_model_no_file_is_opened(tmp_path):
    paths = [f"{tmp_path}/{at}.png" for at in range(30)]
    with pytest.warns(UserWarning, match="If it names images, use image_model="):
        assert lg.TableEncoder().fit_transform(pd.DataFrame({"file": paths, "x": 1.0})).shape == (
            30,
            1,
        )
    with pytest.raises(ValueError, match="name a model with image_model="):
        lg.TableEncoder().fit([Image.fromarray(GREYS)] * 2)
    with pytest.warns(UserWarning, match="No column holds images"):
        lg.TableEncoder(image_model="never/loaded").fit(["red", "blue"])


@pytest.mark.parametrize("name", ["photos/{}.jpg", "My Photos/summer trip/IMG {} copy.JPG"])
def test_paths_alone_need_a_model_unless_they_are_said_to_be_text(name):
    paths = pd.DataFrame({"file": [name.format(7 * at) for at in range(100)]})
    with pytest.raises(ValueError, match=r"'file' names images.* Name a model with image_model="):
        lg.GraphClassifier().fit(paths, ["cat", "dog"] * 4 + [None] * 92)
    assert lg.TableEncoder(text=["file"]).fit(paths).columns_["kind"].tolist() == ["text"]


def test_a_folders_subfolders_are_its_classes(tmp_path):
    for name in ("cat/old/1.JPG", "dog/1.png", "2.png", "notes.txt", "._2.png", "__MACOSX/3.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "dog/again").symlink_to(tmp_path)
    frame = read_images(tmp_path, (notes := []).append)
    found = dict(zip(frame["file"], frame["label"], strict=True))
    assert found == {"2.png": "", "cat/old/1.JPG": "cat", "dog/1.png": "dog"}
    assert ["notes.txt" in note for note in notes] == [True]


def test_a_moved_file_is_followed_only_if_its_name_is_clear():
    fitted = pd.Series(["1.png", "cat/1.png", "2.png", "cat/2.png"])
    present = pd.Series(["dog/1.png", "cat/1.png", "dog/2.png", "fox/2.png"])
    assert after_moves(fitted, present).tolist() == ["dog/1.png", *fitted[1:]]


def shapes(count, seed=0):
    """Red discs and blue bars, in turn."""
    rng, images = np.random.default_rng(seed), []
    for at in range(count):
        (x, y), size = rng.integers(4, 24, 2), rng.integers(24, 36)
        pen = ImageDraw.Draw(image := Image.new("RGB", (64, 64), "white"))
        if at % 2:
            pen.rectangle((x, y, x + size, y + 6), "blue")
        else:
            pen.ellipse((x, y, x + size, y + size), "red")
        images.append(image)
    return images


@pytest.mark.text
def test_paths_bytes_and_images_give_the_models_own_embeddings(tmp_path):
    from sentence_transformers import SentenceTransformer

    images = shapes(3)
    images[0].save(path := tmp_path / "first.png")
    encoder, record = lg.TableEncoder(image_model=MODEL), {"bytes": None, "path": str(path)}
    found = encoder.fit_transform([path, encoded(images[1]), images[2], record])
    expected = SentenceTransformer(MODEL).encode(images, normalize_embeddings=True)
    assert_allclose(found, expected[[0, 1, 2, 0]], atol=1e-5)
    lg.save(encoder, tmp_path / "encoder.lgz")
    assert_allclose(lg.load(tmp_path / "encoder.lgz").transform(images), expected, atol=1e-5)


@pytest.mark.text
def test_a_model_of_texts_is_refused_for_images():
    with pytest.raises(ValueError, match="does not take images"):
        lg.TableEncoder(image_model="sentence-transformers/all-MiniLM-L6-v2").fit(shapes(2))


@pytest.mark.text
def test_a_folder_is_labelled_in_rounds_and_a_damaged_file_gets_no_confidence(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    truth = {f"{at}.png": ("disc", "bar")[at % 2] for at in range(24)}
    for at, (name, image) in enumerate(zip(truth, shapes(24), strict=True)):
        (folder := Path("in", truth[name] if at < 8 else "")).mkdir(parents=True, exist_ok=True)
        image.save(folder / name)
    Path("in/broken.png").write_bytes(b"no picture")

    def command(line):
        assert run([*line.split(), "--output", "out.csv"]) == 0
        out = pd.read_csv("out.csv")
        out.index = [Path(one).name for one in out["file"]]
        assert out["prediction"].drop("broken.png").to_dict() == truth
        assert out["confidence"]["broken.png"] < 0.52
        assert not out["accepted"]["broken.png"]
        return out, capsys.readouterr().err

    fit = f"fit in --image-model {MODEL} --checkpoint work --model m.lgz --summary s.json"
    command(f"{fit} --report r.html --suggest next.xlsx --count 5")
    assert "broken.png' (damaged" in str(json.loads(Path("s.json").read_text())["notes"])
    shown = re.findall(r'data:image/jpeg;base64,([^"]+)', Path("r.html").read_text())
    assert {Image.open(io.BytesIO(b64decode(one))).size for one in shown} == {(112, 112)}
    sheet = (book := openpyxl.load_workbook("next.xlsx")).active
    pictures = {one.anchor._from.row + 1: Image.open(one.ref) for one in sheet._images}
    for row, picture in pictures.items():
        red, _, blue = np.asarray(picture).mean(axis=(0, 1))
        sheet.cell(row, 2).value = "disc" if red > blue else "bar"
    assert len(pictures) >= 4
    book.save("next.xlsx")
    assert "resumed images" in command(fit)[1]

    moved = next(one for one in [*truth][8:] if one not in [cell.value for cell in sheet["A"]])
    Path("in", moved).rename(Path("in", truth[moved], moved))
    shapes(1, seed=1)[0].save("in/new.png")
    truth["new.png"] = "disc"
    out = command("update m.lgz in --labels next.xlsx")[0]
    assert out["labeled"].sum() == 8 + len(pictures) + 1
    assert_array_equal(command("predict m.lgz in")[0]["file"], out["file"])
    with pytest.warns(UserWarning, match="cannot be read"):
        assert lg.load("m.lgz").distill().predict_proba([b"no picture"]).max() == 0.5


@pytest.mark.text
@pytest.mark.parametrize("method", ["Harmonic", "Poisson"])
def test_a_single_method_gives_a_damaged_file_only_the_class_frequencies(
    tmp_path, monkeypatch, method
):
    monkeypatch.chdir(tmp_path)
    for at, image in enumerate(shapes(24)):
        folder = Path("in", ("disc", "bar")[at % 2] if at < 8 else "")
        folder.mkdir(parents=True, exist_ok=True)
        image.save(folder / f"{at}.png")
    fit = f"fit in --image-model {MODEL} --method {method} --model m.lgz"
    assert run([*fit.split(), "--output", "out.csv"]) == 0
    Path("in/broken.png").write_bytes(b"no picture")
    for line in ("predict m.lgz in", "update m.lgz in", fit):
        assert run([*line.split(), "--output", "out.csv"]) == 0
        out = pd.read_csv("out.csv", index_col="file")
        assert out.index[~out["reached"]].tolist() == ["broken.png"]
        assert out["confidence"]["broken.png"] == 0.5


@pytest.mark.text
def test_the_gallerys_example(capsys, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    runpy.run_path(str(Path(__file__).parents[1] / "examples/images.py"))
    assert int(re.search(r"(\d+)% of the others", capsys.readouterr().out)[1]) > 85
