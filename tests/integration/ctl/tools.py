"""Gives etcdctl and `petcd ctl` the same words, and keeps what they print as bytes."""

import os
import re
import shlex
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass, field

from tests.harness import forking
from tests.harness.binaries import ETCDCTL, PETCD, clean_environment
from tests.harness.waiting import PATIENCE_S

OURS, THEIRS = (PETCD, "ctl"), (ETCDCTL,)


@dataclass
class Outcome:
    code: int
    out: bytes
    # Complaints are in each program's own words.
    err: str = field(default="", compare=False)

    @property
    def text(self):
        assert self.code == 0, self.err
        return self.out.decode()

    def without(self, pattern):
        return Outcome(self.code, re.sub(pattern, b"_", self.out), self.err)


def words(target, line, *more):
    """`target` is a member, or the text of --endpoints."""
    endpoints = [f"--endpoints={getattr(target, 'client_url', target)}"] if target else []
    patience = [f"--{name}-timeout={PATIENCE_S}s" for name in ("command", "dial")]
    return [*endpoints, *patience, *shlex.split(line), *map(os.fsdecode, more)]


@contextmanager
def started(program, target, line, *more, env=()):
    with forking.Popen(
        [*program, *words(target, line, *more)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=clean_environment() | dict(env),
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process, stdin=b""):
    out, err = process.communicate(stdin, timeout=2 * PATIENCE_S)
    return Outcome(process.returncode, out, err.decode(errors="replace"))


def etcdctl(target, line, *more, stdin=b"", env=()):
    assert target or "ETCDCTL_ENDPOINTS" in env
    with started(THEIRS, target, line, *more, env=env) as process:
        return finish(process, stdin)


def twins_of(new_cluster, **options):
    """The same peer URL gives two members the same IDs, so the same calls get the same answers."""
    first, second = new_cluster(**options)[0], new_cluster(**options)[0]
    for flag in ("initial-advertise-peer-urls", "initial-cluster"):
        second.flags[flag] = first.flags[flag]
    return [member.wait_ready() for member in (first.start(), second.start())]
