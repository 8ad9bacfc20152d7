"""Brings the records about tables from format 2 to the current format."""

from labelgraph.storage.records import Record
from labelgraph.storage.schema import RECORDS

# The fields that format 2 lacked, with the values under which new rows are encoded as they were.
_ADDED = {"spellings": None, "n_shared": 0, "knows_scripts": False, "n_texts": 0}


def migrate(record: Record) -> None:
    """Change one record in place, but not those inside it. Other kinds of record are kept."""
    if record.tag in ("encoding", "category_part", "text_part"):
        for name in _ADDED.keys() & RECORDS[record.tag].keys():
            record.fields.setdefault(name, _ADDED[name])
    elif record.tag == "unused_part":
        # The reason quoted a cell, which must not be saved again.
        record.fields["reason"] = record.fields["reason"].partition(", such as ")[0]
