"""An HTTP load generator for a server on loopback, light enough to share two cores with the server."""

import asyncio
import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import NamedTuple

import httpx
import numpy as np
import uvloop


class HttpRequest(NamedTuple):
    """A GET request for `path`, or a POST request if it has a JSON `body`."""

    path: str
    body: bytes = b""


@dataclass(frozen=True)
class LoadTestResult:
    """The throughput and latency of a load test."""

    per_second: float
    median_ms: float
    p99_ms: float


def run_load_test(client: httpx.Client, paths: Sequence[str], connection_count: int, seconds: float) -> LoadTestResult:
    """Return `run_visits` for visits of one GET request each, which cycle through `paths`."""
    return run_visits(client, ([HttpRequest(path)] for path in cycle(paths)), connection_count, seconds)


def run_visits(
    client: httpx.Client, visits: Iterable[Sequence[HttpRequest]], connection_count: int, seconds: float
) -> LoadTestResult:
    """Send requests for `seconds`, with the port and key of `client`, and return the measurements.

    Each connection takes the next of the endless `visits`, and sends each of its requests once the last is answered.
    """
    authorization = client.headers.get("Authorization", "none")
    visits = iter(visits)
    latencies: list[float] = []

    def encode_request(path: str, body: bytes) -> bytes:
        body_headers = f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n" if body else ""
        method = "POST" if body else "GET"
        head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: {authorization}\r\n{body_headers}\r\n"
        return head.encode() + body

    async def run_connection() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", client.base_url.port)
        while time.perf_counter() < start_time + seconds:
            for request in next(visits):
                send_time = time.perf_counter()
                writer.write(encode_request(*request))
                headers = await reader.readuntil(b"\r\n\r\n")
                body = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", headers)[0]))
                if not headers.startswith(b"HTTP/1.1 200"):
                    raise RuntimeError(f"{request.path} did not return status 200: {body!r}")
                latencies.append(time.perf_counter() - send_time)
        writer.close()

    async def run_connections() -> None:
        await asyncio.gather(*(run_connection() for _ in range(connection_count)))

    start_time = time.perf_counter()
    uvloop.run(run_connections())
    median, p99 = np.percentile(latencies, [50, 99]) * 1000
    return LoadTestResult(len(latencies) / (time.perf_counter() - start_time), median, p99)
