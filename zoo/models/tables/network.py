"""Several small networks that train side by side and share their middle layers, after TabM (arXiv 2410.24210)."""

from collections.abc import Sequence

from zoo._utils.libraries import keras
from zoo.data.spec import DataSpec
from zoo.models.parts import activated, dropped, head, require_room
from zoo.models.style import Style
from zoo.surgery.layer_names import FEATURES, LOGITS, MEMBER_LOGITS, Tensor
from zoo.tasks import task_named


def network(x: Tensor, spec: DataSpec, style: Style, hidden: Sequence[int], members: int) -> Tensor:
    """Each member has a first layer and a head of its own."""
    layers, task = keras.layers, task_named(spec.task)
    x = dropped(x, style.input_dropout, "input")
    if not hidden:
        return head(x, spec, style)
    require_room(x.shape[1] * members * hidden[0] + sum(units**2 for units in hidden))
    # A weight for each input lets the network turn a useless column down all at once (RealMLP, arXiv 2407.04491).
    x = layers.EinsumDense("bf,f->bf", x.shape[1], kernel_initializer="ones", name="block1_weights")(x)
    for number, units in enumerate(hidden, 1):
        name, is_first = f"block{number}", number == 1
        settings = style.weights(bounded_axes=[0]) | {"use_bias": not style.batch_norm, "name": f"{name}_dense"}
        x = dropped(x, 0 if is_first else style.dropout, name)
        x = activated(layers.Dense(units * members if is_first else units, **settings)(x), style, name)
        x = layers.Reshape((members, units), name=f"{name}_members")(x) if is_first else x
    x = layers.Identity(name=FEATURES)(layers.Flatten(name="flatten")(x))
    x = dropped(x, style.dropout if style.head_dropout is None else style.head_dropout, "head")
    x = layers.Reshape((members, hidden[-1]), name="head_rows")(x)
    shape = (members, task.logit_count(spec.outputs))
    x = layers.EinsumDense("bkh,khc->bkc", shape, bias_axes="kc", name=MEMBER_LOGITS, **style.weights())(x)
    return task.output(layers.GlobalAveragePooling1D(name=LOGITS)(x), spec)
