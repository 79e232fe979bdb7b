"""Run the textbook experiments, and write their tables into docs/reproduction.md.

python scripts/reproduce.py               every row; a second call goes on where the first stopped
python scripts/reproduce.py adam dropout  only these rows
"""

import argparse
import json
import statistics
import time
import tomllib
from pathlib import Path
from typing import Any

from pages import markdown_table, replace_section

import zoo
from zoo._utils.files import write_text
from zoo.parallel.placing import open_executor

TABLES = tomllib.loads(Path(__file__).with_name("textbook.toml").read_text())["table"]
Row = dict[str, Any]


def run_row(_shared: None, row: Row, seed: int, folder: Path) -> str:
    began, is_resumed = time.process_time(), folder.exists()
    run = zoo.train(
        row["recipe"], overrides=row.get("set"), seed=seed, out=folder, resume=True, workers=1, verbose=False
    )
    result = {
        "test": run.metrics["test"]["accuracy"],
        "validation": max(run.history["val_accuracy"]),
        "zeros": run.card.zero_share,
        "members": [member.metrics["test"]["accuracy"] for member in run.card.members],
        "seconds": None if is_resumed else time.process_time() - began,
    }
    write_text(folder.with_suffix(".json"), json.dumps(result))
    return f"{folder.name}: {run.card.headline}"


def folders(row: Row, out: Path) -> dict[int, Path]:
    return {seed: out / f"{row['id']}-seed{seed}" for seed in range(row.get("seeds", 3))}


def percent(values: list[float]) -> str:
    """The mean and spread or, where only some seeds diverged, each one's own figure."""
    if max(values) - min(values) > 0.3:
        return ", ".join(f"{100 * value:.2f}" for value in values)
    spread = f" ± {100 * statistics.stdev(values):.2f}" if len(values) > 1 else ""
    return f"{100 * statistics.mean(values):.2f}{spread}"


def line(row: Row, split: str, out: Path) -> list[str]:
    results = [json.loads(folder.with_suffix(".json").read_text()) for folder in folders(row, out).values()]
    measured = percent([result[split] for result in results])
    if (zeros := statistics.mean(result["zeros"] for result in results)) > 0.1:
        measured += f", with {zeros:.1%} zeros"
    if members := results[0]["members"]:
        measured += f"; its members: {percent(members)}"
    command = " --set ".join([row["recipe"], *row.get("set", [])])
    reported = f"{row['reported']:.2f}" if "reported" in row else ""
    timed = [result["seconds"] for result in results if result["seconds"] is not None]
    seconds = f"{statistics.mean(timed):.0f}" if timed else ""
    return [row["id"], f"`{command}`", reported, measured, str(len(results)), seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    rows = {row["id"]: row for table in TABLES for row in table["rows"]}
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(rows))
    parser.add_argument("--out", type=Path, default=Path("runs/reproduce"))
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    if strangers := set(arguments.rows) - set(rows):
        parser.error(f"unknown rows: {', '.join(strangers)}. The rows are: {', '.join(rows)}")
    out, chosen = arguments.out.absolute(), arguments.rows or list(rows)
    todo = [
        (rows[name], seed, folder)
        for name in chosen
        for seed, folder in folders(rows[name], out).items()
        if not folder.with_suffix(".json").exists()
    ]
    with open_executor(arguments.workers, None, jobs=len(todo)) as executor:
        nothing = executor.share(None)
        jobs = [executor.submit(run_row, nothing, *task) for task in todo]
        while jobs:
            for job in executor.wait(jobs):
                jobs.remove(job)
                print(job.result(), flush=True)
    for table in TABLES:
        header = ["row", "`zoo train ...`", "reported", f"measured, {table['split']}", "seeds", "seconds"]
        lines = [line(row, table["split"], out) for row in table["rows"] if row["id"] in chosen]
        if lines:
            print(text := markdown_table(header, lines))
        if len(lines) == len(table["rows"]):
            replace_section("docs/reproduction.md", table["title"], text)


if __name__ == "__main__":
    main()
