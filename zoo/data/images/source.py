"""Image files as a data source."""

import hashlib
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np

from zoo.data.arrays.targets import ArrayTargets
from zoo.data.examples import TEST, TRAIN, VALIDATION, Encoded, Source
from zoo.data.identities import Identities, joined
from zoo.data.images.cache import decoded
from zoo.data.images.describing import choose_input
from zoo.data.images.finding import contents, image_files
from zoo.data.labels import check_class_count
from zoo.data.request import Request
from zoo.data.targets import Targets
from zoo.errors import ZooError, listing

PARTS = {
    "train": TRAIN, "training": TRAIN, "val": VALIDATION, "valid": VALIDATION, "validation": VALIDATION,
    "test": TEST, "testing": TEST,
}  # fmt: skip


def _subfolders(folder: Path) -> list[Path]:
    return contents(folder, folder, lambda _: None)[1]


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
    others: list[str] = []
    found: list[tuple[str, str, int]] = []
    spellings: dict[str, str] = {}
    for part, folder in sorted(_split_folders(root, notes)):
        loose, classes = contents(folder, folder, lambda _: None)
        left_out += [(path, "it is in no class folder") for path in loose]
        check_class_count(len(classes), str(folder))
        names = [unicodedata.normalize("NFC", path.name).strip() for path in classes]
        for name, path in zip(names, classes, strict=True):
            files = list(image_files(path, others.append, top=folder))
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
    left_out += [(path, "it is no image, or a link that leads back or nowhere") for path in others]
    paths, labels, parts = map(np.array, zip(*found, strict=True))
    source = image_source(
        root, paths, request.read_targets(ArrayTargets(labels, str(root), are_classes=True)), parts, request
    )
    return replace(source, notes=[*notes, *source.notes], left_out=[*left_out, *source.left_out])


def image_source(home: Path, paths: np.ndarray, targets: Targets, parts: np.ndarray, request: Request) -> Source:
    """`paths` has an entry for each example: one file, or a row of them. An unreadable file costs its examples."""
    files = list(dict.fromkeys(paths.ravel().tolist()))
    described = choose_input(files, paths[parts == TRAIN].ravel().tolist() or files, request)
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
    return Source(
        name=str(home),
        targets=targets,
        encode=lambda _: encoded,
        fingerprint=hashlib.sha256(content + ascii(targets.classes).encode()).hexdigest(),
        rows=rows,
        parts=parts,
        groups=groups,
        names=[file.removeprefix(f"{home}/") for file in readable],
        identities=Identities(images.digests, np.ones(len(x), bool), images.thumbnails),
        copies=joined(images.copies, images.digests),
        left_out=left_out,
    )
