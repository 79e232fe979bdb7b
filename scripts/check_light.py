"""Run the light install's command from docs/serving.md in a new environment, and predict, serve and train there.

python scripts/check_light.py RUN INPUT [RUN INPUT...]
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import urllib.request
import venv
from pathlib import Path

from pages import ROOT


def require(holds: object, message: str) -> None:
    if not holds:
        raise SystemExit(f"The light install: {message}")


def install(home: Path) -> None:
    section = (ROOT / "docs/serving.md").read_text().partition("\n## The light install")[2]
    command = re.findall(r"```console\n(.+)\n```", section)[0]
    venv.create(home, with_pip=True)
    environment = os.environ | {"PATH": f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}", "PIP_QUIET": "1"}
    subprocess.run(command, shell=True, check=True, cwd=ROOT, env=environment)
    for heavy in ("tensorflow", "keras", "matplotlib"):
        require(not any(home.glob(f"lib/*/site-packages/{heavy}")), f"it has {heavy}.")


def served(zoo: Path, run: Path, file: Path) -> list[dict]:
    with subprocess.Popen([zoo, "serve", run, "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            first = server.stderr.readline()
            require(url := re.search(r"http://[\d.]+:\d+", first), f"zoo serve said: {first}")
            ask = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
            require(b"<script" in ask(url[0]).read(), "it has no page.")
            return json.load(ask(f"{url[0]}/predict?explain=true", file.read_bytes()))["predictions"]
        finally:
            server.terminate()


def check(zoo: Path, run: Path, file: Path) -> None:
    lines = subprocess.check_output([zoo, "predict", run, file, "--json"]).splitlines()
    expected = [json.loads(line)["prediction"] for line in lines]
    require(expected == [each["prediction"] for each in served(zoo, run, file)], f"serve and predict differ on {run}.")
    subprocess.run([zoo, "explain", run, file, "--output", f"why_{run.name}{file.suffix}"], check=True)
    subprocess.run([zoo, "embed", run, file, "--output", f"{run.name}.npz"], check=True)


def main() -> None:
    paths = [Path(each).resolve() for each in sys.argv[1:]]
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        install(home := Path(scratch, "venv"))
        for run, file in zip(paths[::2], paths[1::2], strict=True):
            check(home / "bin/zoo", run, file)
        refused = subprocess.run([home / "bin/zoo", "train", "digits"], capture_output=True, text=True)
        require(
            refused.returncode == 2 and refused.stderr.endswith("pip install .\n"), f"training said: {refused.stderr}"
        )
        in_python = subprocess.run([home / "bin/python", "-c", "import zoo; zoo.train('digits')"], capture_output=True)
        require(in_python.stderr.endswith(b"pip install .\n"), f"zoo.train said: {in_python.stderr}")
    print("The light install predicts and serves.")


if __name__ == "__main__":
    main()
