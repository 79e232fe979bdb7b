"""Which part of an image's path is its class."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import PurePath

from zoo.errors import ZooError, listing

type Labels = list[str | None]
"""For each file its class, or None if its path does not give one."""
_CIRCUMSTANCE = re.compile(
    r"(batch|cam|camera|day|week|session|shoot|run|set|part|shard|chunk|roll|scan|take|visit|video|clip|seq|upload|export"
    r"|folder|new folder|dcim|images?|imgs?|photos?|pictures?|pics|jpe?g|png|raw)([ _.-]*\(?\d+\)?|[ _.-][a-z])?"
    r"|(.*\D)?((19|20)\d\d[-_. ]?[01]\d([-_. ]?[0-3]\d)?|\d\d[-_.]\d\d[-_.](20)?\d\d)(\D.*)?|\d{3}[a-z_]{5}"
    r"|(canon|nikon|sony|iphone|pixel|gopro)[ _-]?\w*"
)
_CAMERAS_PREFIX = re.compile(r"|img|image|dsc[nf]?|pxl|dji|gopr|p|photo|pic|frame|scan|screenshot.*|whatsapp.*")
_HOW_TO_CHOOSE = "Say which are the classes: --set data.classes_from=top, or data.classes_from=innermost."


def _tidy(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip()


def _top(files: Sequence[PurePath]) -> Labels:
    return [_tidy(file.parts[0]) if len(file.parts) > 1 else None for file in files]


def _names(files: Sequence[PurePath]) -> Labels:
    """Without the number that ends or begins them, as in scratches_12.jpg."""
    stems = (re.sub(r"^\d+[ _.-]+(?=\D)|[ _.-]*\(?\d+\)?$", "", _tidy(file.stem)) for file in files)
    return [None if _CAMERAS_PREFIX.fullmatch(stem.lower().rstrip("0123456789_- ")) else stem for stem in stems]


def _telling(file: PurePath) -> tuple[str, ...]:
    """Its folders, but for those that only say when or with what it was taken."""
    folders = tuple(map(_tidy, file.parts[:-1]))
    return tuple(name for name in folders if not _CIRCUMSTANCE.fullmatch(name.lower())) or folders[:1]


def _last_of(chains: Sequence[tuple[str, ...]]) -> Labels:
    """A name that stands under several parents, as Red under Apple and Pepper, keeps them."""
    homes = defaultdict(set)
    for chain in filter(None, chains):
        homes[chain[-1]].add(chain)
    return [("/".join(chain) if len(homes[chain[-1]]) > 1 else chain[-1]) if chain else None for chain in chains]


def _innermost(files: Sequence[PurePath]) -> Labels:
    return _last_of(list(map(_telling, files)))


def _bare_innermost(files: Sequence[PurePath]) -> Labels:
    return [_tidy(file.parent.name) or None for file in files]


def _is_grid(chains: Collection[tuple[str, ...]]) -> bool:
    """Whether every parent has the same folders, as with cat/front, cat/side, dog/front and dog/side."""
    children = defaultdict(set)
    for chain in chains:
        children[chain[:-1]].add(chain[-1])
    return len(children) > 1 and len(set(map(frozenset, children.values()))) == 1


def _doubt(files: Sequence[PurePath]) -> str | None:
    """Why the inner folders may be classes or not."""
    chains = set(filter(None, map(_telling, files)))
    deep = sorted(chain for chain in chains if len(chain) > 1)
    if len({chain[0] for chain in chains}) < 2 or not deep:
        return None
    if mixed := next((chain for chain in deep if chain[:-1] in chains), None):
        return f"{'/'.join(mixed[:-1])} has images of its own, and also the folder {mixed[-1]}"
    if all(chain[-1].isdecimal() for chain in deep):
        return f"the inner folders are only numbers, such as {'/'.join(deep[0])}"
    return (
        f"each folder has the same ones inside it ({listing(sorted({chain[-1] for chain in deep}), 4)})"
        if _is_grid(chains)
        else None
    )


_WAYS: dict[str, Callable[[Sequence[PurePath]], Labels]] = {"top": _top, "innermost": _innermost, "names": _names}
_IN_WORDS = {"top": "the top folders", "innermost": "the innermost folders", "names": "the files' names"}


def name_classes(files: Sequence[PurePath], way: str = "auto", known: Collection[str] = ()) -> tuple[Labels, str]:
    """The labels of files below a folder, and in words where they are from. `known` are a trained model's classes."""
    if way == "auto" and known:
        readings = [*((name, read(files)) for name, read in _WAYS.items()), ("innermost", _bare_innermost(files))]
        way, labels = max(readings, key=lambda reading: sum(map(set(known).__contains__, reading[1])))
        if set(labels) & set(known):
            return labels, _IN_WORDS[way]
        way = "auto"
    if way == "auto" and len(set(_innermost(files)) - {None}) < 2:
        labels = _names(files)
        is_named = 2 <= len(set(labels) - {None}) <= len(files) / 2 and not known
        way = "names" if is_named else "top"
    elif way == "auto":
        if doubt := _doubt(files):
            raise ZooError(
                f"it is unclear whether the top folders or the innermost are the classes: {doubt}. {_HOW_TO_CHOOSE}"
            )
        way = "top" if _innermost(files) == _top(files) else "innermost"
    elif way == "innermost" and (_is_grid(set(filter(None, map(_telling, files)))) or _innermost(files) == _top(files)):
        return _bare_innermost(files), _IN_WORDS[way]
    return _WAYS[way](files), _IN_WORDS[way]
