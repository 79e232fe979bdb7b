"""`zoo evaluate`, `zoo predict` and `zoo export`."""

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import zoo
from zoo.cli import common
from zoo.errors import ZooError


def evaluate(model: common.ModelName, data: common.Data = None, target: common.Target = None) -> None:
    """Score a model on labelled data."""
    common.import_plugins(None)
    for name, value in zoo.evaluate(model, data, target=target or None).items():
        print(f"{name:<18} {value:.4f}")


def predict(
    model: common.ModelName,
    inputs: common.Inputs,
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
    threshold: Annotated[float | None, typer.Option(metavar="P", help="Overrule the model's own threshold.")] = None,
    unfamiliar: Annotated[bool, typer.Option("--unfamiliar", help="Mark inputs unlike the training data.")] = False,
    interval: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Give a low and a high that hold this share of true values.")
    ] = None,
) -> None:
    """Predict, and write CSV rows: input, prediction, confidence."""
    import numpy as np

    from zoo._utils.files import refuse_to_overwrite
    from zoo.inference.preparing import batches
    from zoo.inference.rows import write_file, write_rows
    from zoo.inference.streaming import Wishes, account_of, answered

    for path in filter(None, (output, sheet)):
        refuse_to_overwrite(path)
    if output and sheet and output.resolve() == sheet.resolve():
        raise ZooError(f"--output and --sheet are both {output}. Give each a name of its own.")
    if sheet:
        from zoo.report import sheets

        sheets.check_name(sheet)
    common.import_plugins(None)
    predictor, failures = zoo.Predictor(model, lazy=bool(gallery)), common.Failures()
    wishes, causes = Wishes(top, probabilities, threshold, unfamiliar, interval), Counter[str]()
    wishes.check(predictor)
    shown: list[tuple[Any, str]] = []
    if sheet and predictor.card.input.kind != "image":
        raise ZooError("a contact sheet needs a model of images.")

    def results() -> Iterator[tuple[Any, dict[str, Any]]]:
        """A batch for each input of the model, and their columns."""
        if gallery:
            known = zoo.Gallery(predictor, gallery, failures.report)
            for batch in batches(common.expanded(inputs), predictor.card.input, failures.report):
                yield [batch], {"input": batch.names} | known.match(batch, top)
            return
        for answers in answered(predictor, common.expanded(inputs), failures.report, interval is not None):
            causes.update(answers.causes if predictor.knows_the_familiar else ())
            yield answers.batches, wishes.columns(predictor, answers)

    def blocks() -> Iterator[dict[str, Any]]:
        found = False
        for given, columns in results():
            for row in range(min(len(given[0].x), sheets.MOST_PICTURES - len(shown)) if sheet else 0):
                shown.append((np.stack([batch.x[row] for batch in given]), common.caption(columns, row)))
            found = True
            yield columns
        if not found:
            raise typer.Exit(2) if failures.count else ZooError("there was nothing to predict.")

    if output:
        write_file(output, blocks(), as_json)
    else:
        write_rows(sys.stdout, blocks(), as_json)
    if causes:
        print(account_of(causes), file=sys.stderr)
    if sheet:
        pictures = [sheets.as_picture(x, predictor.card.input.white) for x, _ in shown]
        sheets.write_sheet(sheet, pictures, [caption for _, caption in shown])
    raise typer.Exit(2 if failures.count else 0)


def export(
    model: common.ModelName,
    format: Annotated[str, typer.Option(metavar="keras|h5|savedmodel|onnx|litert", help="The kind of file.")],
    output: Annotated[Path, typer.Option(metavar="PATH", help="The file or folder to make.")],
    int8: Annotated[
        bool, typer.Option("--int8", help="ONNX or LiteRT with 8-bit weights, measured on --data.")
    ] = False,
    raw: Annotated[bool, typer.Option("--raw", help="ONNX that takes any picture, or raw columns.")] = False,
    data: common.Data = None,
) -> None:
    """Write a model in another format, and check it against the master."""
    common.import_plugins(None)
    path = zoo.export(model, format.lower(), output, int8=int8, raw=raw, data=data)
    print(f"Wrote {path}, which is checked against the master.")
