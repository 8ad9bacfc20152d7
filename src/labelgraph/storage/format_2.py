"""The migration from format 2. Nothing in this file may change its meaning."""

from typing import Any

from labelgraph.storage import format_2_blends
from labelgraph.storage.records import Record, records_in
from labelgraph.storage.schema import RECORDS

# Rows of more columns were nearly always sparse, and their exact search is quicker than cells.
_MOST_COLUMNS = 4096
# The fields that format 2 lacked, with the values under which new rows are encoded as they were.
_ADDED = {"spellings": None, "n_shared": 0, "knows_scripts": False, "n_texts": 0}


def migrate(content: Any) -> Any:
    """The content of a file of format 2, with each record changed in place to format 3."""
    for record in records_in(content):
        _migrate_index(record)
        _migrate_encoding(record)
        format_2_blends.migrate(record)
    return content


def _migrate_index(record: Record) -> None:
    """Change one record in place. Other kinds of record are kept."""
    if record.tag == "code_index":
        record.fields["projection"] = None
    elif record.tag == "cell_index" and (axes := record.fields.pop("axes")) is not None:
        if len(axes) > _MOST_COLUMNS:
            record.tag, record.fields = "exact_index", {}
            return
        # The centres were coordinates on the axes, and last the length that those left out. They
        # become rows again, and so do the centres of their own cells.
        partition = record.fields["partition"]
        while partition is not None:
            centers = partition.fields["centers"].fields
            centers["points"], partition = centers["points"][:, :-1] @ axes.T, centers["cells"]


def _migrate_encoding(record: Record) -> None:
    """Change one record in place, but not those inside it. Other kinds of record are kept."""
    if record.tag in ("encoding", "category_part", "text_part"):
        for name in _ADDED.keys() & RECORDS[record.tag].keys():
            record.fields.setdefault(name, _ADDED[name])
    elif record.tag == "unused_part":
        # The reason quoted a cell, which must not be saved again.
        record.fields["reason"] = record.fields["reason"].partition(", such as ")[0]
