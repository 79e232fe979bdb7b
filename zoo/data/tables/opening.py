"""Opening one file, or many by a pattern, as one table."""

import glob
from collections.abc import Collection
from pathlib import Path

from zoo.data.tables.cells import name_key
from zoo.data.tables.layout import find_layout, is_blank, is_comment
from zoo.data.tables.table import Table, as_cell
from zoo.errors import ZooError, listing, unknown

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".data", ".gz", ".parquet", ".pq", *WORKBOOKS)


def table_files(name: str | Path) -> list[Path]:
    """The file, the tables in a folder, or the files that match a pattern."""
    path = Path(name).expanduser()
    if path.is_file():
        return [path]
    found = path.iterdir() if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    return sorted(
        file
        for file in found
        if file.is_file() and file.suffix.lower() in SUFFIXES and not file.name.startswith((".", "~$"))
    )


def _sheet_rows(path: Path, sheet: str | None) -> list[list[object]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
            if sheet and sheet not in book.sheet_names:
                raise unknown("sheet", sheet, book.sheet_names, list_all=True)
            sheets = {name: book.get_sheet_by_name(name) for name in ([sheet] if sheet else book.sheet_names)}
    except CalamineError as error:
        raise ZooError(f"it is damaged or no workbook ({error})") from None
    # A sheet of notes beside the data is no rival to it.
    tallest = max((each.height for each in sheets.values()), default=0)
    tables = [name for name, each in sheets.items() if each.height == tallest or (each.height > 5 and each.width > 1)]
    if len(tables) > 1 and tallest:
        raise ZooError(f"it has several sheets of data ({listing(tables)}). Choose one with --set data.sheet=NAME")
    return sheets[tables[0]].to_python(skip_empty_area=False) if tallest else []  # type: ignore[return-value]


def _workbooks(title: str, paths: list[Path], header: str, sheet: str | None, expected: Collection[str]) -> Table:
    names: list[str] = []
    rows, lines = [], []
    for path in paths:
        try:
            cells = [[as_cell(value) for value in row] for row in _sheet_rows(path, sheet)]
            used = [index for index, column in enumerate(zip(*cells, strict=True)) if not is_blank(column)]
            cells = [[row[index] for index in used] for row in cells]
            layout = find_layout(cells[:300], header, expected)
        except ZooError as error:
            raise ZooError(f"{path}: {str(error).rstrip('.')}.") from None
        names, theirs = names or layout.names, [name_key(name) for name in layout.names]
        if sorted(theirs) != sorted(map(name_key, names)):
            raise ZooError(f"{path}: its columns ({listing(layout.names)}) are not those of {paths[0]}.")
        order = [theirs.index(name_key(name)) for name in names]
        for line, row in enumerate(cells[layout.first_row :], layout.first_row + 1):
            if not is_blank(row[1:] if is_comment(row) else row):
                rows.append([row[index] for index in order])
                lines.append(line)
    return Table(title, names, layout.has_header, rows, lines)


def open_table(
    name: str | Path, header: str = "auto", sheet: str | None = None, expected: Collection[str] = ()
) -> Table:
    """The caller closes it. `expected` are the names of columns that a trained model knows."""
    paths, keys = table_files(name), {name_key(each) for each in expected}
    if not paths:
        raise ZooError(f"there is no table at {name}.")
    books = [path for path in paths if path.suffix.lower() in WORKBOOKS]
    if books and len(books) < len(paths):
        raise ZooError(f"{name} matches both workbooks and other files. Narrow the pattern.")
    if books:
        table = _workbooks(str(name), paths, header, sheet, keys)
    else:
        from zoo.data.tables.duck import DuckTable

        table = DuckTable(str(name), paths, header, keys)
    if not table.count:
        raise ZooError(f"{name} has a header ({listing(table.names, 8)}) but no rows.")
    return table
