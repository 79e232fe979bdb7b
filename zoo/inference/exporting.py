"""`zoo export`: one more format of a finished run, checked against the master."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np

from zoo._utils.console import say
from zoo._utils.files import atomic, refuse_to_overwrite
from zoo.config.loading import recorded_data
from zoo.data.examples import TEST
from zoo.data.named.catalogue import NAMED
from zoo.errors import ZooError, unknown
from zoo.formats.checking import require_same, write_checked
from zoo.formats.litert import litert_format
from zoo.formats.master import Master, random_inputs
from zoo.formats.writers import RUN_FORMATS
from zoo.inference.evaluating import read_for
from zoo.inference.preparing import batches
from zoo.runs.folder import is_intact
from zoo.runs.run import Run
from zoo.tasks import task_of

FORMATS = (*RUN_FORMATS, "litert")
CALIBRATION_EXAMPLES = 500
LEAST_INT8_AGREEMENT = 0.95


def _real_inputs(run: Run, data: Any) -> np.ndarray:
    """Inputs from all over the data, but not from its test split. They need no labels."""
    settings, rng = recorded_data(run.path), np.random.default_rng(0)
    if data is None and settings.source not in NAMED:
        raise ZooError("int8 measures its ranges on real inputs. Give some with --data.")
    if isinstance(data, str | Path) and data not in NAMED:
        from zoo.data.images.finding import image_files

        files = list(image_files(Path(data))) if Path(data).is_dir() else [data] if str(data).endswith(".npy") else []
        if files:
            chosen = [files[index] for index in rng.permutation(len(files))[:CALIBRATION_EXAMPLES]]
            found = [batch.x for batch in batches(chosen, run.card.input, lambda error: say(f"Left out: {error}"))]
            if not found:
                raise ZooError(f"{data} has no input that can be read.")
            return rng.permutation(np.concatenate(found))[:CALIBRATION_EXAMPLES]
    source = read_for(run.card, settings.source if data is None else data, settings)
    rows = np.arange(len(source)) if source.parts is None else np.flatnonzero(source.parts != TEST)
    some = rng.permutation(rows)[:CALIBRATION_EXAMPLES]
    return source.examples(source.encode(rows), some, source.targets.y).inputs[0]


def export(model: str | Path, format: str, output: str | Path, *, int8: bool = False, data: Any = None) -> Path:
    """Write a model as "keras", "h5", "savedmodel", "onnx" or "litert", with its class names inside.

    zoo.export("mnist_fast", "litert", "digits.tflite", int8=True, data="mnist")
    """
    if format not in FORMATS:
        raise unknown("format", format, FORMATS, list_all=True)
    run, path = Run(model), refuse_to_overwrite(Path(output).expanduser())
    if format in ("keras", "h5") and path.suffix != f".{format}":
        raise ZooError(f"Keras opens this format only from a name that ends in .{format}, which {path} does not.")
    if int8 and format != "litert":
        raise ZooError("int8 is a form of LiteRT. Add --format litert.")
    if int8 and run.card.input.kind != "image":
        raise ZooError("int8 is for image models: 256 steps cannot cover columns of very different sizes.")
    if data is None and format in RUN_FORMATS and is_intact(run.path, run.card, name := RUN_FORMATS[format].file):
        with atomic(path, new=True) as scratch:
            shutil.copyfile(run.path / name, scratch)
        return path
    task = task_of(run.card)
    if int8 or data is not None:
        x = _real_inputs(run, data).astype(np.float32)
        sample = [np.roll(x, places, axis=0) for places in range(len(task.inputs))]
    else:
        sample = random_inputs(run.card.input.shape, run.card.input.white, len(task.inputs))

    def require_close(found: np.ndarray, expected: np.ndarray) -> None:
        if (agreement := task.agreement(found, expected)) < LEAST_INT8_AGREEMENT:
            raise ZooError(
                f"as int8 it agrees with the master on only {agreement:.1%} of the inputs. Export it as float."
            )
        say(f"The int8 model agrees with the master on {agreement:.1%} of {len(found)} inputs.")

    form = litert_format(sample if int8 else None) if format == "litert" else RUN_FORMATS[format]
    write_checked(
        Master(run.model, sample, run.card.for_exports), form, path, require_close if int8 else require_same, new=True
    )
    return path
