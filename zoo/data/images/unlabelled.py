"""Pictures with no labels, for a model to be taught on."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from zoo.data.examples import Dataset, Examples
from zoo.data.identities import Identities
from zoo.data.images.cache import decoded
from zoo.data.images.finding import image_files
from zoo.errors import ZooError


def with_unlabelled(dataset: Dataset, folder: Path) -> Dataset:
    """Held-out pictures and their copies are not taken, since the model would be scored on what it was taught."""
    if dataset.input.kind != "image" or dataset.input.white != 255:
        raise ZooError("data.unlabelled is a folder of pictures, so the labelled data must be pictures of 0-255 too.")
    if not (files := list(image_files(folder)) if folder.is_dir() else []):
        raise ZooError(f"data.unlabelled is {folder}, which is no folder of images.")
    images = decoded(files, dataset.input, folder)
    found = Identities(images.digests, np.ones(len(images.x), bool), images.thumbnails)
    is_held_out = np.zeros(len(images.x), bool)
    if dataset.identities and dataset.held_out and len(images.x):
        is_held_out = found.among(dataset.identities.take((dataset.validation + dataset.test).rows))
    rows = np.flatnonzero(~is_held_out).astype(np.int32)
    note = f"Unlabelled pictures: {len(rows):,}"
    note += f", and {is_held_out.sum():,} that are not used since they are held out" if is_held_out.any() else ""
    return replace(
        dataset,
        unlabelled=Examples(images.x, rows, rows),
        unlabelled_fingerprint=hashlib.sha256(images.digests.tobytes()).hexdigest(),
        trained_on=dataset.trained_on and dataset.trained_on + found.take(rows),
        notes=[*dataset.notes, f"{note}."],
        left_out=[*dataset.left_out, *((files[place], reason) for place, reason in images.errors.items())],
    )
