"""Connections that can be cut, to petcd and to etcd alike."""

import os
import threading
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from tests.integration.robustness.relays import Relays


class Wires(Relays):
    """Knows a member by the process that dialled, since etcd 3.5 cannot choose its address.

    A caller that is no member is None.
    """

    def __init__(self, members=()):
        super().__init__()
        self._members = members

    def _accept(self, listener, name, port):
        with listener, suppress(OSError):
            while True:
                near, (_, source_port) = listener.accept()
                ends = (self._caller(source_port), name)
                threading.Thread(target=self._carry, args=(near, ends, port), daemon=True).start()

    def _caller(self, source_port):
        rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
        sockets = {f"socket:[{row[9]}]" for row in rows if row[1].endswith(f":{source_port:04X}")}
        running = (member for member in self._members if member.running)
        return next((member.name for member in running if sockets & _open_files(member)), None)


def _open_files(member):
    found = set()
    with suppress(OSError):
        for descriptor in Path(f"/proc/{member.process.pid}/fd").iterdir():
            with suppress(OSError):
                found.add(os.readlink(descriptor))
    return found


class Peers:
    """Leads the peer connections of a cluster, which has yet to start, through relays."""

    def __init__(self, cluster):
        self._cluster, self._wires, self._cut = cluster, Wires(cluster.members), []
        self._wires.lead_to_all(cluster)
        self.close = self._wires.close

    def isolate(self, member):
        """Clients still reach it."""
        outward = [(member.name, other.name) for other in self._cluster if other is not member]
        self._cut = outward + [pair[::-1] for pair in outward]
        self._wires.cut(self._cut)

    def mend(self):
        self._wires.mend(self._cut, reset=True)
        self._cut = []


class Door:
    """Another endpoint for a member."""

    _ANSWERS = (("door", None),)

    def __init__(self, member):
        self._wires = Wires()
        self.url = self._wires.add("door", urlsplit(member.client_url).port)
        self.close = self._wires.close

    def hold_answers(self):
        """Requests still arrive."""
        self._wires.cut(self._ANSWERS)

    def hang_up(self):
        """What was held is lost, and new connections work."""
        self._wires.mend(self._ANSWERS, reset=True)
