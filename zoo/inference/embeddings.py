"""The embeddings of a folder's pictures, kept in the cache for as long as neither they nor the model change."""

import hashlib
import json
from pathlib import Path

import numpy as np

from zoo._utils.files import sha256
from zoo._utils.names import ONNX
from zoo.data.disk import cached
from zoo.data.images.cache import READER_VERSION, stamp_of
from zoo.data.images.finding import image_files
from zoo.errors import ZooError
from zoo.inference.predictor import Predictor
from zoo.inference.preparing import OnError, batches


def _identity(predictor: Predictor) -> str:
    """A published model's folder in the cache is named after all that makes it."""
    model = sha256(predictor.folder) if predictor.folder.is_file() else predictor.card.checksums.get(ONNX)
    return f"{READER_VERSION} {model or predictor.folder} {predictor.card.input.model_dump_json()}"


def stored_embeddings(predictor: Predictor, folder: Path, on_error: OnError) -> tuple[list[str], np.ndarray]:
    """The files that can be read, and a row for each."""
    files = list(image_files(folder))
    stamps = np.array(list(map(stamp_of, files)), np.uint64)

    def compute(entry: Path) -> None:
        errors, names, rows = list[ZooError](), list[str](), [np.empty((0, 0), np.float32)]
        for batch in batches(files, predictor.card.input, errors.append):
            names += batch.names
            rows.append(predictor.embedder(batch.x))
        np.save(entry / "embeddings.npy", np.concatenate(rows[1:] or rows))
        (entry / "files.json").write_text(json.dumps({"names": names, "errors": list(map(str, errors))}))

    entry = cached("galleries", hashlib.sha256(_identity(predictor).encode() + stamps.tobytes()).hexdigest(), compute)
    found = json.loads((entry / "files.json").read_bytes())
    for error in found["errors"]:
        on_error(ZooError(error))
    return found["names"], np.load(entry / "embeddings.npy")
