"""The migration from format 2. Nothing in this file may change its meaning."""

from typing import Any

from labelgraph.storage import format_2_blends, format_2_search, format_2_tables
from labelgraph.storage.records import records_in


def migrate(content: Any) -> Any:
    """The content of a file of format 2, with each record changed in place to format 3."""
    for record in records_in(content):
        format_2_search.migrate(record)
        format_2_tables.migrate(record)
        format_2_blends.migrate(record)
    return content
