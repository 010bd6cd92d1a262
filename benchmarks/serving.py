"""The contenders that are servers, and their clients. All are on the loopback address."""

import asyncio
import itertools
import json
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any, TypeAlias
from urllib.request import urlopen

Timed: TypeAlias = Callable[[], Any]

CLIENTS = 32
PLAIN_APP = str(Path(__file__).with_name("plain_app.py"))


def ours(model: str) -> tuple[str, ...]:
    return "-m", "jnovelty", "serve", "--model", model, "--port", "0"


def started(arguments: tuple[str, ...]) -> tuple[subprocess.Popen[str], int]:
    """Start a server, and return it with its port. It prints its address when it is ready."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    server = subprocess.Popen([sys.executable, *arguments], text=True, **pipes)
    Finalize(None, server.kill, exitpriority=0)
    return server, int(server.stdout.readline().rpartition(":")[2])


def _asked(port: int, texts: Iterator[str], clients: int) -> list[float]:
    """Send the texts, and return the seconds of each request.

    The client is a bare one, since it shares the cores with the server.
    """

    async def client() -> list[float]:
        (reader, writer), seconds = await asyncio.open_connection("127.0.0.1", port), []
        for text in texts:
            body, start = json.dumps({"texts": [text]}), time.perf_counter()
            head = "POST /detect HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json"
            writer.write(f"{head}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
            answer = await reader.readuntil(b"\r\n\r\n")
            if not answer.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(answer)
            await reader.readexactly(int(re.search(rb"content-length: (\d+)", answer)[1]))
            seconds.append(time.perf_counter() - start)
        writer.close()
        return seconds

    async def every() -> list[list[float]]:
        return await asyncio.gather(*(client() for _ in range(clients)))

    return list(itertools.chain(*asyncio.run(every())))


def _latency(seconds: list[float]) -> dict[str, float]:
    return {"median_ms": 1e3 * statistics.median(seconds), "longest_ms": 1e3 * max(seconds)}


def _megabytes(port: int) -> float:
    with urlopen(f"http://127.0.0.1:{port}/metrics") as answer:
        return float(re.search(rb"\nprocess_resident_memory_bytes (.*)", answer.read())[1]) / 1e6


def load(server: tuple[str, ...], texts: list[str], clients: int) -> Timed:
    port = started(server)[1]

    def run() -> dict[str, float]:
        start, seconds = time.perf_counter(), _asked(port, iter(texts), clients)
        return {"a_second": len(texts) / (time.perf_counter() - start)} | _latency(seconds)

    return run


def in_process(model: str, texts: list[str]) -> Timed:
    import jnovelty

    loaded = jnovelty.load(model)

    def run() -> dict[str, float]:
        seconds = []
        for text in texts:
            start = time.perf_counter()
            loaded.detect([text])
            seconds.append(time.perf_counter() - start)
        return _latency(seconds)

    return run


def start(server: tuple[str, ...], text: str) -> Timed:
    def run() -> Timed:
        process, port = started(server)
        _asked(port, iter([text]), 1)

        def afterwards() -> dict[str, float]:
            with process:
                found = {"server_mb": _megabytes(port)}
                process.kill()
            return found

        return afterwards

    return run


def memory(server: tuple[str, ...], texts: list[str], requests: int) -> Timed:
    """Measure a server's memory. No text comes twice, so no cache can hide in the figure."""
    port, numbered = started(server)[1], (f"{t} {n}" for n, t in enumerate(itertools.cycle(texts)))

    def run() -> dict[str, float]:
        found, fifth = {}, requests // 5
        for done in range(fifth, requests + 1, fifth):
            _asked(port, itertools.islice(numbered, fifth), CLIENTS)
            found[f"mb_after_{done}"] = _megabytes(port)
        return found

    return run
