"""Starts `petcd` without its imports, which are four fifths of the CPU that a start takes.

Within `fork_servers()`, `Popen` has a command forked by a process that has made its imports. The
new process becomes our child, and runs `main` with its own arguments, streams and environment.
Other programs run as usual. So does a `petcd` with a wrapper, or with a variable of its own that
an import might read.
"""

import ctypes
import inspect
import itertools
import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.harness.binaries import PETCD, clean_environment

_MEMBER = ("petcd.cli.serve", "petcd.config.sources", "petcd.logs")
_COMMANDS = {
    "backup": ("petcd.cli.backup",),
    "ctl": ("petcd.cli.ctl",),
    "gateway": ("petcd.cli.tcp_gateway",),
    "grpc-proxy": ("petcd.cli.grpc_proxy",),
    "launch": (*_MEMBER, "petcd.launcher"),
    "snapshot": ("petcd.cli.snapshot",),
}
# Forks share the seed of `hash`. With one seed, members that iterate over a set would always agree.
_MEMBER_SEEDS = 3
_READ_LATER = ("ETCD", "AWS_", "PYTEST")
_PR_SET_CHILD_SUBREAPER = 36

_servers = None


@contextmanager
def _adopting_orphans():
    prctl = ctypes.CDLL(None).prctl
    assert prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1)) == 0
    try:
        yield
    finally:
        prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(0))


def _seen_by_imports(env):
    """The variables that the interpreter or a library might read before `main` runs."""
    return {name: value for name, value in env.items() if not name.startswith(_READ_LATER)}


class _ForkServers(ExitStack):
    def __init__(self):
        super().__init__()
        self._env = _seen_by_imports(clean_environment())
        self._lock = threading.Lock()
        self._seeds = itertools.cycle(range(_MEMBER_SEEDS))
        self._sockets = {}

    def can_fork(self, args, env):
        is_plain = args[0] == PETCD and _seen_by_imports(env) == self._env
        return is_plain and sys.platform == "linux"

    def fork(self, args, cwd, env, streams):
        """Returns the process ID."""
        args = [*map(os.fsdecode, args)]
        request = [args, os.path.abspath(cwd or "."), env]
        modules = _COMMANDS.get("".join(args[1:2]), _MEMBER)
        with self._lock:
            key = modules, next(self._seeds) if modules is _MEMBER else 0
            if key not in self._sockets:
                self._sockets[key] = self._start(modules)
            with _adopting_orphans():
                socket.send_fds(self._sockets[key], [json.dumps(request).encode()], streams)
                return int(self._sockets[key].recv(32))

    def _start(self, modules):
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        script = Path(__file__).with_name("fork_server.py")
        with theirs:
            command = [sys.executable, "-P", script, str(theirs.fileno()), *modules]
            # Python sets up its standard streams for what they are at its start.
            streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self.enter_context(
                subprocess.Popen(command, pass_fds=[theirs.fileno()], env=self._env, **streams)
            )
        return self.enter_context(ours)


@contextmanager
def fork_servers():
    global _servers
    try:
        with _ForkServers() as _servers:
            yield
    finally:
        _servers = None


class Popen(subprocess.Popen):
    """It takes no option that changes the new process, but for `cwd`, `env` and the streams."""

    def __init__(self, args, *, stdin, stdout, stderr, env, cwd=None, text=False):
        streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
        super().__init__(args, env=env, cwd=cwd, text=text, **streams)

    def _execute_child(self, *arguments):
        given = inspect.signature(super()._execute_child).bind(*arguments).arguments
        if not (_servers and _servers.can_fork(given["args"], given["env"])):
            super()._execute_child(*arguments)
            return
        streams = [given[name] for name in ("p2cread", "c2pwrite", "errwrite")]
        self.pid = _servers.fork(given["args"], given["cwd"], given["env"], streams)
        self._child_created = True
        names = ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite")
        self._close_pipe_fds(*(given[name] for name in names))


def run(args, *, env, stdin="", timeout_s, cwd=None):
    """Like `subprocess.run`, with all output captured as text."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with Popen(args, env=env, cwd=cwd, text=True, **pipes) as process:
        try:
            stdout, stderr = process.communicate(stdin, timeout_s)
        finally:
            process.kill()
    return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)
