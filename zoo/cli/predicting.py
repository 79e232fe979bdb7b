"""`zoo evaluate`, `zoo predict` and `zoo export`."""

import glob
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

import zoo
from zoo.cli import common
from zoo.errors import ZooError

SHEET_PICTURES = 240


def evaluate(model: common.ModelName, data: common.Data = None, target: common.Target = None) -> None:
    """Score a model on labelled data."""
    common.import_plugins(None)
    for name, value in zoo.evaluate(model, data, target=target or None).items():
        print(f"{name:<18} {value:.4f}")


def predict(
    model: common.ModelName,
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Images, folders, .npy files or tables.")],
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Write here, not to standard output.")] = None,
    top: Annotated[int, typer.Option("--top", "--top-k", min=1, metavar="K", help="Give the K likeliest classes.")] = 1,
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Give each class's probability.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Write JSON lines, not CSV.")] = False,
    sheet: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Draw the inputs with their predictions.")
    ] = None,
    gallery: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Name inputs after their nearest example.")
    ] = None,
) -> None:
    """Predict, and write CSV rows: input, prediction, confidence."""
    from zoo._utils.files import atomic, refuse_to_overwrite
    from zoo.inference.rows import write_rows
    from zoo.inference.streaming import predictions

    for path in filter(None, (output, sheet)):
        refuse_to_overwrite(path)
    if output and sheet and output.resolve() == sheet.resolve():
        raise ZooError(f"--output and --sheet are both {output}. Give each a name of its own.")
    if sheet and sheet.suffix.lower() not in ("", ".png", ".jpg", ".jpeg", ".webp"):
        raise ZooError(f"a contact sheet is a .png, .jpg or .webp file, which {sheet} is not.")
    common.import_plugins(None)
    predictor, failures = zoo.Predictor(model), 0
    shown: list[tuple[Any, str]] = []
    if sheet and predictor.card.input.kind != "image":
        raise ZooError("a contact sheet needs a model of images.")

    def report(error: ZooError) -> None:
        nonlocal failures
        failures += 1
        print(f"error: {error}", file=sys.stderr)

    def blocks() -> Iterator[dict[str, Any]]:
        found = False
        for x, columns in predictions(predictor, _expanded(inputs), report, top, probabilities, gallery):
            for row in range(min(len(x), SHEET_PICTURES - len(shown)) if sheet else 0):
                shown.append((x[row], _caption({name: cells[row] for name, cells in columns.items()})))
            found = True
            yield columns
        if not found:
            raise typer.Exit(2) if failures else ZooError("there was nothing to predict.")

    with ExitStack() as stack:
        file: Any = sys.stdout
        if output:
            scratch = stack.enter_context(atomic(output, new=True))
            file = stack.enter_context(scratch.open("w", encoding="utf-8", errors="backslashreplace", newline=""))
        write_rows(file, blocks(), as_json or bool(output and output.suffix == ".jsonl"))
    if sheet:
        from zoo.report.sheets import as_picture, contact_sheet

        pictures = [as_picture(x, predictor.card.input.white) for x, _ in shown]
        with atomic(sheet, new=True) as scratch:
            contact_sheet(pictures, [caption for _, caption in shown]).save(scratch, None if sheet.suffix else "png")
    raise typer.Exit(2 if failures else 0)


def _expanded(inputs: list[str]) -> list[str]:
    """A pattern that the shell has left as it is, as those of Windows do, stands for its matches."""
    found = []
    for name in inputs:
        matches = [] if os.path.lexists(name) else sorted(glob.glob(name, recursive=True))  # noqa: PTH207
        found += matches or [name]
    return found


def _caption(row: dict[str, Any]) -> str:
    answer = next(value for name, value in row.items() if name.startswith("prediction"))
    return f"{Path(row['input']).name}\n{answer}" + (f"\n{row['confidence']:.0%}" if "confidence" in row else "")


def export(
    model: common.ModelName,
    format: Annotated[str, typer.Option(metavar="keras|h5|savedmodel|onnx|litert", help="The kind of file.")],
    output: Annotated[Path, typer.Option(metavar="PATH", help="The file or folder to make.")],
    int8: Annotated[
        bool, typer.Option("--int8", help="ONNX or LiteRT with 8-bit weights, measured on --data.")
    ] = False,
    raw: Annotated[bool, typer.Option("--raw", help="ONNX that takes a picture of any size.")] = False,
    data: common.Data = None,
) -> None:
    """Write a model in another format, and check it against the master."""
    common.import_plugins(None)
    path = zoo.export(model, format.lower(), output, int8=int8, raw=raw, data=data)
    print(f"Wrote {path}, which is checked against the master.")
