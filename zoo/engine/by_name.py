"""Making a Keras object from a recipe's name and arguments."""

import inspect
from collections.abc import Callable
from typing import Any

from zoo.errors import ZooError, unknown


def construct(maker: Callable[..., Any], key: str, arguments: dict[str, Any], **fixed: Any) -> Any:
    """Call `maker`. A wrong argument is the user's mistake in the recipe's table `key`."""
    parameters = inspect.signature(maker).parameters
    choices = [f"{key}.{name}" for name in parameters if name not in ("kwargs", "name", *fixed)]
    for name in arguments:
        if f"{key}.{name}" not in choices:
            raise unknown("key", f"{key}.{name}", choices)
        default, value = parameters[name].default, arguments[name]
        if isinstance(default, int | float) and not isinstance(value, int | float):
            raise ZooError(f'"{key}.{name}" is {value!r}, but should be like {default!r}.')
    # Keras insists on floats where TOML lets people write 0 or 1.
    floats = {name: float(value) for name, value in arguments.items() if isinstance(parameters[name].default, float)}
    try:
        return maker(**arguments | floats, **fixed)
    except (TypeError, ValueError) as error:
        raise ZooError(f'"{key}": {error}') from None


def takes_targets(registered: Callable[..., Any]) -> bool:
    """Whether it is a loss or a metric itself, `(y_true, y_pred)`, and not a class or function that makes one."""
    parameters = inspect.signature(registered).parameters.values()
    required = [each for each in parameters if each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD]
    return not inspect.isclass(registered) and len(required) >= 2
