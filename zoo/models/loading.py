"""`zoo.load`: a Keras model by any kind of name."""

from pathlib import Path

from zoo._utils.libraries import keras
from zoo.errors import ZooError
from zoo.formats.opening import is_model_file, open_model_file
from zoo.models.cutting import without_head
from zoo.models.published.finding import published
from zoo.models.published.network import build_network, own_spec
from zoo.runs.run import Run


def load(model: str | Path, *, head: bool = True, size: int | tuple[int, int] | None = None) -> keras.Model:
    """A plain, uncompiled Keras model: by its name, from a run or a checkpoint's folder, or from a Keras file.

    With `head=False` it gives its features. `size` builds a published model for pictures of another size.

        model = zoo.load("mnist_best")
        features = zoo.load("resnet50", head=False, size=160)
    """
    if checkpoint := published(model):
        sides = (size, size) if isinstance(size, int) else size or checkpoint.shape[:2]
        found = build_network(checkpoint, own_spec(checkpoint, (*sides, checkpoint.shape[2])))
        found = found if head else without_head(found)
        if not any(isinstance(layer, keras.layers.Reshape) for layer in found.layers):
            found.input_spec = [keras.InputSpec(ndim=4, axes={-1: checkpoint.shape[2]})]  # A CNN takes any size.
        return found
    if size:
        raise ZooError(f"size is for published models, which {model} is not. Transfer adapts a model to other sizes.")
    found = open_model_file(Path(model).expanduser()) if is_model_file(model) else Run(model).model
    return found if head else without_head(found)
