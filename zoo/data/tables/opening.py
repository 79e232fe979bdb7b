"""Opening one file, or many by a pattern, as one table."""

import glob
from collections.abc import Collection
from pathlib import Path

from zoo._utils.names import TABLE_SUFFIXES, WORKBOOKS
from zoo.data.tables.cells import label_key, name_key
from zoo.data.tables.table import Table
from zoo.errors import ZooError, listing
from zoo.runs.card import Input


def table_files(name: str | Path) -> list[Path]:
    """The file, the tables in a folder, or the files that match a pattern."""
    path = Path(name).expanduser()
    if path.is_file():
        return [path]
    found = path.iterdir() if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    return sorted(
        file
        for file in found
        if file.is_file() and file.suffix.lower() in TABLE_SUFFIXES and not file.name.startswith((".", "~$"))
    )


def open_table(
    name: str | Path,
    header: str = "auto",
    sheet: str | None = None,
    expected: Collection[str] = (),
    *,
    insist: bool = True,
) -> Table:
    """The caller closes it. `expected` are the names of columns that it should have."""
    paths, keys = table_files(name), {name_key(each) for each in expected}
    if not paths:
        raise ZooError(f"there is no table at {name}.")
    books = [path for path in paths if path.suffix.lower() in WORKBOOKS]
    if books and len(books) < len(paths):
        raise ZooError(f"{name} matches both workbooks and other files. Narrow the pattern.")
    if books:
        from zoo.data.tables.workbooks import read_workbooks

        table = read_workbooks(str(name), paths, header, keys, sheet=sheet, insist=insist)
    else:
        from zoo.data.tables.duck import DuckTable

        table = DuckTable(str(name), paths, header, keys)
    if not table.count:
        raise ZooError(f"{name} has a header ({listing(table.names, 8)}) but no rows.")
    return table


def open_like(name: str | Path, described: Input, targets: Collection[str] = ()) -> Table:
    """A later file for a trained model, read as its training file was."""
    names = [column.name for column in described.columns] if described.has_header else []
    header = "no" if described.header == "no" else "auto"
    table = open_table(name, header, described.sheet, [*names, *targets], insist=False)
    values = {category for column in described.columns for category in column.categories}
    # A few rows of words cannot show that the first is no header, but the model knows its words for values.
    if (
        table.has_header
        and all(table.index(each) is None for each in names)
        and values & set(map(label_key, table.names))
    ):
        table.close()
        return open_table(name, "no", described.sheet, insist=False)
    return table
