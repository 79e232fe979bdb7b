"""`zoo serve` beside hand-written FastAPI servers, and search in a gallery. The load comes from `wrk`."""

import csv
import io
import json
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import zoo
from benchmarks.bench import BASELINES, Bench, Row, at_least, at_most, seconds_of, shown, tree_megabytes
from benchmarks.own_data import made_photos
from benchmarks.photo_suite import small_run
from benchmarks.prediction import test_digits

CLIENTS, ROUNDS, SECONDS = 16, 3, 3
# It sends the files that it is given in turn, and ends with a line of JSON.
_WRK_SCRIPT = """
local requests, sent = {}, 0
function init(arguments)
  for place = 2, #arguments do
    local file = io.open(arguments[place], "rb")
    requests[place - 1] = wrk.format("POST", nil, {["Content-Type"] = arguments[1]}, file:read("*a"))
    file:close()
  end
end
function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end
function done(summary, latency)
  local errors = 0
  for _, count in pairs(summary.errors) do errors = errors + count end
  print(string.format('{"requests": %d, "seconds": %f, "median": %f, "slowest": %f, "errors": %d}', summary.requests,
    summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3, errors))
end
"""


@dataclass(frozen=True)
class Bodies:
    content_type: str
    files: list[Path]


@dataclass(frozen=True)
class Load:
    requests: int
    seconds: float
    median: float
    slowest: float
    """The 99th percentile. Both are in milliseconds."""
    errors: int

    @property
    def rate(self) -> float:
        return self.requests / self.seconds


@dataclass(frozen=True)
class Server:
    port: int
    pid: int
    seconds_to_start: float

    def load(self, bench: Bench, bodies: Bodies, seconds: int, clients: int = CLIENTS) -> Load:
        (script := bench.work / "post.lua").write_text(_WRK_SCRIPT)
        command = ["wrk", "-t1", f"-c{clients}", f"-d{seconds}s", "--timeout", "30s", "-s", script]
        command += [f"http://127.0.0.1:{self.port}/predict", "--", bodies.content_type, *bodies.files]
        return Load(**json.loads(subprocess.check_output(command).splitlines()[-1]))


