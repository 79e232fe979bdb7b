"""The text of docs/api.md, from the signatures and docstrings. `write_reference.py` puts it there."""

import ast
import importlib
import inspect
import re
import textwrap
from typing import Any

import typer
from pages import markdown_table

import zoo
from zoo import cli

GROUPS = {
    "Training": ["train", "Run", "fit", "join_workers", "estimator.ZooClassifier", "estimator.ZooRegressor"],
    "Predicting": ["Predictor", "Gallery", "prepare", "evaluate", "export"],
    "Keras models": ["load", "build", "replace_head", "freeze", "unfreeze", "tower", "save"],
    "Your own parts": [
        "register_model", "DataSpec", "scaled_input", "head", "register_loss", "register_metric", "register_callback",
    ],
    "Errors": ["ZooError"],
}  # fmt: skip
METHODS = {"Predictor": ["predict", "classify", "embed", "unfamiliar", "interval", "explain"], "Gallery": ["classify"]}
_EXAMPLE = re.compile(r"\s|@zoo\.|zoo\.\w+\(|Zoo\w+\(|\w+ = |run\.")


def _signature(name: str, thing: Any) -> str:
    """As the source has it, with one parameter a line if it is long."""
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return f"class {name}({thing.__base__.__name__})"
    function = inspect.unwrap(thing.__init__ if inspect.isclass(thing) else thing)
    if function.__code__.co_filename == "<string>":  # A dataclass.
        parts, result = list(inspect.signature(thing).parameters), ""
    else:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
        text = re.sub(r"(?<! )=", " = ", ast.unparse(tree.args)).replace("'", '"')
        parts = [part for part in re.split(r", (?=\*|\w+: )", text) if part != "self"]
        result = "" if inspect.isclass(thing) else f" -> {ast.unparse(tree.returns)}"
    line = f"{name}({', '.join(parts)}){result}"
    return line if len(line) <= 100 else f"{name}(\n" + "".join(f"    {part},\n" for part in parts) + f"){result}"


def _entry(name: str, thing: Any, level: int = 3) -> str:
    paragraphs = [
        f"```py\n{textwrap.dedent(each)}\n```" if _EXAMPLE.match(each) else each
        for each in (inspect.getdoc(thing) or "").split("\n\n")
    ]
    return "\n\n".join([f"{'#' * level} {name}", f"```py\n{_signature(name, thing)}\n```", *paragraphs]) + "\n\n"


def python_reference() -> str:
    if unlisted := set(zoo.__all__) - {name for names in GROUPS.values() for name in names}:
        raise SystemExit(f"Give these a place in GROUPS: {unlisted}")
    text = ""
    for title, names in GROUPS.items():
        text += f"## {title}\n\n"
        for name in names:
            module, _, last = f"zoo.{name}".rpartition(".")
            text += _entry(f"zoo.{name}", thing := getattr(importlib.import_module(module), last))
            text += "".join(_entry(f"{name}.{each}", getattr(thing, each), 4) for each in METHODS.get(name, ()))
    return text


def command_reference() -> str:
    text = ""
    for name, command in typer.main.get_command(cli.app).commands.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        options = [each for each in command.params if each not in arguments]
        usage = " ".join(["zoo", name, *(each.metavar or each.name.upper() for each in arguments)])
        rows = [(f"`{each.metavar or each.name.upper()}`", each.help or "") for each in arguments]
        rows += [("`" + f"{each.opts[0]} {each.metavar or ''}".strip() + "`", each.help or "") for each in options]
        text += f"### zoo {name}\n\n`{usage}`. {command.help}\n\n{markdown_table(['argument', 'meaning'], rows)}\n"
    return text
