"""Feed mutated inputs to the zoo's own parsers. Every outcome must be a result or a `ZooError`, and come quickly.

python scripts/fuzz.py [PARSER...] [--seconds 120]
"""

import argparse
import json
import logging
import os
import random
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path, PurePath

import numpy as np
from PIL import Image

from zoo.config.data import Data
from zoo.config.loading import built_in_recipes, load_recipe
from zoo.config.merging import flatten, parse_assignment
from zoo.data.images.naming import name_classes
from zoo.data.named.idx import parse_idx
from zoo.data.request import Request
from zoo.data.sources import read_source
from zoo.errors import ZooError
from zoo.inference.predictor import Predictor
from zoo.models.published.folders import read_config
from zoo.serving.forms import files_in
from zoo.serving.json_rows import Rows
from zoo.serving.limits import Refusal
from zoo.tasks import read_targets
from zoo.tasks.datasets import make_dataset
from zoo.training.importing import read_labels

MEMORY_BYTES, SECONDS_A_CASE = 4 * 2**30, 10
PIECES = [
    *(bytes([each]) for each in b"\"',;\t\n\r #.=[]{}-+:/\\\0\xff\xe9"),
    b"1e999", b"nan", b"n/a", b"true", b"Total", b"9" * 30, b"01/02/2024", b"1.234",
    b"[[", b"none", "²٣".encode(), b"{a=1}",
]  # fmt: skip
RECIPES = list(built_in_recipes())
KEYS = sorted({key for name in RECIPES for key in flatten(load_recipe(name).table())})
VALUES = [
    0,
    -1,
    2.5,
    10**30,
    "",
    "none",
    "auto",
    "mlp",
    "ensemble",
    "mnist_mlp",
    True,
    False,
    [],
    [1],
    [[1]],
    [{}],
    ["a"],
]
TABLE = b"Sales\nid,town,price,day,kind\n" + b"".join(
    b'%d,%s,"1,%03d.5",2024-01-%02d,%s\n' % (n, [b"A", b"B"][n % 2], n, n + 1, [b"x", b"y"][n % 3 > 0])
    for n in range(9)
)


def mutated(content: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.randint(1, 4)):
        start, other = rng.randint(0, len(content)), rng.randint(0, len(content))
        piece = rng.choice([b"", rng.choice(PIECES), rng.choice(PIECES), rng.randbytes(1), content[other : other + 30]])
        content = content[:start] + piece + content[start + rng.choice([0, 0, 1, 3, 20, 9999]) :]
    return content


def assignment(rng: random.Random) -> str:
    key = rng.choice(KEYS).split(".")
    return f"{'.'.join(key[: rng.randint(1, len(key) + 2)])}={json.dumps(rng.choice(VALUES))}"


def idx(rng: random.Random) -> None:
    parse_idx(mutated(b"\0\0\x08\x02\0\0\0\x02\0\0\0\x03abcdef", rng))


def overrides(rng: random.Random) -> None:
    texts = [assignment(rng) for _ in range(rng.randint(1, 3))]
    texts[0] = mutated(texts[0].encode(), rng).decode(errors="replace") if rng.random() < 0.4 else texts[0]
    load_recipe(rng.choice(RECIPES), dict(map(parse_assignment, texts))).toml()


def merging(rng: random.Random) -> None:
    mutation = mutated(built_in_recipes()[rng.choice(RECIPES)].read_bytes(), rng)
    lines = [f'extends = "{rng.choice(RECIPES)}"', *(assignment(rng) for _ in range(rng.randint(1, 3)))]
    Path("case.toml").write_bytes(rng.choice([mutation, "\n".join(lines).encode()]))
    load_recipe("case.toml").toml()


def tables(rng: random.Random) -> None:
    Path("case.csv").write_bytes(mutated(TABLE, rng))
    make_dataset(read_source("case.csv", Request(Data(), partial(read_targets, "auto"))), Data())


