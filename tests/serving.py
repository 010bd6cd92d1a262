"""A real `serve` process on the loopback address, and its clients."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families


class Server(NamedTuple):
    port: int
    process: subprocess.Popen | None = None
    log: Path | None = None

    def request(self, route, body=None, **headers):
        """The status, the body and the headers. With a body it is a POST."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        content = json.dumps(body) if isinstance(body, dict) else body
        headers = {"Content-Type": "application/json"} | headers
        connection.request("GET" if body is None else "POST", route, content, headers)
        with connection.getresponse() as response:
            text, is_json = response.read().decode(), "json" in response.headers["Content-Type"]
        connection.close()
        return response.status, json.loads(text) if is_json else text, response.headers

    def detect(self, texts, **options):
        status, answer, _ = self.request("/detect", {"texts": texts, **options})
        assert status == 200, answer
        return answer

    def begin(self, body, length=None):
        """A request whose answer is not waited for, and whose body may be short of its length."""
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        head = "POST /detect HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        connection.sendall(f"{head}Content-Length: {length or len(body)}\r\n\r\n{body}".encode())
        return connection

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.request("/metrics")[1])
        found = (own for family in families for own in family.samples)
        return next((s.value for s in found if s[:2] == (f"jnovelty_{name}", labels)), 0)


@contextmanager
def serving(model, *options, **environment):
    log = Path(f"{model}-{time.monotonic_ns()}.log").resolve()
    command = [sys.executable, "-m", "jnovelty", "serve", "--model", model, "--port", 0, *options]
    with log.open("w") as errors:
        process = subprocess.Popen(
            list(map(str, command)),
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=errors,
        )
    with process:
        try:
            address = process.stdout.readline().decode()
            assert address, log.read_text()
            yield Server(urlsplit(address.strip()).port, process, log)
        finally:
            process.kill()


def until(holds, seconds=60):
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)
