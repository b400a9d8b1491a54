"""What all simulated clients share: the members that they can reach, and their open calls."""

from petcd.api import errors
from tests.simulation.calls import Call
from tests.simulation.checks import Check
from tests.simulation.history import History

UNKNOWN_OUTCOMES = (
    errors.Timeout,
    errors.TimeoutDueToLeaderFail,
    errors.TimeoutDueToConnectionLost,
)
# The last two come from a member whose view of auth is behind.
_REFUSALS = (
    errors.NotSupportedForLearner,
    errors.Stopped,
    errors.AuthOldRevision,
    errors.UserEmpty,
)
ROOT = {"common_name": "root"}


class Clients:
    def __init__(self, cluster):
        self.cluster = cluster
        self.clock = cluster.clock
        self.rng = cluster.clock.rng
        self.history = History(cluster.clock)
        self.stopped = False
        self._calls = []

    def serving(self):
        return [
            host for host in self.cluster.running() if host.node.may_serve and not host.lost_disk
        ]

    def repeat(self, pause_s, action):
        """Calls `action(host)` after each `pause_s()`, until the clients are stopped."""

        def again():
            if not self.stopped:
                self.clock.after(pause_s(), again)
                if hosts := self.serving():
                    action(self.rng.choice(hosts))

        self.clock.after(pause_s(), again)

    def leaves_doubt(self, error):
        return isinstance(error, UNKNOWN_OUTCOMES)

    def call(self, host, name, request, answered, refused=None, expected=(), identity=ROOT):
        """`refused(error)` hears of the errors that say that the request had no effect."""

        def failed(error):
            if not self.leaves_doubt(error):
                known = isinstance(error, _REFUSALS + expected)
                Check.ERRORS.require(known, "%s failed with %r", name, error)
                if refused:
                    refused(error)

        self._calls.append(Call(host, name, request, answered, failed, **identity))
        return self._calls[-1]

    def administer(self, host, name, request):
        """For a request that may not fit the state of the cluster, so that any error is allowed."""
        return self.call(host, name, request, lambda _: None, expected=(errors.EtcdError,))

    def unanswered(self):
        self._calls = [call for call in self._calls if call.alive]
        return self._calls
