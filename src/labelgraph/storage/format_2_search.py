"""Brings the indexes of the neighbour search from format 2 to the current format."""

from labelgraph.storage.records import Record

# Rows of more columns were nearly always sparse, and their exact search is quicker than cells.
_MOST_COLUMNS = 4096


def migrate(record: Record) -> None:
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
