"""The two ways in which Keras 2 stored a model's weights."""

import io
import json
import re
import zipfile
from collections import Counter, defaultdict
from typing import Any

import h5py

from zoo._utils.libraries import keras
from zoo.errors import ZooError
from zoo.formats.keras2.graphs import Part, rebuilt

_ORDER_OF_INNER_LAYERS = ("vars", "forward", "backward", "query", "key", "value", "output")


def _datasets(file: h5py.File) -> dict[str, h5py.Dataset]:
    """By their paths. An HDF5 file can name other files in three ways, and none is followed."""
    links: dict[str, Any] = {}
    file.visititems_links(links.__setitem__)
    if any(not isinstance(link, h5py.HardLink) for link in links.values()):
        raise ZooError("has links to other files or places, which the zoo does not follow.")
    found = {name.replace("\\", "/"): item for name in links if isinstance(item := file[name], h5py.Dataset)}
    if any(each.is_virtual or each.external for each in found.values()):
        raise ZooError("keeps weights in other files, which the zoo does not read.")
    return found


def _assign(variables: list[Any], stored: list[h5py.Dataset], name: str) -> None:
    if [tuple(each.shape) for each in variables] != [each.shape for each in stored]:
        raise ZooError(f'is damaged: the weights of "{name}" are missing, or do not fit that layer.')
    for variable, values in zip(variables, stored, strict=True):
        variable.assign(values[()])


def _finished(model: Part) -> keras.Model:
    for part in model.parts:
        _finished(part)
    if isinstance(model.layer, keras.layers.Normalization):
        model.layer.finalize_state()
    return model.layer


def _trainable_first(part: Part) -> tuple[list[Any], list[Any]]:
    """The order of an `.h5` file depends on what was frozen when it was saved."""
    if not part.parts:
        return (part.layer.trainable_weights, part.layer.non_trainable_weights) if part.layer else ([], [])
    inner = list(map(_trainable_first, part.parts))
    moving, fixed = ([each for both in inner for each in both[side]] for side in (0, 1))
    return (moving, fixed) if part.trainable else ([], moving + fixed)


def _names(group: h5py.Group, key: str) -> list[str]:
    """A long list is kept in numbered pieces."""
    pieces = sorted(
        (name for name in group.attrs if re.fullmatch(rf"{key}\d*", name)), key=lambda name: (len(name), name)
    )
    return [each.decode() if isinstance(each, bytes) else each for piece in pieces for each in group.attrs[piece]]


def from_hdf5(file: h5py.File) -> keras.Model:
    datasets, model = _datasets(file), rebuilt(json.loads(file.attrs["model_config"]))
    for part in model.parts:
        moving, fixed = _trainable_first(part)
        home = f"model_weights/{part.name}"
        names = _names(file[home], "weight_names") if home in file else []
        _assign(moving + fixed, [datasets[f"{home}/{name}"] for name in names], part.name)
    return _finished(model)


def _snake_case(kind: str) -> str:
    return re.sub("([a-z])([A-Z])", r"\1_\2", re.sub("(.)([A-Z][a-z]+)", r"\1_\2", kind)).lower()


def _fill(model: Part, stored: dict[tuple[str, ...], h5py.Dataset]) -> None:
    """An archive names the layers for their classes, and numbers them."""
    by_layer: dict[str, dict[tuple[str, ...], h5py.Dataset]] = defaultdict(dict)
    for path, values in stored.items():
        if path[0] in ("layers", "_layer_checkpoint_dependencies"):
            by_layer[path[1]][path[2:]] = values

    def place(path: tuple[str, ...]) -> tuple[int, int]:
        return next((n for n, word in enumerate(_ORDER_OF_INNER_LAYERS) if word in path[0]), 0), int(path[-1])

    counts: Counter[str] = Counter()
    for part in model.parts:
        name = _snake_case(part.kind)
        own = by_layer[f"{name}_{counts[name]}" if counts[name] else name]
        counts[name] += 1
        if part.parts:
            _fill(part, own)
        elif part.layer:
            _assign(part.layer.weights, [own[path] for path in sorted(own, key=place)], part.name)


def from_archive(archive: zipfile.ZipFile) -> keras.Model:
    model = rebuilt(json.loads(archive.read("config.json")))
    with h5py.File(io.BytesIO(archive.read("model.weights.h5"))) as file:
        _fill(model, {tuple(path.split("/")): values for path, values in _datasets(file).items()})
    return _finished(model)
