"""Image files as a data source."""

import hashlib
import math
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo.data.examples import TEST, TRAIN, VALIDATION, Encoded, Source
from zoo.data.image_cache import Decoded, decoded
from zoo.data.labels import check_class_count, number_classes
from zoo.data.request import Request
from zoo.errors import ZooError, listing
from zoo.inputs.images import SUFFIXES, image_files, is_hidden, on_all_cores, open_image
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
    paths, labels, parts = zip(*found, strict=True)
    source = image_source(root, paths, np.array(labels), np.array(parts), request)
    source.notes, source.left_out = notes + source.notes, left_out + source.left_out
    return source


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
        return hint.model_copy(update={"white": 255.0, "pair": False, "ink_box": request.ink_box(shape, hint.ink_box)})
    return Input(kind="image", shape=shape, white=255, ink_box=request.ink_box(shape, None))


def decoded_source(home: Path, paths: Sequence[str], request: Request) -> tuple[Source, Decoded]:
    """A source of the readable images, still without labels."""
    described = choose_input(paths, request)
    images = decoded(paths, described, home)
    left_out = [(paths[index], reason) for index, reason in images.errors.items()]
    if len(left_out) == len(paths):
        raise ZooError(
            f"none of the {len(paths):,} images of {home} can be read. The first, {paths[0]}: {left_out[0][1]}."
        )
    x, white = images.x, described.white or 255
    if white != 255:
        x = x[np.arange(len(x))] * np.float32(white / 255)
    names = [path.removeprefix(f"{home}/") for index, path in enumerate(paths) if index not in images.errors]
    encoded = Encoded(x, described, 1 / white)
    return Source(str(home), np.empty(0), [], lambda _: encoded, "", names=names, left_out=left_out), images


def fingerprint_of(*arrays: np.ndarray, classes: list[str]) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays) + ascii(classes).encode()).hexdigest()


def image_source(home: Path, paths: Sequence[str], labels: np.ndarray, parts: np.ndarray, request: Request) -> Source:
    """Labels that are floats are a regression's targets."""
    source, images = decoded_source(home, paths, request)
    labels, parts = (np.delete(each, list(images.errors), axis=0) for each in (labels, parts))
    if labels.dtype.kind == "f":
        source.y, source.targets = labels.astype(np.float32).reshape(-1, 1), ["y"]
    else:
        source.y, source.classes = number_classes(labels, str(home))
    source.parts, source.groups = parts, images.digests
    source.fingerprint = fingerprint_of(images.digests, source.y, parts, classes=source.classes)
    if leaked := np.isin(images.digests[parts != TRAIN], images.digests[parts == TRAIN]).sum():
        source.notes.append(
            f"{leaked:,} of the given validation and test images copy training images, which flatters the scores."
        )
    return source
