"""Image files as a data source."""

import hashlib
import math
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from zoo.data.arrays.targets import ArrayTargets
from zoo.data.examples import TEST, TRAIN, VALIDATION, Encoded, Source
from zoo.data.images.cache import decoded
from zoo.data.images.reading import SUFFIXES, image_files, is_hidden, on_all_cores, open_image
from zoo.data.labels import check_class_count
from zoo.data.request import Request
from zoo.data.targets import Targets
from zoo.errors import ZooError, listing
from zoo.runs.card import Input

PARTS = {
    "train": TRAIN, "training": TRAIN, "val": VALIDATION, "valid": VALIDATION, "validation": VALIDATION,
    "test": TEST, "testing": TEST,
}  # fmt: skip
_FILES_LOOKED_AT = 48


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not is_hidden(path.name) and path.is_dir())


def _split_folders(root: Path, notes: list[str]) -> list[tuple[int, Path]]:
    """A folder named `train` is a split if it holds folders, and otherwise a class, as among vehicles."""
    folders = _subfolders(root)
    splits = [(PARTS[path.name.lower()], path) for path in folders if path.name.lower() in PARTS]
    if any(part == TRAIN and _subfolders(path) for part, path in splits) or (splits and len(splits) == len(folders)):
        if others := [path.name for path in folders if path.name.lower() not in PARTS]:
            notes.append(f"Not used, being neither train, validation nor test: the folder {listing(others)}.")
        return splits
    return [(TRAIN, root)]


def read_image_folder(root: Path, request: Request) -> Source:
    notes: list[str] = []
    left_out: list[tuple[str, str]] = []
    found: list[tuple[str, str, int]] = []
    spellings: dict[str, str] = {}
    for part, folder in sorted(_split_folders(root, notes)):
        loose = [path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES and not is_hidden(path.name)]
        left_out += [(str(path), "it is in no class folder") for path in sorted(loose) if path.is_file()]
        classes = _subfolders(folder)
        check_class_count(len(classes), str(folder))
        names = [unicodedata.normalize("NFC", path.name).strip() for path in classes]
        for name, path in zip(names, classes, strict=True):
            files = list(image_files(path))
            if not files:
                notes.append(f"The class folder {path.relative_to(root)} has no images, so it is left out.")
            # Letter case may differ between the splits, but within one "a" and "A" are two classes.
            label = name if name in spellings.values() else spellings.get(name.casefold(), name)
            found += [(file, label, part) for file in files]
        spellings = spellings or {name.casefold(): name for name in names} | {name: name for name in names}
    if not found:
        loose_ones = f"Its {len(left_out):,} images are in no class folder. " if left_out else ""
        raise ZooError(
            f"{root} has no class folders with images. {loose_ones}Make one folder a class, as in cat/1.jpg."
        )
    paths, labels, parts = map(np.array, zip(*found, strict=True))
    source = image_source(
        root, paths, request.read_targets(ArrayTargets(labels, str(root), are_classes=True)), parts, request
    )
    return replace(source, notes=[*notes, *source.notes], left_out=[*left_out, *source.left_out])


def _looks(path: str) -> tuple[int, int, bool]:
    """An image's height and width, perhaps reduced, and whether it has any colour."""
    image = open_image(path, 256)
    small = np.asarray(image.resize((16, 16)).convert("RGB"), np.int16)
    return image.height, image.width, bool(np.ptp(small, axis=2).max() > 2)


def choose_input(paths: Sequence[str], request: Request) -> Input:
    """The size follows the usual picture: the same proportions, and no more pixels than it or the recipe has."""
    if request.like:
        if request.like.input.kind != "image":
            raise ZooError("the model was not trained on images, but the data is image files.")
        return request.like.input
    settings, hint = request.settings, request.hint if request.hint and request.hint.kind == "image" else None
    some = [paths[index] for index in np.unique(np.linspace(0, len(paths) - 1, _FILES_LOOKED_AT).astype(int))]
    looks = np.array(
        [each for _, each in on_all_cores(_looks, some) if not isinstance(each, ZooError)] or [(32, 32, True)]
    )
    size = np.median(looks[:, :2], axis=0)
    if (shrink := settings.most_side / math.sqrt(size.prod())) < 1:
        size = np.round(size * shrink / 8) * 8
    sides = settings.image_size or (hint.shape[:2] if hint else np.maximum(size, 8).astype(int).tolist())
    channels = settings.channels or (
        hint.shape[2] if hint else 3 if looks[:, 2].any() and not settings.handwriting else 1
    )
    shape = (sides[0], sides[-1], channels)
    if hint and shape == hint.shape and settings.handwriting is not False:
        return hint.model_copy(update={"white": 255.0, "ink_box": request.ink_box(shape, hint.ink_box)})
    return Input(kind="image", shape=shape, white=255, ink_box=request.ink_box(shape, None))


def image_source(home: Path, paths: np.ndarray, targets: Targets, parts: np.ndarray, request: Request) -> Source:
    """`paths` has an entry for each example: one file, or a row of them. An unreadable file costs its examples."""
    files = list(dict.fromkeys(paths.ravel().tolist()))
    described = choose_input(files, request)
    images = decoded(files, described, home)
    left_out = [(files[index], reason) for index, reason in images.errors.items()]
    readable = {file: row for row, file in enumerate(f for index, f in enumerate(files) if index not in images.errors)}
    rows = np.array([readable.get(file, -1) for file in paths.ravel().tolist()], np.int32).reshape(paths.shape)
    kept = rows.reshape(len(rows), -1).min(axis=1) >= 0
    if not kept.any():
        name, reason = left_out[0]
        raise ZooError(f"none of the {len(paths):,} examples of {home} can be read. The first, {name}: {reason}.")
    rows, targets, parts = rows[kept], targets.take(kept), parts[kept]
    x, white = images.x, described.white or 255
    encoded = Encoded(x if white == 255 else x[np.arange(len(x))] * np.float32(white / 255), described, 1 / white)
    groups = images.digests[rows].reshape(len(rows), -1).sum(axis=1)
    content = b"".join(array.tobytes() for array in (images.digests[rows], targets.y, parts))
    leaked = np.isin(groups[parts != TRAIN], groups[parts == TRAIN]).sum()
    note = f"{leaked:,} of the given validation and test images copy training images, which flatters the scores."
    return Source(
        name=str(home),
        targets=targets,
        encode=lambda _: encoded,
        fingerprint=hashlib.sha256(content + ascii(targets.classes).encode()).hexdigest(),
        rows=rows,
        parts=parts,
        groups=groups,
        names=[file.removeprefix(f"{home}/") for file in readable],
        notes=[note] if leaked else [],
        left_out=left_out,
    )
