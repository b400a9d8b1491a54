"""Sends one gRPC request many times with h2load, which is native and so rarely the limit."""

import re
import resource
import subprocess
import tempfile
from dataclasses import dataclass

from benchmarks.sample import Invalid
from petcd.net.framing import PREFIX

HOW_TO_INSTALL = "install it with `apt-get install nghttp2-client` or `dnf install nghttp2`"
_MAX_CONNECTIONS = 4
_SILENCE_S = 30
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
    """Answers with HTTP status 200, which gRPC gives its errors too."""
    body_bytes: int


@dataclass(frozen=True)
class Run:
    summary: Summary
    cpu_s: float


def send(url: str, message: bytes, count: int, in_flight: int) -> Run:
    connections = min(in_flight, _MAX_CONNECTIONS)
    with tempfile.NamedTemporaryFile() as body:
        body.write(PREFIX.pack(0, len(message)) + message)
        body.flush()
        command = [
            "h2load",
            f"--requests={count}",
            f"--clients={connections}",
            f"--max-concurrent-streams={in_flight // connections}",
            f"--connection-inactivity-timeout={_SILENCE_S}",
            f"--data={body.name}",
            "--header=content-type: application/grpc",
            "--header=te: trailers",
            url,
        ]
        before_s = _children_cpu_s()
        done = subprocess.run(command, capture_output=True, text=True)
    return Run(parse(done.stdout + done.stderr), _children_cpu_s() - before_s)


def parse(output: str) -> Summary:
    match = _SUMMARY.search(output)
    if match is None:
        raise Invalid(f"h2load gave no summary:\n{output}")
    elapsed_s = float(match["time"]) * _UNIT_S[match["unit"]]
    return Summary(elapsed_s, int(match["succeeded"]), int(match["body_bytes"]))


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
