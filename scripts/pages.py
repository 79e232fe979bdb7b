"""Writing generated tables into the docs, between `<!-- NAME -->` and `<!-- end -->`."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(str(cell).replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def with_section(page: str, name: str, text: str) -> str:
    pattern = rf"(?<=<!-- {re.escape(name)} -->\n).*?(?=<!-- end -->)"
    result, count = re.subn(pattern, lambda _: text, page, count=1, flags=re.DOTALL)
    if not count:
        raise SystemExit(f"The page has no section <!-- {name} -->.")
    return result


def replace_section(page: str, name: str, text: str) -> None:
    path = ROOT / page
    path.write_text(with_section(path.read_text(encoding="utf-8"), name, text), encoding="utf-8")
