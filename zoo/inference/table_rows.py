"""A table's rows as batches for a model."""

import os
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from zoo._utils.console import say
from zoo.data.tables.cells import tidy
from zoo.data.tables.encoding import encode_table, matched_columns
from zoo.data.tables.opening import open_table
from zoo.data.tables.reading import Reader
from zoo.data.tables.table import table_from_python
from zoo.data.tables.totals import non_examples
from zoo.runs.card import Input


def table_batches(source: Any, described: Input) -> Iterator[tuple[list[str], np.ndarray]]:
    """Each row's id, or its number from 1, and its inputs."""
    is_file = isinstance(source, str | os.PathLike)
    names = [column.name for column in described.columns] if described.has_header else []
    with closing(open_table(source, expected=names) if is_file else table_from_python(source)) as table:
        skipped = non_examples(table) if is_file else {}
        for row, reason in list(skipped.items())[:20]:
            say(f"Left out {table.place(row)}: {reason}.")
        id_place = matched_columns(table, described).get(described.id_column or "")
        for rows, x in encode_table(Reader(table, skipped), described):
            ids = (
                [str(row + 1) for row in rows]
                if id_place is None
                else [tidy(cell) for cell in table.cells(id_place, rows)]
            )
            kept = np.flatnonzero(~np.isin(np.arange(rows.start, rows.stop), list(skipped)))
            if len(kept):
                yield [ids[place] for place in kept] if skipped else ids, x[kept]
