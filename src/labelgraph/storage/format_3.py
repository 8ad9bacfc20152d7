"""The migration from format 3. Nothing in this file may change its meaning."""

from typing import Any

from sklearn.utils.extmath import randomized_svd

from labelgraph.storage.records import Record, records_in


def migrate(content: Any) -> Any:
    """The content of a file of format 3, with each record changed in place to format 4."""
    for record in records_in(content):
        if record.tag == "views":
            record.fields["added"] = None
        elif record.tag == "encoding":
            spellings = record.fields["spellings"] or [None] * len(record.fields["names"])
            record.fields |= {"spellings": spellings, "groups": []}
        elif record.tag == "selection":
            n_added = record.fields.pop("n_added")
            blends = [Record("group_blend", record.fields)]
            record.fields = {"blends": blends, "lead": 0, "n_added": n_added}
        elif record.tag == "descriptions":
            record.fields["group"] = 0
        elif record.tag == "text_part":
            record.fields["unknown_words"] = None
        elif record.tag == "class_fit":
            record.fields["calibrates_new_rows"] = False
            del record.fields["n_iter"], record.fields["residual"]
        elif record.tag == "sentence_part":
            name, probes = record.fields.pop("model"), record.fields.pop("probe")[None]
            model = {"name": name, "revision": None, "window": None, "probes": probes}
            record.fields["source"] = Record("sentence_model", model | {"kind": "text"})
    if isinstance(content, dict) and content.get("schema") is not None:
        _move_encoding(content["schema"].fields, content["model"])
    return content


def text_axes(words: Any) -> Any:
    """The axes of some TF-IDF rows, to the last bit as a checkpoint's digest has them."""
    return randomized_svd(words, min(100, *words.shape), random_state=0)[2].T.copy()


def _move_encoding(source: dict[str, Any], model: Record) -> None:
    """A command's file held its table's encoding beside the model, and in format 1 only there."""
    encoding, inputs = source.pop("encoding"), model.fields["inputs"]
    # Only the fit of a folder remembered a label's column and nothing else.
    source["is_of_a_folder"] = encoding is source["rows"] is None and source["label"] is not None
    if encoding is None or (inputs and inputs.fields["encoding"]):
        return
    is_plain = all(part.tag == "number_part" for part in encoding.fields["parts"])
    names, encoding = encoding.fields["names"], None if is_plain else encoding
    model.fields["inputs"] = Record("inputs", {"names": names, "encoding": encoding, "layer": None})
    for record in records_in(model):
        if record.tag == "views":
            record.fields["encoding"] = encoding
