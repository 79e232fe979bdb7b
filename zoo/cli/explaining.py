"""`zoo explain`, `zoo audit` and `zoo embed`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import zoo
from zoo.cli import common
from zoo.errors import ZooError

_SUSPECTS_DRAWN = 60


def _explain_pictures(predictor: zoo.Predictor, found: Iterator[Any], output: Path) -> None:

    from zoo.report.sheets import MOST_PICTURES, check_name, under_heat, write_sheet

    check_name(output)
    pictures, captions = list[Any](), list[str]()
    for answers in found:
        if len(pictures) == MOST_PICTURES:
            print(f"The sheet has the first {MOST_PICTURES} pictures.", file=sys.stderr)
            break
        x = answers.batches[0].x[: MOST_PICTURES - len(pictures)]
        drawn = under_heat(x, predictor.reasons(x, answers.outputs[: len(x)]), predictor.card.input.white)
        columns = {"input": answers.batches[0].names} | predictor.task.columns(answers.outputs)
        pictures += drawn
        captions += [common.caption(columns, row) for row in range(len(drawn))]
    if pictures:
        write_sheet(output, pictures, captions, side=200)


def _explain_rows(predictor: zoo.Predictor, found: Iterator[Any], output: Path) -> None:
    from zoo.inference.reasons import contribution_columns, spread_out
    from zoo.inference.rows import write_file

    def blocks() -> Iterator[dict[str, Any]]:
        for answers in found:
            columns = {"input": answers.batches[0].names} | predictor.task.columns(answers.outputs)
            yield spread_out(columns | contribution_columns(predictor, answers))

    write_file(output, blocks())


def explain(
    model: common.ModelName,
    inputs: common.Inputs,
    output: Annotated[Path, typer.Option(metavar="PATH", help="A .png file for pictures, or a .csv file for a table.")],
) -> None:
    """Say why: heat maps over pictures, or what each column adds to each row's prediction."""
    from zoo._utils.files import refuse_to_overwrite
    from zoo.inference.streaming import answered

    refuse_to_overwrite(output)
    common.import_plugins(None)
    predictor, failures = zoo.Predictor(model), common.Failures()
    found = answered(predictor, common.expanded(inputs), failures.report)
    (_explain_pictures if predictor.card.input.kind == "image" else _explain_rows)(predictor, found, output)
    failures.finish(output)


def audit(
    data: Annotated[str, typer.Option(metavar="PATH", help="Labelled photos or a table.")],
    output: Annotated[Path, typer.Option(metavar="FILE.csv", help="For photos, a sheet is drawn beside it.")],
    target: common.Target = None,
    sets: common.Sets = None,
) -> None:
    """List the examples whose labels are likeliest wrong, first to last."""
    from zoo._utils.files import free_name, refuse_to_overwrite
    from zoo.inference.rows import write_file
    from zoo.report.sheets import as_picture, write_sheet
    from zoo.training import auditing

    refuse_to_overwrite(output)
    common.import_plugins(None)
    found = auditing.audit(data, target or None, sets or [])
    write_file(output, [columns := found.columns])
    doubted, copies = sum(score > 0.5 for score in columns["score"]), sum(map(bool, columns["disagreeing_copy"]))
    print(
        f"Of {len(found.examples):,} labels, {doubted:,} are doubtful and {copies:,} disagree with a copy's: {output}"
    )
    if found.dataset.input.kind == "image":
        rows = zip(columns["input"], columns["label"], columns["suggested"], strict=True)
        captions = [f"{Path(name).name}\nlabelled {label}\nseems {suggested}" for name, label, suggested in rows]
        pictures = [as_picture(x, found.dataset.input.white) for x in found.examples.take(slice(_SUSPECTS_DRAWN)).x]
        write_sheet(sheet := free_name(None, str(output.with_suffix(".png"))), pictures, captions[: len(pictures)])
        print(f"The first {len(pictures)}: {sheet}")


def embed(
    model: common.ModelName,
    inputs: common.Inputs,
    output: Annotated[Path, typer.Option(metavar="FILE.npz", help="It gets the arrays `input` and `embedding`.")],
) -> None:
    """Write each input's name and embedding."""
    import numpy as np

    from zoo._utils.files import atomic, refuse_to_overwrite
    from zoo.inference.preparing import batches

    if refuse_to_overwrite(output).suffix != ".npz":
        raise ZooError(f"embeddings go into an .npz file, which {output} is not.")
    common.import_plugins(None)
    predictor, failures = zoo.Predictor(model, lazy=True), common.Failures()
    read = batches(common.expanded(inputs), predictor.card.input, failures.report)
    if found := [(batch.names, predictor.embedder(batch.x)) for batch in read]:
        names, embeddings = map(np.concatenate, zip(*found, strict=True))
        with atomic(output, new=True) as scratch:
            np.savez(scratch, input=names, embedding=embeddings)
    failures.finish(output)