def listings(rng: random.Random) -> None:
    for number in range(6) if not Path("0.png").exists() else ():
        Image.fromarray(np.random.default_rng(number).integers(0, 256, (8, 8), "uint8")).save(f"{number}.png")
    head, line = rng.choice([(b"id,label\n", b"%d,k%d\n"), (b"", b"%d.png %d\n"), (b"path,tags\n", b"%d.png,a|t%d\n")])
    Path("list.csv").write_bytes(mutated(head + b"".join(line % (n, n % 2) for n in range(6)), rng))
    make_dataset(read_source("list.csv", Request(Data(), partial(read_targets, "auto"), True)), Data())


def folders(rng: random.Random) -> None:
    words = ["cat", "Cat ", "2024-01-02", "batch 3", "7", "é", "IMG_01", "a_1", "(2)", "."]
    paths = [PurePath(*rng.choices(words, k=rng.randint(0, 3)), f"{rng.choice(words)}.jpg") for _ in range(8)]
    name_classes(paths, rng.choice(["auto", "top", "innermost", "names"]), rng.choice([(), ["cat", "7"]]))


def labels(rng: random.Random) -> None:
    Path("labels.txt").write_bytes(mutated(b"0 cat\n1 big dog\n2 7\n", rng))
    read_labels(Path("labels.txt"))


def configs(rng: random.Random) -> None:
    config = {"architecture": "resnet18", "num_classes": 2, "label_names": ["a", "b"]}
    config["pretrained_cfg"] = {"input_size": [3, 64, 64], "mean": [0.5] * 3, "std": [0.2] * 3, "crop_pct": 0.9}
    Path("config.json").write_bytes(mutated(json.dumps(config).encode(), rng))
    read_config(Path("config.json"), "mine")


def forms(rng: random.Random) -> None:
    part = b'--b\r\nContent-Disposition: form-data; name="files"; filename="a.png"\r\n\r\npixels\r\n'
    logging.getLogger("python_multipart.multipart").disabled = True
    files_in(b"multipart/form-data; boundary=b", mutated(2 * part + b"--b--\r\n", rng))


def json_rows(rng: random.Random) -> None:
    predictor = _table_model()
    row = {column.name: rng.choice([1.5, "a", None, "2024-01-02"]) for column in predictor.card.input.columns}
    for batch in Rows(mutated(json.dumps({"rows": [row, row]}).encode(), rng), predictor).batches():
        predictor.network(batch.x)


@cache
def _table_model() -> Predictor:
    return Predictor(Path(__file__).resolve().parents[1] / "tests/format_2")


def fuzz(parser: Callable[[random.Random], None], seconds: float) -> int:
    tally, deadline = Counter[str](), time.monotonic() + seconds
    while time.monotonic() < deadline:
        signal.alarm(SECONDS_A_CASE)
        try:
            parser(random.Random(seed := tally.total()))
            tally["results"] += 1
        except ZooError, Refusal:
            tally["clear errors"] += 1
        except Exception as error:
            frame = [each for each in traceback.extract_tb(error.__traceback__) if "zoo" in Path(each.filename).parts][
                -1
            ]
            if (place := f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}") not in tally:
                print(f"{parser.__name__}, seed {seed}: {place}: {str(error)[:150]}")
            tally[place] += 1
    signal.alarm(0)
    print(f"{parser.__name__}: {dict(tally)}", flush=True)
    return tally.total() - tally["results"] - tally["clear errors"]


def too_slow(*_: object) -> None:
    raise TimeoutError


if __name__ == "__main__":
    parsers = {
        each.__name__: each
        for each in (idx, overrides, merging, tables, listings, folders, labels, configs, forms, json_rows)
    }
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("parsers", nargs="*", metavar="PARSER", help=", ".join(parsers))
    options.add_argument("--seconds", type=float, default=120)
    arguments = options.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGALRM, too_slow)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["ZOO_CACHE"] = folder
        sys.exit(int(sum(fuzz(parsers[name], arguments.seconds) for name in arguments.parsers or parsers) > 0))
