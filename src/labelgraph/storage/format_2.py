"""The migration from format 2. Nothing in this file may change its meaning."""

from typing import Any

from labelgraph.storage import format_2_blends, format_2_search, format_2_tables
from labelgraph.storage.records import Record


def migrate(content: Any) -> Any:
    """The content of a file of format 2, with each record changed in place to format 3."""
    seen: set[Record] = set()

    def visit(value: Any) -> None:
        if isinstance(value, Record) and value not in seen:
            seen.add(value)
            visit(value.fields)
            format_2_search.migrate(value)
            format_2_tables.migrate(value)
            format_2_blends.migrate(value)
        elif isinstance(value, list | tuple | dict):
            for item in value.values() if isinstance(value, dict) else value:
                visit(item)

    visit(content)
    return content
