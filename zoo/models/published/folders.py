"""A checkpoint that describes itself: a folder with timm's config.json and model.safetensors."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from zoo.errors import ZooError
from zoo.models.published.catalogue import Checkpoint, defaults, not_listed

_SIDE = Annotated[int, Field(ge=1, le=4096)]
# These change nothing at inference, or show in the tensors.
_HARMLESS = ("img_size", "in_chans", "num_classes", "global_pool", "dynamic_img_size", "drop_rate", "drop_path_rate")


class _Preparation(BaseModel):
    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)
    input_size: tuple[Literal[1, 3], _SIDE, _SIDE] | None = None
    crop_pct: Annotated[float, Field(ge=0.1, le=2)] | None = None
    crop_mode: Literal["center", "squash"] = "center"
    interpolation: Literal["bicubic", "bilinear"] | None = None
    mean: tuple[float, ...] = ()
    std: tuple[Annotated[float, Field(gt=0)], ...] = ()
    license: str | None = None


class _Config(_Preparation):
    architecture: str
    num_classes: Annotated[int, Field(ge=0, le=200_000)] | None = None
    pretrained_cfg: _Preparation | None = None
    global_pool: Literal["avg", "token", ""] | None = None
    model_args: dict[str, Any] | None = None
    label_names: list[str] | dict[int, str] | None = None
    id2label: dict[int, str] | None = None
    problem_type: str | None = None


def _classes(config: _Config, count: int, where: Path) -> tuple[str, ...]:
    if not (given := config.label_names or config.id2label) or count < 2:
        return ()
    names = [given.get(place, str(place)) for place in range(count)] if isinstance(given, dict) else given
    if len(names) != count:
        raise ZooError(f"{where} names {len(names)} classes, but num_classes is {count}.")
    repeats = Counter(names)
    return tuple(f"{name} ({place})" if repeats[name] > 1 else name for place, name in enumerate(names))


def read_config(path: Path, name: str) -> Checkpoint:
    try:
        config = _Config.model_validate_json(path.read_text(encoding="utf-8-sig", errors="replace"))
    except ValidationError as error:
        problem = error.errors()[0]
        if problem["loc"] == ("architecture",):
            raise ZooError(f'{path} is not in timm\'s form: it names no "architecture".') from None
        key = f"{'.'.join(map(str, problem['loc']))}: " if problem["loc"] else ""
        raise ZooError(f"{path} cannot be used: {key}{problem['msg']}.") from None
    if not (usual := defaults().get(config.architecture.partition(".")[0])):
        raise ZooError(f"{name}: {not_listed(config.architecture)}")
    if changed := [key for key in config.model_args or {} if key not in _HARMLESS]:
        raise ZooError(f'{path} changes "{changed[0]}" of {usual.architecture}, and only its published form loads.')
    own, outputs = config.pretrained_cfg or config, config.num_classes
    outputs = len(config.label_names or config.id2label or range(usual.outputs)) if outputs is None else outputs
    return replace(
        usual,
        name=name,
        shape=(*own.input_size[1:], own.input_size[0]) if own.input_size else usual.shape,
        crop=own.crop_pct or usual.crop,
        squash=own.crop_mode == "squash",
        interpolation=own.interpolation or usual.interpolation,
        mean=own.mean or usual.mean,
        deviation=own.std or usual.deviation,
        licence=own.license or "",
        outputs=outputs,
        classes=_classes(config, outputs, path),
        task={"multi_label_classification": "multilabel", "regression": "regression"}.get(
            config.problem_type or "", "multiclass"
        ),
        revision="",
    )