@contextmanager
def started(*arguments: Any) -> Iterator[Server]:
    """Python with these arguments, in which "PORT" stands for a free port. It has started once it answers a request."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command, began = (
        [sys.executable, *(str(port if each == "PORT" else each) for each in arguments)],
        time.perf_counter(),
    )
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)) as connection:
                    connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
                    connection.recv(1)
                    break
                time.sleep(0.01)
            else:
                raise SystemExit(f"{command} did not start.")
            yield Server(port, process.pid, time.perf_counter() - began)
        finally:
            process.terminate()


def zoo_server(model: Any) -> Any:
    return started("-m", "zoo", "serve", model, "--port", "PORT")


def _written(folder: Path, content_type: str, contents: list[bytes]) -> Bodies:
    folder.mkdir(exist_ok=True)
    files = [folder / str(number) for number in range(len(contents))]
    for file, content in zip(files, contents, strict=True):
        file.write_bytes(content)
    return Bodies(content_type, files)


def _as_png(pixels: np.ndarray) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels[..., 0]).save(file, "png")
    return file.getvalue()


@dataclass(frozen=True)
class Case:
    run: Path
    onnx: Path
    bodies: Bodies
    for_keras: Bodies


def digit_case(bench: Bench) -> Case:
    run = zoo.Predictor("mnist_fast").folder
    bodies = _written(bench.work / "digit_bodies", "image/png", list(map(_as_png, test_digits()[0][:200])))
    return Case(run, run / "model.onnx", bodies, bodies)


def table_case(bench: Bench) -> Case:
    data, raw = bench.data / "table_suite/adult", bench.work / "serve_adult.onnx"
    run = bench.train("serve_adult", "table", "--data", data / "train.csv")[1]
    if not raw.exists():
        zoo.export(run.path, "onnx", raw, raw=True)
    types = {
        each.name: float if each.kind == "number" else str for each in run.card.input.columns if each.kind != "ignored"
    }
    with (data / "test.csv").open() as file:
        rows = [{name: kind(row[name]) for name, kind in types.items()} for row in csv.DictReader(file)][:200]

    def as_bodies(name: str, rows: list[Any]) -> Bodies:
        return _written(bench.work / name, "application/json", [json.dumps({"rows": [row]}).encode() for row in rows])

    return Case(
        run.path, raw, as_bodies("row_bodies", rows), as_bodies("encoded", zoo.prepare(run.path, rows).tolist())
    )


def photo_case(bench: Bench) -> Case:
    run = small_run(bench, "flowers")[1].path
    bodies = Bodies("image/jpeg", sorted((bench.data / "flowers/test").rglob("*.jpg"))[::3])
    return Case(run, run / "model.onnx", bodies, bodies)


CASES = {"`mnist_fast`": digit_case, "`table` on adult": table_case, "`finetune_small` on flowers": photo_case}


def _loads(bench: Bench, case: Case) -> dict[str, Load]:
    """Each server's median round. They take turns, so that a slow spell of the machine hits all."""
    script = BASELINES / "fastapi_server.py"
    with ExitStack() as stack:
        servers = {"zoo": (stack.enter_context(zoo_server(case.run)), case.bodies)}
        for place in ("loop", "threads"):
            servers[f"onnx {place}"] = stack.enter_context(started(script, case.onnx, "PORT", place)), case.bodies
        keras = stack.enter_context(started(script, case.run / "model.keras", "PORT", "loop"))
        servers["keras"] = keras, case.for_keras
        for server, bodies in servers.values():
            server.load(bench, bodies, 1, clients=1)
        rounds: dict[str, list[Load]] = {name: [] for name in servers}
        for _ in range(ROUNDS):
            for name, (server, bodies) in servers.items():
                rounds[name].append(server.load(bench, bodies, SECONDS))
                time.sleep(rounds[name][-1].slowest / 1000)  # It still has the last requests to answer.
    if failed := [name for name, loads in rounds.items() if any(each.errors for each in loads)]:
        raise SystemExit(f"These servers gave errors: {failed}")
    return {name: sorted(loads, key=lambda each: each.rate)[ROUNDS // 2] for name, loads in rounds.items()}


def _in_words(load: Load) -> str:
    return f"{load.rate:,.0f} a second, median {load.median:.1f} ms, 99th percentile {load.slowest:.1f} ms"


def beside_fastapi(bench: Bench, name: str) -> Iterator[Row]:
    record = bench.work / f"{CASES[name].__name__}.json"
    if not record.exists():
        record.write_text(json.dumps({key: asdict(each) for key, each in _loads(bench, CASES[name](bench)).items()}))
    loads = {key: Load(**each) for key, each in json.loads(record.read_text()).items()}
    ours, keras, bare = (
        loads["zoo"],
        loads["keras"],
        max(loads["onnx loop"], loads["onnx threads"], key=lambda each: each.rate),
    )
    yield shown(f"{name}: requests from {CLIENTS} clients", _in_words(ours))
    yield at_least("Against FastAPI around `model.predict`", ours.rate / keras.rate, 10, detail=_in_words(keras))
    yield at_least("Against FastAPI around bare ONNX Runtime", ours.rate / bare.rate, 1, detail=_in_words(bare))


def start_up(bench: Bench) -> Iterator[Row]:
    def seconds(model: Path) -> float:
        with zoo_server(model) as server:
            return server.seconds_to_start

    times = {name: statistics.median(map(seconds, [case(bench).run] * 3)) for name, case in CASES.items()}
    detail = ", ".join(f"{name} {each:.2f}" for name, each in times.items())
    yield at_most("From the command to the first answer, at most", max(times.values()), 1.5, " s", detail)


def endurance(bench: Bench) -> Iterator[Row]:
    for name in list(CASES)[:2]:
        case, loads = CASES[name](bench), []
        with zoo_server(case.run) as server:
            server.load(bench, case.bodies, 1)
            before = tree_megabytes(server.pid)
            while sum(each.requests for each in loads) < 100_000:
                loads.append(server.load(bench, case.bodies, 2))
            after = tree_megabytes(server.pid)
        count = sum(each.requests for each in loads)
        yield at_most(f"{name}: errors in {count:,} requests", sum(each.errors for each in loads), 0, "")
        yield at_most("Memory after them, against before", after / before, 1.05, detail=f"{after:.0f} MB")


def server(bench: Bench) -> Iterator[Row]:
    for name in CASES:
        yield from beside_fastapi(bench, name)
    yield from start_up(bench)
    yield from endurance(bench)


def gallery(bench: Bench) -> Iterator[Row]:
    photos = made_photos(bench.work / "photos_10k", 10_000, (500, 375), bench.data / "flowers/train")
    run, query = small_run(bench, "flowers")[1].path, next(photos.rglob("*.jpg"))
    cache = str(bench.work / "gallery_cache")
    command = ["-m", "zoo", "predict", run, query, "--gallery", photos, "--top", 5]
    bench.process("gallery_first", *command, ZOO_CACHE=cache)
    yield at_most(
        "`finetune_small`: a second query on 10,000 photos",
        bench.quick("gallery_again", *command, ZOO_CACHE=cache),
        1,
        " s",
    )
    done = bench.process("embed_10k", "-m", "zoo", "embed", run, photos, "--output", "embeddings.npz", watch=True)
    yield shown("`zoo embed` on them", f"{done.seconds:.1f} s, {done.megabytes:.0f} MB")
    predictor, content = zoo.Predictor(run), query.read_bytes()
    ratio = seconds_of(lambda: predictor.predict(content), 100) / seconds_of(lambda: predictor.predict(query), 100)
    yield shown("`Predictor` on a photo's bytes, against its path", f"{ratio:.2f}×")
