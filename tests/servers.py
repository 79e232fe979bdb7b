"""Real `zoo serve` processes, for the tests of the server and of its page."""

import http.client
import json
import os
import re
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import dataclass

import numpy as np
from conftest import write_table

import zoo

BOUNDARY = "a-boundary"


def form(*files, field="files"):
    """Each file is a name and its content."""
    parts = [
        f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="{field}"; filename="{name}"\r\n\r\n'.encode()
        + content
        + b"\r\n"
        for name, content in files
    ]
    return b"".join(parts) + f"--{BOUNDARY}--\r\n".encode()


@dataclass
class Server:
    process: subprocess.Popen
    port: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60))

    def ask(self, path="/predict", body=None, **headers):
        """The status, and the content. A list of files goes as a form, and a dict as JSON."""
        if isinstance(body, list):
            body, headers = form(*body), {"content_type": f"multipart/form-data; boundary={BOUNDARY}"} | headers
        elif isinstance(body, dict):
            body, headers = json.dumps(body), {"content_type": "application/json"} | headers
        with self.connect() as connection:
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request("GET" if body is None else "POST", path, body, named)
            response = connection.getresponse()
            content = response.read().decode()
        return response.status, json.loads(content) if "json" in response.headers["content-type"] else content

    def predict(self, body, query=""):
        status, content = self.ask(f"/predict?{query}", body)
        assert status == 200, content
        return content["predictions"]

    def refusal(self, body, query="", **headers):
        status, content = self.ask(f"/predict?{query}", body, **headers)
        return f"{status} {content['detail']}"


@contextmanager
def serving(model, *options, **environment):
    """It must end cleanly, with nothing more on standard error."""
    command = [sys.executable, "-m", "zoo", "serve", str(model), "--port", "0", *options]
    environment = os.environ | {"ZOO_TOKEN": ""} | environment
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            first = process.stderr.readline()
            port = re.search(r"at http://.*:(\d+)", first)
            assert port, first
            yield Server(process, int(port[1]))
        finally:
            process.terminate()
        assert (process.communicate(timeout=60)[1], process.returncode) == ("", 0)


def house_run(home):
    """A regression with an id, and with names that are markup and a formula. Its file has no gaps but in `garden`."""
    rng, count = np.random.default_rng(0), 300
    area, town = rng.uniform(20, 200, count).round(1), rng.choice(["Bern", "<i>Linz</i>"], count)
    columns = {
        "id": [f"h{number}" for number in range(count)],
        "<b>town": town,
        "area": area,
        "=garden": [size if size % 9 else "" for size in rng.integers(0, 50, count)],
        "built": np.datetime64("1990-01-01") + rng.integers(0, 9000, count),
        "price": (3 * area + 80 * (town == "Bern") + rng.normal(0, 5, count)).round(),
    }
    file = write_table(home / "houses.csv", columns)
    return zoo.train("linear_regression", data=file, target="price", out=home / "run", verbose=False).path, file
