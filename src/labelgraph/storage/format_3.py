"""The migration from format 3. Nothing in this file may change its meaning."""

from typing import Any

from labelgraph.storage.records import Record, records_in


def migrate(content: Any) -> Any:
    """The content of a file of format 3, with each record changed in place to format 4."""
    for record in records_in(content):
        if record.tag == "views":
            record.fields["added"] = None
        elif record.tag == "text_part":
            record.fields["unknown_words"] = None
        elif record.tag == "class_fit":
            record.fields["calibrates_new_rows"] = False
            del record.fields["n_iter"], record.fields["residual"]
        elif record.tag == "sentence_part":
            name, probes = record.fields.pop("model"), record.fields.pop("probe")[None]
            model = {"name": name, "revision": None, "window": None, "probes": probes}
            record.fields["source"] = Record("sentence_model", model)
    return content
