"""Imports a command's modules once, and forks a `petcd` for each request. See forking.py.

usage: python -P fork_server.py SOCKET_FD MODULE...
"""

import gc
import importlib
import json
import os
import pkgutil
import socket
import sys

from petcd.cli.main import main

_MAX_REQUEST_BYTES = 1 << 20


def preload(name):
    """A module, or a package with its modules."""
    module = importlib.import_module(name)
    for found in pkgutil.iter_modules(getattr(module, "__path__", ())):
        importlib.import_module(f"{name}.{found.name}")


def fork_orphan():
    """Like `os.fork`, but the new process has lost its parent by the time that we know its ID."""
    read_end, write_end = os.pipe()
    with open(read_end, "rb") as reader, open(write_end, "wb", buffering=0) as writer:
        if parent := os.fork():
            assert os.waitpid(parent, 0)[1] == 0
            return int(reader.read1())
        if orphan := os.fork():
            writer.write(b"%d" % orphan)
            os._exit(0)
        return 0


def serve(requests):
    """Returns in each new process, once that is set up as its request says."""
    while True:
        text, streams, *_ = socket.recv_fds(requests, _MAX_REQUEST_BYTES, 3)
        if not text:
            sys.exit()
        if not (pid := fork_orphan()):
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
        for stream in streams:
            os.close(stream)
        if not pid:
            break
        requests.send(b"%d" % pid)
    sys.argv, cwd, env = json.loads(text)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)


if __name__ == "__main__":
    gc.disable()
    for name in sys.argv[2:]:
        preload(name)
    gc.freeze()
    gc.enable()
    assert len(os.listdir("/proc/self/task")) == 1, "an import began a thread, which a fork loses"
    with socket.socket(fileno=int(sys.argv[1])) as requests:
        serve(requests)
    sys.exit(main())
