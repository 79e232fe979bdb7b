"""The keys of `[fit]`, which are also the keys of each stage."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import ConfigDict, Field, WrapValidator, model_validator

from zoo.config import registry
from zoo.config.keras_names import LossName, MetricName, OptimizerName
from zoo.config.section import Count, NonNegative, OneOrMany, Positive, Section, Share
from zoo.errors import unknown


def _or_registered(own: registry.Registry) -> WrapValidator:
    def validate(name: Any, as_built_in: Callable[[Any], str]) -> str:
        return name if isinstance(name, str) and name in own.entries else as_built_in(name)

    return WrapValidator(validate)


class Named(Section):
    """A Keras object by name. Its other keys are its arguments."""

    model_config = ConfigDict(extra="allow")
    name: str

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Optimizer(Named):
    name: OptimizerName = Field(default="adam", description="The optimizer. Other keys here are its Keras arguments.")


class Loss(Named):
    name: Annotated[LossName, _or_registered(registry.losses)] = Field(
        default="auto", description="The loss, or one that you have registered. Other keys here are its arguments."
    )


_SCHEDULE_KEYS = {
    "constant": set(),
    "piecewise": {"boundaries", "factors"},
    "exponential": {"length", "decay", "staircase"},
    "power": {"length", "power"},
    "cosine": {"length", "floor"},
    "plateau": {"decay", "patience", "monitor", "floor"},
}


def schedule_keys(name: str) -> set[str]:
    return _SCHEDULE_KEYS[name] | {"name", "unit", "warmup"}


class Schedule(Section):
    name: Literal["constant", "piecewise", "exponential", "power", "cosine", "plateau"] = Field(
        default="constant", description="How the rate changes."
    )
    unit: Literal["epochs", "steps", "share"] = Field(
        default="epochs", description="What lengths are counted in. A share is a part of the whole stage."
    )
    warmup: NonNegative = Field(default=0, description="The rate first rises in a straight line for this long.")
    length: Positive | None = Field(default=None, description="The time scale of the decay. Default: the stage.")
    decay: Annotated[float, Field(gt=0, le=1)] = Field(
        default=0.1, description="Exponential: the factor for each `length`. Plateau: the factor for each cut."
    )
    staircase: bool = Field(default=False, description="Exponential: fall in jumps, once each `length`.")
    power: NonNegative = Field(default=1.0, description="Power: c in `rate * (1 + t / length) ** -c`.")
    floor: Share = Field(default=0.0, description="Cosine and plateau: the lowest rate, as a share of the first.")
    boundaries: Annotated[tuple[Positive, ...], OneOrMany] = Field(
        default=(), description="Piecewise: when the rate changes. Default: half and three quarters of the way."
    )
    factors: Annotated[tuple[Positive, ...], OneOrMany] = Field(
        default=(), description="Piecewise: the share of the first rate after each boundary. Default: 0.1, 0.01, ..."
    )
    patience: Count = Field(default=2, description="Plateau: epochs without progress before a cut.")
    monitor: str = Field(default="val_loss", description="Plateau: the history column to watch.")

    @model_validator(mode="after")
    def _keys_suit_the_name(self) -> Self:
        allowed = schedule_keys(self.name)
        for key, field in type(self).model_fields.items():
            if key not in allowed and getattr(self, key) != field.default:
                users = " or ".join(name for name, keys in _SCHEDULE_KEYS.items() if key in keys)
                raise ValueError(f'"{key}" belongs to the {users} schedule, but this one is {self.name}.')
        if self.name == "plateau" and self.warmup:
            raise ValueError("reduce-on-plateau sets the rate itself, so it cannot have a warm-up.")
        if list(self.boundaries) != sorted(set(self.boundaries)):
            raise ValueError("the boundaries must rise.")
        if self.factors and len(self.factors) != (len(self.boundaries) or 2):
            raise ValueError("give one factor for each boundary.")
        return self


class EarlyStopping(Section):
    monitor: str = Field(default="val_loss", description="`val_loss`, or `val_` and a metric.")
    patience: Count = Field(default=10, description="Checks without progress before training stops.")
    every: Count | None = Field(default=None, description="Check every so many steps. Default: once an epoch.")
    min_delta: NonNegative = Field(default=0.0, description="A smaller gain is no progress.")


class Augment(Section):
    shift: NonNegative = Field(default=0, description="The largest shift: pixels, or below 1 a share of the side.")
    rotate: Annotated[float, Field(ge=0, le=180)] = Field(default=0, description="The largest turn, in degrees.")
    zoom: Share = Field(default=0, description="The largest change of size, as a share.")
    stretch: Share = Field(default=0, description="The largest change of the aspect ratio, as a share.")
    shear: Share = Field(default=0, description="The largest slant, as a share of the height.")
    crop: Share = Field(default=0, description="Cut up to this share off each side's length, and enlarge the rest.")
    flip: Literal[False, True, "horizontal", "vertical", "both"] = Field(
        default=False, description="Mirror half of the images. `true` is horizontal."
    )
    transpose: bool = Field(default=False, description="Swap rows and columns in half of the (square) images.")
    erase: Share = Field(default=0, description="In half of the images, blank a box with this share of the side.")
    brightness: Share = Field(default=0, description="The largest change, as a share of the full range.")
    contrast: Share = Field(default=0, description="The largest change, as a share.")
    saturation: Annotated[float, Field(ge=0, le=1)] = Field(default=0, description="The largest change, as a share.")
    hue: Annotated[float, Field(ge=0, le=0.5)] = Field(default=0, description="The largest share of a full turn.")

    @property
    def active(self) -> list[str]:
        return [name for name, value in self if value]

    @property
    def resamples(self) -> bool:
        """Whether pixels are interpolated. Shifts, flips and transposes only move them, which is cheaper."""
        return bool({"rotate", "zoom", "stretch", "shear", "crop"} & set(self.active))


class Prune(Section):
    sparsity: Share = Field(default=0.9, description="The share of the kernels' weights to set to zero.")
    until: Share = Field(default=0.6, description="Reach it by this share of the stage. 0 prunes at the start.")


class Fit(Section):
    name: str | None = Field(default=None, description="The stage's name in the history and the report.")
    epochs: Count | Literal["auto"] = Field(
        default=10, description='Passes over the data. "auto" aims at `auto_steps` steps, with 3 epochs at least.'
    )
    auto_steps: Count = Field(default=2000, description='The steps that `epochs = "auto"` aims at.')
    steps: Count | None = Field(default=None, description="The length in steps, in place of `epochs`.")
    batch_size: Count | Literal["auto"] = Field(
        default=32, description='Examples a step. "auto" grows from 32 to 1,024 with the data.'
    )
    fill_last_batch: bool = Field(
        default=False, description="Fill an epoch's last batch with its first examples, which spares compiling for it."
    )
    optimizer: Optimizer = Field(default_factory=Optimizer)
    learning_rate: Positive | Literal["auto"] = Field(default=0.001, description='"auto" runs the range test first.')
    schedule: Schedule = Field(default_factory=Schedule)
    decay_biases: bool = Field(default=True, description="Whether `weight_decay` shrinks biases too, as Keras's does.")
    clip_norm: Positive | None = Field(default=None, description="The largest norm of all gradients together.")
    clip_value: Positive | None = Field(default=None, description="The largest size of any one gradient value.")
    average_weights: Annotated[float, Field(gt=0, lt=1)] | Literal["auto"] | None = Field(
        default=None,
        description='Save a moving average of the weights, with this momentum. "auto" is at most 0.98.',
    )
    loss: Loss = Field(default_factory=Loss)
    label_smoothing: Share = Field(default=0.0, description="Move this share of each label to all classes.")
    class_weight: Literal["balanced"] | dict[str, NonNegative] | None = Field(
        default=None, description='How much each class counts, by its name. "balanced" makes all count alike.'
    )
    metrics: Annotated[tuple[Annotated[MetricName, _or_registered(registry.metrics)], ...], OneOrMany] = Field(
        default=(), description="Figures for the history and the card, beside accuracy or RMSE. Registered ones too."
    )
    early_stopping: EarlyStopping | None = None
    max_seconds: Positive | None = Field(default=None, description="Stop the stage after this long.")
    tensorboard: bool = Field(default=False, description="Write TensorBoard logs into the run folder.")
    callbacks: tuple[Named, ...] = Field(default=(), description="Registered callbacks, with their arguments.")
    augment: Augment = Field(default_factory=Augment)
    prune: Prune | None = None
    zero_below: Positive | None = Field(
        default=None, description="After the stage, zero the kernel weights smaller than this."
    )
    freeze: Annotated[int, Field(ge=0)] | str = Field(
        default=0, description='Freeze this many blocks, or up to the named block, or "body": all but the head.'
    )

    closed_form: bool = Field(
        default=False, description="Solve for a head on centred features by ridge regression, unless a key needs steps."
    )
    teacher: str | None = Field(
        default=None, description="Distillation: train this recipe first, and learn its answers and its features."
    )
    views: Annotated[int, Field(ge=0)] = Field(
        default=600, description="With a teacher: the augmented pictures that it is asked about, beside the plain ones."
    )
    undo_if_worse: bool = Field(
        default=True, description="Undo a stage after the first if it validates clearly worse. Not one that prunes."
    )
    backbone_rate: Positive = Field(default=1.0, description="The rate of all but the head, as a share of the rate.")
    train_batch_norm: bool = Field(default=False, description="Let a pretrained model's batch-norm statistics move.")
    cache_features: bool = Field(default=True, description="Compute the frozen part's output once where that is exact.")
    precision: Literal["float32", "bfloat16", "auto"] = Field(
        default="float32",
        description='For convolutions and transformers in training. "auto" is bfloat16 on CPUs and GPUs that have it.',
    )
    shards: Annotated[int, Field(ge=1, le=64)] | Literal["auto", "cores"] = Field(
        default="auto",
        description="The parts of a batch that run side by side. Batch norm sees each part alone. "
        '"cores" is one a core for a small CNN, and "auto" is that only if no batch norm trains.',
    )

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if self.clip_norm and self.clip_value:
            raise ValueError("choose one of clip_norm and clip_value.")
        if "learning_rate" in self.optimizer.arguments:
            raise ValueError('the rate is "fit.learning_rate", not a key of the optimizer.')
        names = ("loss", *get_args(MetricName), *registry.metrics.entries)
        columns = [prefix + name for name in names for prefix in ("val_", "")]
        for monitor in self.monitors:
            if monitor not in columns:
                raise unknown("monitor", monitor, columns)
        if self.early_stopping and not self.early_stopping.monitor.startswith("val_"):
            raise ValueError(f'early stopping watches validation data: "val_{self.early_stopping.monitor}".')
        return self

    @property
    def monitors(self) -> list[str]:
        """The history columns that this stage's decisions hang on."""
        watchers = [self.early_stopping, self.schedule if self.schedule.name == "plateau" else None]
        return [watcher.monitor for watcher in watchers if watcher]

    @property
    def scored(self) -> list[str]:
        """The metrics that the stage asks for or watches."""
        watched = [monitor.removeprefix("val_") for monitor in self.monitors]
        return [name for name in (*self.metrics, *watched) if name != "loss"]


def higher_is_better(metric: str) -> bool:
    if own := registry.metrics.entries.get(metric.removeprefix("val_")):
        return own.higher_is_better
    return not metric.endswith(("loss", "mse", "mae", "error", "penalty"))
