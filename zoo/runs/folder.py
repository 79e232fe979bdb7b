"""Finding a run folder, or a name for a new one."""

import itertools
import re
from importlib import resources
from pathlib import Path

from zoo._utils.console import quoted
from zoo._utils.files import sha256
from zoo._utils.names import CARD, WORK
from zoo.errors import ZooError, unknown
from zoo.formats.opening import refuse_saved_model
from zoo.runs.card import Card, read_card


def pretrained_folder() -> Path:
    return Path(str(resources.files("zoo.pretrained")))


def pretrained() -> dict[str, Path]:
    return {card.parent.name: card.parent for card in sorted(pretrained_folder().glob(f"*/{CARD}"))}


def resume_command(folder: Path | str) -> str:
    return f"zoo train {quoted(folder)} --out {quoted(folder)} --resume"


def find_run(name: str | Path) -> Path:
    """The folder of a finished run or of a pretrained model."""
    path = Path(name).expanduser()
    if (path / CARD).is_file():
        return path
    if str(name) in pretrained():
        return pretrained()[str(name)]
    if (path / WORK).is_dir():
        raise ZooError(f"{path} is an unfinished run. Finish it with: {resume_command(path)}")
    refuse_saved_model(path)
    if path.is_dir():
        raise ZooError(f"{path} is not a run folder: it has no {CARD}.")
    if path.is_file():
        raise ZooError(f"{path} is a file. Give its run folder, or make a run of it with `zoo import`.")
    if len(path.parts) > 1:
        raise ZooError(f"there is no run folder {path}. A repository on the hub is given as hf-hub:OWNER/NAME.")
    raise unknown(
        "model",
        name,
        [*pretrained(), *(str(card.parent) for card in Path("runs").glob(f"*/{CARD}"))],
        list_all=True,
    )


def open_run(name: str | Path) -> tuple[Path, Card]:
    folder = find_run(name)
    return folder, read_card(folder / CARD)


def is_intact(folder: Path, card: Card, name: str) -> bool:
    """Whether the run still has the very file that was checked against the master when it was made."""
    return name in card.checksums and (folder / name).exists() and sha256(folder / name) == card.checksums[name]


def checked_file(folder: Path, card: Card, name: str) -> Path:
    """A run's model file, if it is still the one that the card describes."""
    path = folder / name
    if not path.is_file():
        reason = f": {card.missing[name]}" if name in card.missing else "."
        raise ZooError(f"{folder} has no {name}{reason}")
    if name in card.checksums and not is_intact(folder, card, name):
        raise ZooError(f"{path} is damaged or was changed: its checksum is not the one in {CARD}. Copy it again.")
    return path


def new_folder(name: str, parent: Path = Path("runs")) -> Path:
    """`runs/NAME`, then `runs/NAME-2` and so on. Making a folder is atomic, so no two callers get the same."""
    parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        folder = parent / (name if number == 1 else f"{name}-{number}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder


def latest_folder(name: str, parent: Path = Path("runs")) -> Path | None:
    """The newest unfinished run of a recipe or, if there is none, its newest run."""
    found = [
        ((folder / WORK).is_dir(), int(match[1] or 1), folder)
        for folder in parent.glob("*")
        if (match := re.fullmatch(rf"{re.escape(name)}(?:-(\d+))?", folder.name))
    ]
    return max(found)[2] if found else None
