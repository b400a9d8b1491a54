"""The cluster under test, and the one door through which every call to it is recorded."""

import itertools
import time

from petcd.api.errors import EtcdError
from petcd.api.methods import METHODS
from tests.harness.cluster import Cluster
from tests.harness.messages import build
from tests.harness.waiting import eventually
from tests.integration.robustness.history import Call, Fault, pack
from tests.integration.robustness.relays import Relays
from tests.integration.robustness.surroundings import Surroundings

FLAGS = {
    # Short, so that a fault of a second brings an election, and a member that was away a snapshot.
    "election-timeout": 500,
    "snapshot-count": 40,
    "snapshot-catchup-entries": 10,
    "watch-progress-notify-interval": "500ms",
    "strict-reconfig-check": "false",
    "feature-gates": "SetMemberLocalAddr=true",
}
# An election takes two syncs and two round trips.
_SLOW_FLAGS = {"election-timeout": 1000}
# Giving up is only an unknown outcome.
CALL_TIMEOUT_S = 1
# Only turns a hang into a failure, on a machine that is busy with other things too.
RECOVERY_S = 180


class Stage(Cluster):
    def __init__(self, directory, recorder, rng, *, size=3, slow=(), **options):
        """`slow` has some of `surroundings.KINDS`."""
        self.recorder = recorder
        self.least_voters = size
        self._surroundings = Surroundings(slow, directory, rng)
        self.relays = Relays(self._surroundings.line)
        self.peer_urls = {}
        #: The highest revision that a watch of all keys has reported.
        self.witnessed = 1
        #: Those that a fault has ended, and not yet started again.
        self.stopped = set()
        self.serial_numbers = itertools.count(1)
        #: A client of each member that gives up soon.
        self.impatient = {}
        self._began_s = time.monotonic()
        super().__init__(directory, size, flags=FLAGS | (_SLOW_FLAGS if slow else {}), **options)
        for member in self:
            member.flags["initial-cluster"] = self.initial_cluster(self.members)
        #: Replaced, never changed: other threads read it.
        self.voters = tuple(self.members)

    def __exit__(self, *_):
        super().__exit__()
        self.relays.close()
        self._surroundings.close()

    def new_member(self):
        member = super().new_member()
        self.relays.lead_to(member)
        self.peer_urls[member] = self._surroundings.surround(member)
        member.flags["initial-advertise-peer-urls"] = ",".join(self.peer_urls[member])
        self.impatient[member] = member.connect(timeout_s=CALL_TIMEOUT_S)
        return member

    def initial_cluster(self, members):
        return ",".join(f"{m.name}={url}" for m in members for url in self.peer_urls[m])

    def now_s(self):
        return time.monotonic() - self._began_s

    def note(self, kind, member):
        self.recorder.add(Fault(kind, member.name, self.now_s()))

    def call(self, member, method, /, **fields):
        """The response, or None after any error."""
        sent = pack(build(METHODS[method].request, **fields))
        began_s = self.now_s()
        try:
            response = self.impatient[member].call(method, **fields)
            outcome = ("OK", pack(response))
        except EtcdError as error:
            response, outcome = None, (error.code.name, error.message)
        self.recorder.add(Call(member.name, method, began_s, self.now_s(), sent, *outcome))
        return response

    def until(self, check):
        """`eventually`, but a member that ends of its own accord fails the run at once."""

        def attempt():
            for member in self.voters:
                status = member.process.poll()
                assert member in self.stopped or status is None, (
                    f"{member} exited with {status}:\n{member.log()[-4000:]}"
                )
            return check()

        return eventually(attempt, despite=EtcdError, timeout_s=RECOVERY_S)
