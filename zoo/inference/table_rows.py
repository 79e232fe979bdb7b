"""A table's rows as batches for a model."""

import os
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np

from zoo._utils.console import say
from zoo.data.tables.cells import tidy
from zoo.data.tables.encoding import Values, encoding_of, matched_columns, read_values, used_columns
from zoo.data.tables.from_python import table_from_python
from zoo.data.tables.opening import open_like
from zoo.data.tables.reading import Reader
from zoo.data.tables.totals import decorations, labelled_totals
from zoo.runs.card import Input


def table_batches(source: Any, described: Input) -> Iterator[tuple[list[str], np.ndarray, Values]]:
    """Each row's id, or its number from 1, and its inputs and its values. Every row with values is answered."""
    is_file = isinstance(source, str | os.PathLike)
    with closing(open_like(source, described) if is_file else table_from_python(source)) as table:
        skipped = decorations(table) if is_file else {}
        for row, reason in list(skipped.items())[:20]:
            say(f"Left out {table.place(row)}: {reason}.")
        id_place = matched_columns(table, described).get(described.id_column or "")
        # The word "Total" in a column of numbers is no error.
        numeric = [index for index, column in used_columns(table, described).items() if column.kind != "category"]
        reader = Reader(
            table, [*skipped, *labelled_totals(table, sorted(numeric)[:3] if is_file else ())], like=described
        )
        encoding = encoding_of(described)
        for rows, values in read_values(reader, described, encoding):
            ids = list(
                map(str, range(rows.start + 1, rows.stop + 1))
                if id_place is None
                else map(tidy, table.cells(id_place, rows))
            )
            if skipped:
                kept = np.flatnonzero(~np.isin(np.arange(rows.start, rows.stop), list(skipped)))
                ids, values = [ids[place] for place in kept.tolist()], values.take(kept)
            if ids:
                yield ids, encoding(values.numbers, values.codes), values
