"""Image files as a data source."""

import hashlib
from dataclasses import replace
from pathlib import Path, PurePath

import numpy as np

from zoo.data.arrays.targets import ArrayTargets
from zoo.data.examples import TEST, TRAIN, VALIDATION, Encoded, Source
from zoo.data.identities import Identities, joined
from zoo.data.images.cache import decoded
from zoo.data.images.describing import choose_input
from zoo.data.images.finding import contents, image_files
from zoo.data.images.naming import name_classes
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


def _in_one_spelling(labels: list[str], parts: np.ndarray) -> list[str]:
    """Letter case may differ between the splits, but within the first "a" and "A" are two classes."""
    first = {label for label, part in zip(labels, parts, strict=True) if part == parts[0]}
    spellings = {label.casefold(): label for label in first} | {label: label for label in first}
    return [spellings.get(label) or spellings.get(label.casefold(), label) for label in labels]


def read_image_folder(root: Path, request: Request) -> Source:
    notes, others, found = list[str](), list[str](), list[tuple[str, PurePath, int]]()
    for part, folder in sorted(_split_folders(root, notes)):
        loose, inner = contents(folder, folder, lambda _: None)
        check_class_count(len(inner), str(folder))
        for path, files in [
            (folder, loose),
            *((path, list(image_files(path, others.append, top=folder))) for path in inner),
        ]:
            if not files and path != folder:
                notes.append(f"The class folder {path.relative_to(root)} has no images, so it is left out.")
            found += [(file, PurePath(file[len(str(folder)) + 1 :]), part) for file in files]
    known = request.like.classes if request.like else ()
    try:
        named, origin = name_classes([place for _, place, _ in found], request.settings.classes_from, known)
    except ZooError as error:
        raise ZooError(f"{root}: {error}") from None
    left_out = [
        (file, "it is in no class folder") for (file, _, _), label in zip(found, named, strict=True) if not label
    ]
    if len(left_out) == len(found):
        loose_ones = f"Its {len(left_out):,} images are in no class folder. " if left_out else ""
        raise ZooError(
            f"{root} has no class folders with images. {loose_ones}Make one folder a class, as in cat/1.jpg."
        )
    left_out += [(path, "it is no image, or a link that leads back or nowhere") for path in others]
    paths, _, parts = zip(*(each for each, label in zip(found, named, strict=True) if label), strict=True)
    labels = np.array(_in_one_spelling(list(filter(None, named)), np.array(parts)))
    targets = request.read_targets(ArrayTargets(labels, str(root), are_classes=True))
    source = image_source(root, np.array(paths), targets, np.array(parts), request)
    return replace(source, notes=[*notes, *source.notes], left_out=[*left_out, *source.left_out], origin=origin)


def image_source(home: Path, paths: np.ndarray, targets: Targets, parts: np.ndarray, request: Request) -> Source:
    """`paths` has an entry for each example: one file, or a row of them. An unreadable file costs its examples."""
    files = list(dict.fromkeys(paths.ravel().tolist()))
    described = choose_input(files, paths[parts == TRAIN].ravel().tolist() or files, request)
    images = decoded(files, described, home, request.meanwhile)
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
