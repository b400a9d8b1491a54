"""What is slow around the members for the whole of a run."""

import socket
from contextlib import ExitStack
from urllib.parse import urlsplit

from tests.harness.slow_disk import slow_syncs
from tests.harness.slow_dns import NEVER, SlowDns, host_of
from tests.integration.robustness.relays import Line

KINDS = ("syncs", "look-ups", "links")

_SYNC_DELAYS_S = (0.01, 0.05, 0.2)
_LOOK_UP_DELAYS_S = (0, 0.1, 1, 4)
_LINE = Line(round_trip_s=0.07, bytes_per_s=200_000)


class _Names(SlowDns):
    """The name of a member that is down is never answered, and those of the others often late."""

    def __init__(self, directory, rng):
        self.members, self._rng = {}, rng
        super().__init__(directory)
        self.configure("options timeout:5")

    def delay_s(self, name):
        member = self.members.get(name)
        return self._rng.choice(_LOOK_UP_DELAYS_S) if member and member.running else NEVER


class Surroundings(ExitStack):
    def __init__(self, kinds, directory, rng):
        super().__init__()
        self.line = _LINE if "links" in kinds else None
        self._slow_syncs, self._rng = "syncs" in kinds, rng
        self._names = self.enter_context(_Names(directory, rng)) if "look-ups" in kinds else None

    def surround(self, member):
        """It has a relay, and has not been started. Returns its peer URLs."""
        if self._slow_syncs:
            member.wrapper = slow_syncs(self._rng.choice(_SYNC_DELAYS_S))
        if not self._names:
            return [member.peer_url]
        address, host = urlsplit(member.peer_url).hostname, host_of(member)
        self._names.addresses[host], self._names.members[host] = address, member
        member.wrapper = [*self._names.wrapper, *member.wrapper]
        member.peer_url = member.peer_url.replace(address, host)
        # The relays know a member by the address that it dials from, which it takes from a URL of
        # its own. Nothing listens at this one, so its peers depend on its name.
        closed = self.enter_context(socket.socket())
        closed.bind((address, 0))
        return [member.peer_url, f"http://{address}:{closed.getsockname()[1]}"]
