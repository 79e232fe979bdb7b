"""A sheet of a workbook, or of each of several, as one table."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from zoo.data.tables.cells import name_key
from zoo.data.tables.from_python import as_cell
from zoo.data.tables.layout import find_layout, is_blank, is_comment
from zoo.data.tables.table import Table
from zoo.errors import ZooError, listing, unknown


def _known_names(sheet: Any, expected: Collection[str]) -> int:
    return len({name_key(str(cell)) for row in sheet.to_python(nrows=25) for cell in row} & set(expected))


def _sheet_of_data(sheets: dict[str, Any], expected: Collection[str]) -> Any:
    """The one with the columns that are asked for. A sheet of notes beside the data is no rival to it."""
    known = {name: _known_names(sheet, expected) for name, sheet in sheets.items()}
    sheets = {name: sheet for name, sheet in sheets.items() if known[name] == max(known.values())}
    tallest = max(sheets.values(), key=lambda sheet: sheet.height)

    def is_rival(sheet: Any) -> bool:
        is_alike = sheet.height > 1 and sheet.to_python(nrows=1) == tallest.to_python(nrows=1)
        return is_alike or sheet.height == tallest.height or (sheet.height > 5 and sheet.width > 1)

    if tallest.height and len(rivals := [name for name, sheet in sheets.items() if is_rival(sheet)]) > 1:
        raise ZooError(
            f"it has several sheets of data ({listing(rivals)}). Save one as a file of its own, "
            "or train with --set data.sheet=NAME"
        )
    return tallest


def _sheet_rows(path: Path, wanted: str | None, insist: bool, expected: Collection[str]) -> list[list[Any]]:
    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
            names = [name for name in book.sheet_names if wanted and name.casefold() == wanted.casefold()]
            if wanted and insist and not names:
                raise unknown("sheet", wanted, book.sheet_names, list_all=True)
            names = names or [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names or book.sheet_names}
    except CalamineError as error:
        raise ZooError(f"it is damaged or no workbook ({error})") from None
    return _sheet_of_data(sheets, expected).to_python(skip_empty_area=False) if sheets else []


def read_workbooks(
    title: str, paths: list[Path], header: str, expected: Collection[str], *, sheet: str | None, insist: bool
) -> Table:
    """Unless it is told to `insist` on the sheet's name, a workbook that lacks it gives its one sheet of data."""
    names: list[str] = []
    rows, lines = [], []
    for path in paths:
        try:
            cells = [[as_cell(value) for value in row] for row in _sheet_rows(path, sheet, insist, expected)]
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
