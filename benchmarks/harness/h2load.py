"""Sends one request many times with h2load, which is native and so rarely the limit."""

import re
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass

from benchmarks.harness.sample import Invalid
from petcd.net.grpc.framing import PREFIX
from tests.harness.binaries import ROOT

H2LOAD = ROOT / ".cache/h2load/bin/h2load"
_MAX_CONNECTIONS = 4
_SILENCE_S = 30
_GRPC = {"content-type": "application/grpc", "te": "trailers"}
_UNIT_S = {"s": 1.0, "ms": 1e-3, "us": 1e-6}
_SUMMARY = re.compile(
    r"finished in (?P<time>[\d.]+)(?P<unit>s|ms|us),.*"
    r" (?P<succeeded>\d+) succeeded,.*\((?P<body_bytes>\d+)\) data",
    re.DOTALL,
)


@dataclass(frozen=True)
class Summary:
    elapsed_s: float
    succeeded: int
    """This counts HTTP successes, and so includes gRPC errors."""
    body_bytes: int


def call(url: str, message: bytes, count: int, in_flight: int, per_s: float = 0) -> Summary:
    """`per_s` limits the rate."""
    return post(url, _GRPC, _framed(message), count, in_flight, per_s)


def flood(url: str, message: bytes, token: str, in_flight: int, duration_s: float) -> Summary:
    """The calls that are in flight after `duration_s` are dropped."""
    limit = f"--duration={round(duration_s * 1e3)}ms"
    return _run(url, {**_GRPC, "token": token}, _framed(message), limit, in_flight)


def _framed(message: bytes) -> bytes:
    return PREFIX.pack(0, len(message)) + message


def post(
    url: str, headers: Mapping[str, str], body: bytes, count: int, in_flight: int, per_s: float = 0
) -> Summary:
    return _run(url, headers, body, f"--requests={count}", in_flight, per_s)


def _run(
    url: str, headers: Mapping[str, str], body: bytes, limit: str, in_flight: int, per_s: float = 0
) -> Summary:
    connections = min(in_flight, _MAX_CONNECTIONS)
    with tempfile.NamedTemporaryFile() as file:
        file.write(body)
        file.flush()
        command = [
            H2LOAD,
            limit,
            f"--clients={connections}",
            f"--max-concurrent-streams={in_flight // connections}",
            f"--connection-inactivity-timeout={_SILENCE_S}",
            *([f"--rps={per_s / connections}"] if per_s else []),
            f"--data={file.name}",
            *(f"--header={name}: {value}" for name, value in headers.items()),
            url,
        ]
        done = subprocess.run(command, capture_output=True, text=True)
    return parse(done.stdout + done.stderr)


def parse(output: str) -> Summary:
    match = _SUMMARY.search(output)
    if match is None:
        raise Invalid(f"h2load gave no summary:\n{output}")
    elapsed_s = float(match["time"]) * _UNIT_S[match["unit"]]
    return Summary(elapsed_s, int(match["succeeded"]), int(match["body_bytes"]))
