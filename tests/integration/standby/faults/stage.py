"""Three members on each side, with a slow link between the sides. To clients it is one `Stage`."""

import itertools
import time
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

from petcd.api.errors import EtcdError
from petcd.api.pb.standby_pb2 import State
from tests.harness.binaries import ETCD
from tests.harness.cluster import Cluster
from tests.integration.robustness import stage
from tests.integration.robustness.relays import OWN_ADDRESSES, Line, Relays

_FLAGS = {"watch-progress-notify-interval": "500ms"}


class PairStage(ExitStack):
    def __init__(self, directory, recorder, source_binary, round_trip_s, source_flags=()):
        """Each state of a promotion lasts a few round trips, so a fault can be aimed at it."""
        super().__init__()
        self.recorder = recorder
        self.witnessed = 1
        self.stopped = set()
        self.serial_numbers = itertools.count(1)
        self._began_s = time.monotonic()
        self._links = Relays(Line(round_trip_s, bytes_per_s=1e6))
        self.callback(self._links.close)
        self._peer_relays = {}
        # etcd 3.5 cannot be told which address to dial its peers from.
        flags = dict(source_flags) | ({} if source_binary == ETCD else OWN_ADDRESSES)
        self.source = self._side(directory / "source", binary=source_binary, flags=_FLAGS | flags)
        self.standby = self._side(directory / "standby", flags=_FLAGS | OWN_ADDRESSES)
        for member in self.standby:
            ports = (urlsplit(it.client_url).port for it in self.source)
            member.flags["standby-of"] = ",".join(self._links.add(member.name, it) for it in ports)
        self.voters = tuple(itertools.chain(*zip(self.source, self.standby, strict=True)))
        self.impatient = {it: it.connect(timeout_s=stage.CALL_TIMEOUT_S) for it in self.voters}

    def _side(self, directory, **options):
        relays = Relays()
        self.callback(relays.close)
        side = self.enter_context(Cluster(directory, 3, **options))
        for member in side:
            member.name = member.flags["name"] = f"{directory.name}-{member.name}"
            self._peer_relays[member] = relays
        return relays.lead_to_all(side)

    now_s = stage.Stage.now_s
    note = stage.Stage.note
    call = stage.Stage.call
    until = stage.Stage.until

    def leader(self, side):
        return self.until(side.leader)

    def state_at(self, member):
        """From its log, since Standby.Status waits for a round trip to the source."""
        changes = member.logged("standby state changed")
        return State.Value(changes[-1]["state"].upper()) if changes else None

    def status(self):
        for member in self.standby.running:
            try:
                self.impatient[member].members()
                return self.impatient[member].call("Standby.Status")
            except EtcdError:
                continue
        return None

    @contextmanager
    def parted(self, members, *, reset):
        """These members of the standby cannot reach the source."""
        pairs = [(None, it.name)[::way] for it in members for way in (1, -1)]
        self._links.cut(pairs)
        try:
            yield
        finally:
            self._links.mend(pairs, reset=reset)

    @contextmanager
    def isolated(self, member, *, reset):
        """Of etcd 3.5, whose dialling has no name, this cuts only what it sends to its peers."""
        others = [None, *(it.name for it in self.voters if it is not member)]
        pairs = [(member.name, it)[::way] for it in others for way in (1, -1)]
        self._peer_relays[member].cut(pairs)
        try:
            yield
        finally:
            self._peer_relays[member].mend(pairs, reset=reset)
