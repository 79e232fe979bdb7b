"""A checkpoint's tensors, under timm's names, and checked against its architecture."""

import re
from pathlib import Path

import numpy as np

from zoo.errors import ZooError, listing
from zoo.models.backbones.layers import Shapes
from zoo.models.published.catalogue import Checkpoint, packed
from zoo.models.published.fetching import WEIGHTS, fetch

type Tensors = dict[str, np.ndarray]
HEADS = ("fc", "classifier", "head", "head.fc", "head_dist")
_SIZED_BY_THE_INPUT = re.compile(r"(conv1|conv1\.0|conv_stem|stem\.0|patch_embed\.proj)\.weight|pos_embed")
_FROM_TRANSFORMERS = {
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.": "",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "layer_scale": "ls",
    "lambda1": "gamma",
    "layernorm": "norm",
}


def usual_shapes(architecture: str) -> Shapes:
    """Of all but the head."""
    return {key: tuple(shape) for key, shape in packed("shapes")[architecture].items()}


def _from_transformers(tensors: Tensors) -> Tensors:
    """DINOv2 as its makers publish it."""
    renamed = {}
    for key, value in tensors.items():
        for theirs, ours in _FROM_TRANSFORMERS.items():
            key = key.replace(theirs, ours)
        renamed[key] = value
    for key in [key for key in renamed if ".attention.query." in key]:
        parts = [renamed.pop(key.replace("query", part), np.empty(0)) for part in ("query", "key", "value")]
        renamed[key.replace("attention.attention.query", "attn.qkv")] = np.concatenate(parts)
    return renamed


def _read(path: Path) -> Tensors:
    import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16)
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    if not path.is_file():
        raise ZooError(f'there is no weights file {path}. model.weights is "imagenet", "random" or a path.')
    try:
        found = load_file(path)
    except (SafetensorError, TypeError, ValueError, AttributeError) as error:
        raise ZooError(f"{path.resolve()} is damaged or cut off ({error}). Fetch it again.") from None
    tensors = {
        key.removeprefix("timm_model."): value.astype(np.float32, copy=False)
        for key, value in found.items()
        if not key.endswith(("num_batches_tracked", "mask_token"))
    }
    return _from_transformers(tensors) if "embeddings.cls_token" in tensors else tensors


def _differences(shapes: Shapes, usual: Shapes) -> dict[str, list[str]]:
    """The last norm of a transformer may come before or after its pooling."""
    found, wanted = ({key.removeprefix("fc_"): shape for key, shape in each.items()} for each in (shapes, usual))

    def fits(key: str) -> bool:
        ours, theirs = wanted[key], found[key]
        return ours == theirs or (
            bool(_SIZED_BY_THE_INPUT.fullmatch(key)) and (ours[:1], ours[2:]) == (theirs[:1], theirs[2:])
        )

    return {
        "it lacks": [key for key in wanted if key not in found],
        "it also has": [key for key in found if key not in wanted],
        "it has another shape in": [key for key in wanted if key in found and not fits(key)],
    }


def _require_architecture(tensors: Tensors, architecture: str, path: Path) -> None:
    shapes = {key: value.shape for key, value in tensors.items() if key.rpartition(".")[0] not in HEADS}
    if not any((found := _differences(shapes, usual_shapes(architecture))).values()):
        return
    gaps = {
        name: sum(map(len, _differences(shapes, usual_shapes(name)).values()))
        for name in (architecture, *packed("shapes"))
    }
    nearest = min(gaps, key=gaps.__getitem__)
    hint = (
        f"They are those of {nearest}." if not gaps[nearest] else f"The nearest architecture that loads is {nearest}."
    )
    account = "; ".join(f"{words} {listing(keys, 2)}" for words, keys in found.items() if keys)
    raise ZooError(f"the tensors in {path} are not those of {architecture}: {account}. {hint}")


def tensors_of(checkpoint: Checkpoint) -> Tensors:
    path = checkpoint.file or fetch(checkpoint.name, WEIGHTS, checkpoint.revision)
    try:
        tensors = _read(path)
    except ZooError:
        if checkpoint.file:
            raise
        tensors = _read(fetch(checkpoint.name, WEIGHTS, checkpoint.revision, again=True))
    _require_architecture(tensors, checkpoint.architecture, path)
    return tensors
