"""A DataFrame as plain data, with no value rounded."""

from __future__ import annotations

import math
import sys
from typing import Any

TABLE_ROWS = 1000


def exact(value: Any, pandas: Any) -> Any:
    """A table's cell for JSON. What a JavaScript number would round or lose goes as text."""
    if isinstance(value, dict):
        return {str(key): exact(item, pandas) for key, item in value.items()}
    if pandas.api.types.is_list_like(value):
        return [exact(item, pandas) for item in value]
    if value is None or pandas.isna(value):
        return None
    if hasattr(value, "isoformat"):
        return value.isoformat()
    plain = value.item() if isinstance(value, sys.modules["numpy"].generic) else value
    if isinstance(plain, int):
        return plain if abs(plain) < 2**53 else str(plain)
    return plain if isinstance(plain, float) and math.isfinite(plain) else str(plain)


def table_of(value: Any) -> dict[str, list[Any]] | None:
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(value, pandas.DataFrame):
        return None
    head = value.head(TABLE_ROWS)
    index = head.index
    # The keys of a groupby are in the index. Only the plain numbering of rows says nothing.
    is_plain = index.names == [None] and index.equals(pandas.RangeIndex(len(index)))
    levels = [("index" if name is None else name, index.get_level_values(i)) for i, name in enumerate(index.names)]
    own = {str(name) for name in head.columns}
    table: dict[str, list[Any]] = {}
    for i, (name, column) in enumerate([*([] if is_plain else levels), *head.items()]):
        is_label = not is_plain and i < len(levels)
        key, repeats = str(name), 0
        while key in table or (key in own and (repeats > 0 or is_label)):
            repeats += 1
            key = f"{name}.{repeats}"
        try:
            table[key] = [exact(cell, pandas) for cell in column]
        except RecursionError:
            table[key] = [str(cell) for cell in column]
    return table
