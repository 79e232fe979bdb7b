"""Feed mutated inputs to the zoo's own parsers. Every outcome must be a result or a `ZooError`, and come quickly.

python scripts/fuzz.py [PARSER...] [--seconds 120]
"""

import argparse
import json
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
from functools import partial
from pathlib import Path

from zoo.config.data import Data
from zoo.config.loading import built_in_recipes, load_recipe
from zoo.config.merging import flatten, parse_assignment
from zoo.data.named.idx import parse_idx
from zoo.data.request import Request
from zoo.data.sources import read_source
from zoo.errors import ZooError
from zoo.tasks import read_targets
from zoo.tasks.datasets import make_dataset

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


def fuzz(parser: Callable[[random.Random], None], seconds: float) -> int:
    tally, deadline = Counter[str](), time.monotonic() + seconds
    while time.monotonic() < deadline:
        signal.alarm(SECONDS_A_CASE)
        try:
            parser(random.Random(seed := tally.total()))
            tally["results"] += 1
        except ZooError:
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
    parsers = {each.__name__: each for each in (idx, overrides, merging, tables)}
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    options.add_argument("parsers", nargs="*", metavar="PARSER", help=", ".join(parsers))
    options.add_argument("--seconds", type=float, default=120)
    arguments = options.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGALRM, too_slow)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sys.exit(int(sum(fuzz(parsers[name], arguments.seconds) for name in arguments.parsers or parsers) > 0))
