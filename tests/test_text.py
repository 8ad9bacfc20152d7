"""Columns of text: pieces of words, and sentence models."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer

import labelgraph as lg
from labelgraph.cli.main import run
from labelgraph.io.model_files import load_any
from labelgraph.tables.terms import words_of

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
THINGS = {
    "animal": [
        "dog",
        "cat",
        "horse",
        "rabbit",
        "tiger",
        "wolf",
        "sheep",
        "goat",
        "monkey",
        "zebra",
        "lion",
        "mouse",
    ],
    "vehicle": [
        "truck",
        "bus",
        "tram",
        "bicycle",
        "tractor",
        "van",
        "scooter",
        "taxi",
        "jeep",
        "lorry",
        "sedan",
        "wagon",
    ],
}
FRAMES = ("I saw a {} this morning", "There is a {} outside", "We talked about the {}")
TEXTS = [frame.format(word) for words in THINGS.values() for word in words for frame in FRAMES]
TRUTH = np.repeat(list(THINGS), len(TEXTS) // 2)


@pytest.mark.parametrize(
    ("first", "second", "inflected"),
    [
        ("refund", "parcel", "refunded"),
        ("доставка", "платёж", "доставкой"),
        ("배송비", "비밀번호", "배송비가"),
        ("الشحن", "فاتورة", "بالشحن"),
        ("भुगतान", "पार्सल", "भुगतानों"),
        ("退款申请", "快递包裹", "退款了"),
    ],
)
def test_an_unseen_form_of_a_word_is_near_that_word(first, second, inflected):
    texts = [f"{word} {number}" for word in (first, second) for number in range(3)]
    encoder = lg.TableEncoder(text=[0]).fit(texts)
    near, far = (encoder.transform([first, second]) @ encoder.transform([inflected]).T).toarray()
    assert near > 0.4
    assert far == 0


def test_texts_of_any_letters_have_the_terms_of_each_text_read_alone():
    # Marks that combine, ligatures, wide forms, emoji, and half of one.
    letters = [*"abH_1 \t<=.\0éßİΣﬁＡ½¨\xa0’\u0331\u0302\u0338\u200d退款กิ한🙂🇫🇷\ud83d"]
    rng = np.random.default_rng(0)
    texts = ["".join(letters[at] for at in rng.choice(len(letters), 12)) for _ in range(2500)]
    texts += ["x" * 40, "x" * 41]

    def terms_of(text):
        for word in words_of(normalize("NFKC", text).casefold()):
            marked = f"<{word}>"[:24] if len(word) > 2 else ""
            yield from [word, *("~" + marked[at : at + 3] for at in range(len(marked) - 2))]

    peer = TfidfVectorizer(analyzer=terms_of, sublinear_tf=True, min_df=2, norm=None)
    expected, terms = peer.fit_transform(texts).toarray(), peer.get_feature_names_out()
    expected *= [0.55 if term[0] == "~" else 1 for term in terms]
    expected /= np.maximum(np.linalg.norm(expected, axis=1, keepdims=True), 1e-9)
    frame, encoder = pd.DataFrame({"t": texts}, dtype=object), lg.TableEncoder(text="t")
    for found in (encoder.fit_transform(frame), encoder.transform(frame)):
        assert encoder.get_feature_names_out().tolist() == [f"t: {term}" for term in terms]
        assert abs(found - expected).max() < 1e-6


def test_a_long_text_keeps_all_its_words_but_only_some_pieces():
    rng = np.random.default_rng(0)
    words = ["".join(letters) for letters in rng.choice(list("abcdefghijkl"), (300, 9))]
    texts = [" ".join(words[:count]) for count in (300, 299, 3, 2)]
    encoder = lg.TableEncoder(text=[0])
    features = encoder.fit_transform(texts).toarray()
    is_piece = np.array(["~" in name for name in encoder.get_feature_names_out()])
    assert np.count_nonzero(features[:, ~is_piece], axis=1).tolist() == [299, 299, 3, 2]
    assert np.count_nonzero(features[0, is_piece]) == 200
    assert_array_equal(encoder.transform(texts[:1]).toarray(), features[:1])
    assert encoder.transform(["?"]).nnz == 0


def test_the_summary_offers_a_sentence_model():
    model = lg.GraphClassifier(effort="low").fit(TEXTS, TRUTH)
    assert f"Set text_model={MODEL!r}" in model.summary()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(ValueError, match=r"pip install 'labelgraph\[text\]'"):
        lg.suggest_first_labels(TEXTS, 2, text_model="some/model")


def test_a_sentence_model_that_has_no_text_to_read_is_pointed_out():
    with pytest.warns(UserWarning, match="sentence model is not used"):
        lg.TableEncoder(text_model=MODEL).fit(
            pd.DataFrame({"town": ["Oslo", "Rome", "Oslo"], "age": [3, 9, 4]})
        )
    with pytest.raises(ValueError, match="text_model must be the sentence model's name"):
        lg.GraphRegressor(text_model=True).fit(TEXTS, np.arange(len(TEXTS)))


@pytest.fixture(scope="module")
def peer():
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(MODEL)


@pytest.fixture
def folder(peer, tmp_path):
    peer.save(str(tmp_path / "model"))
    return tmp_path / "model"


def change(path, **settings):
    content = json.dumps(json.loads(path.read_text()) | settings)
    path.unlink()  # in the hub's cache it is a link
    path.write_text(content)


def embed(text_model, texts=TEXTS):
    return lg.TableEncoder(text_model=text_model, text=[0]).fit_transform(texts)


def in_a_new_process(code, **environment):
    code = (
        f"import labelgraph as lg\ntry:\n    {code}\nexcept ValueError as error: exit(str(error))"
    )
    command = [sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


@pytest.mark.text
def test_the_features_are_the_models_embeddings_and_a_gap_gets_their_mean(peer):
    frame = pd.DataFrame({"body": [*TEXTS, None, TEXTS[0]]})
    encoder = lg.TableEncoder(text_model=MODEL)
    features = encoder.fit_transform(frame)
    assert_allclose(features[:-2], peer.encode(TEXTS), atol=1e-5)
    assert_array_equal(features[-1], features[0])
    assert_allclose(features[-2], np.delete(features, -2, axis=0).mean(axis=0), atol=1e-5)
    assert_allclose(encoder.transform(frame[-2:-1]), features[-2:-1])


@pytest.mark.text
def test_names_alone_classify_by_meaning_also_after_a_save(tmp_path):
    model = lg.GraphClassifier(text_model=MODEL)
    model.fit(TEXTS, None, descriptions={name: name for name in THINGS})
    assert np.mean(model.transduction_ == TRUTH) > 0.9
    lg.save(model, tmp_path / "model.lgz")
    loaded = lg.load(tmp_path / "model.lgz")
    assert loaded.predict(["A giraffe ate it", "My car broke down"]).tolist() == list(THINGS)
    assert f"compared by the sentence model {MODEL}" in loaded.summary()


@pytest.mark.text
def test_a_regressor_takes_text_beside_other_columns():
    frame = pd.DataFrame({"body": TEXTS, "day": ["Mon", "Tue"] * (len(TEXTS) // 2)})
    wheels = 4.0 * (TRUTH == "vehicle")
    y = np.where(np.arange(len(TEXTS)) % 4 == 0, wheels, np.nan)
    model = lg.GraphRegressor(text_model=MODEL).fit(frame, y)
    assert np.abs(model.predict(frame) - wheels).mean() < 0.8
    assert set(TRUTH[lg.suggest_first_labels(TEXTS, 4, text_model=MODEL)]) == set(THINGS)


@pytest.fixture
def seen(peer, monkeypatch):
    """The texts that the library has been asked to embed."""
    seen, encode = [], type(peer).encode

    def recording(self, texts, **options):
        seen.extend(texts)
        return encode(self, texts, **options)

    monkeypatch.setattr(type(peer), "encode", recording)
    return seen


@pytest.mark.text
def test_a_resumed_label_all_embeds_nothing_again(seen, tmp_path):
    model = lg.GraphClassifier(effort="low", text_model=MODEL)
    X, truth = TEXTS * 20, np.tile(TRUTH, 20)
    for budget in (40, 60):
        done = lg.label_all(
            X, truth.__getitem__, accuracy=0.99, estimator=model, budget=budget, checkpoint=tmp_path
        )
        assert done.results["asked"].sum() == budget
        assert sorted(text for text in seen if text in TEXTS) == sorted(TEXTS)


@pytest.mark.text
def test_each_distinct_text_is_embedded_once_and_a_checkpoint_keeps_it(seen, tmp_path):
    model = lg.GraphClassifier(effort="low", text_model=MODEL)
    for _ in range(2):
        model.fit(TEXTS * 2, [*TRUTH, *TRUTH], checkpoint=tmp_path)
        assert sorted(text for text in seen if text in TEXTS) == sorted(TEXTS)


@pytest.mark.text
def test_a_saved_model_refuses_another_sentence_model_and_runs_no_code(folder, tmp_path):
    lg.save(lg.TableEncoder(text_model=folder).fit(TEXTS), saved := tmp_path / "encoder.lgz")

    def complaint():
        with pytest.raises(ValueError, match="The sentence model") as caught:
            lg.load(saved).transform(TEXTS[:1])
        return str(caught.value)

    change(folder / "tokenizer_config.json", model_max_length=200)
    assert "has changed since the fit" in complaint()
    change(folder / "tokenizer_config.json", model_max_length=256)
    lg.load(saved).transform(TEXTS[:1])
    change(folder / "1_Pooling/config.json", pooling_mode="cls")
    assert "has changed since the fit" in complaint()
    modules = folder / "modules.json"
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\nclass Own: ...")
    first, *others = json.loads(modules.read_text())
    modules.write_text(json.dumps([first | {"type": "own.Own"}, *others]))
    assert "needs code of its own" in complaint()
    assert not (tmp_path / "ran").exists()
    shutil.rmtree(folder)
    assert f"{str(folder)!r} was not found" in complaint()


@pytest.mark.text
def test_a_long_text_is_the_mean_of_its_pieces(peer):
    first, second, third = ("dog " * 200, "bus " * 200, "tree " * 200)
    found = embed(MODEL, [first + second + third, "dog " * 254 * 99 + "bus " * 254, "cut \ud83d"])
    mean = peer.encode([first, second, third]).mean(axis=0)
    assert_allclose(found[0], mean / np.linalg.norm(mean), atol=1e-5)
    mean = [15, 1] @ peer.encode(["dog " * 254, "bus " * 254])
    assert_allclose(found[1], mean / np.linalg.norm(mean), atol=1e-5)
    assert_allclose(found[2], peer.encode("cut ?"), atol=1e-5)


@pytest.mark.text
def test_a_model_of_format_3_embeds_as_it_did(peer):
    texts = [*TEXTS[:3], "dog " * 300 + "bus " * 300]
    encoder = lg.load(Path(__file__).parent / "io/format_3/sentences.lgz")
    found = encoder.transform(pd.DataFrame({"remark": texts}))
    assert_allclose(found, peer.encode(texts), atol=1e-5)


@pytest.mark.text
def test_a_folder_that_lacks_what_its_model_uses_is_refused(folder):
    from safetensors.numpy import load_file, save_file

    weights, expected = load_file(path := folder / "model.safetensors"), embed(folder)

    def save_without(part):
        path.unlink()
        save_file({key: one for key, one in weights.items() if part not in key}, path)

    save_without("layer.3.attention.self.key.weight")
    with pytest.raises(ValueError, match="lacks some of its weights"):
        embed(folder)
    save_without("pooler")  # no sentence model uses BERT's own
    assert_allclose(embed(folder), expected, atol=1e-6)
    (folder / "tokenizer.json").unlink()
    with pytest.raises(ValueError, match="lacks its vocabulary"):
        embed(folder)


@pytest.mark.text
def test_a_changed_folder_is_used_by_a_new_fit_and_refused_by_a_checkpoint(folder, tmp_path):
    model, before = lg.GraphClassifier(effort="low", text_model=folder), embed(folder)
    model.fit(TEXTS, TRUTH, checkpoint=tmp_path / "kept")
    change(folder / "1_Pooling/config.json", pooling_mode="max")
    assert np.abs(embed(folder) - before).max() > 0.01
    with pytest.raises(ValueError, match="has changed since the fit"):
        model.fit(TEXTS, TRUTH, checkpoint=tmp_path / "kept")


@pytest.mark.text
def test_a_saved_model_keeps_its_revision_and_a_cached_one_asks_no_hub(peer, tmp_path):
    from huggingface_hub import hf_hub_download

    lg.save(lg.TableEncoder(text_model=MODEL).fit(TEXTS), saved := tmp_path / "encoder.lgz")
    old = Path(hf_hub_download(MODEL, "modules.json", local_files_only=True)).parent
    cache = shutil.copytree(old.parents[1], tmp_path / old.parents[1].name, symlinks=True)
    new = shutil.copytree(old, cache / "snapshots" / ("1" * 40))
    change(new / "1_Pooling/config.json", pooling_mode_mean_tokens=False, pooling_mode_cls_token=1)
    (cache / "refs/main").write_text(new.name)
    fresh = f"lg.TableEncoder(text_model={MODEL.partition('/')[2]!r}).fit({TEXTS!r})"
    code = f"print([e.transform(['A dog'])[0].tolist() for e in (lg.load('{saved}'), {fresh})])"
    with socket.create_server(("127.0.0.1", 0)) as hub:
        address = f"http://127.0.0.1:{hub.getsockname()[1]}"
        variables = {
            "HF_ENDPOINT": address,
            "HF_HUB_ETAG_TIMEOUT": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }
        done = in_a_new_process(code, HF_HUB_CACHE=str(tmp_path), **variables)
        hub.setblocking(False)
        with pytest.raises(BlockingIOError):
            hub.accept()
    kept, newest = json.loads(done.stdout)
    assert_allclose(kept, peer.encode("A dog"), atol=1e-5)
    assert np.abs(np.subtract(newest, kept)).max() > 0.01


@pytest.mark.text
def test_with_no_network_the_error_is_one_line(tmp_path):
    code = f"lg.TableEncoder(text_model={MODEL!r}).fit(['a text', 'another'])"
    done = in_a_new_process(code, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))
    (line,) = done.stderr.splitlines()
    assert "could not be fetched from the Hugging Face hub" in line


@pytest.mark.text
def test_a_folder_is_labelled_with_a_sentence_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    labels = np.where(np.arange(len(TEXTS)) % 8 == 0, TRUTH, None)
    table = pd.DataFrame({"key": np.arange(len(TEXTS)), "body": TEXTS, "kind": labels})
    os.mkdir("in")
    for part in range(2):
        table[part::2].to_parquet(f"in/{part}.parquet")
    line = f"fit in --label kind --id key --text body --output out --text-model {MODEL}"
    assert run([*line.split(), "--max-rows", str(len(TEXTS) // 2), "--model", "m.lgz"]) == 0
    assert f"compared by the sentence model {MODEL}" in capsys.readouterr().out
    out, model = pd.read_parquet("out").sort_values("key"), lg.load("m.lgz")
    # The rows outside the sample are embedded when their part is labelled.
    is_new = ~out["key"].astype(str).isin(load_any("m.lgz")[1].rows["key"]).to_numpy()
    assert is_new.sum() >= len(TEXTS) // 3
    assert np.mean(out["prediction"].to_numpy()[is_new] == TRUTH[is_new]) > 0.8
    assert_allclose(
        out["confidence"][is_new], model.results(table[is_new])["confidence"], atol=1e-3
    )
