"""The clients of a pair. They use both sides at once, as if they had moved over only in part."""

import itertools
from collections import defaultdict

from petcd.api import errors
from petcd.api.pb import rpc_pb2 as pb
from tests.simulation.checks import Check
from tests.simulation.clients import ROOT, Clients
from tests.simulation.traffic.auth import Auth
from tests.simulation.traffic.keys import EVERYTHING, KEYS
from tests.simulation.traffic.watches import Watch, Watches

_FENCED = (errors.Corrupt, errors.NoSpace)
LASTING_TTL_S = 1000


def may_serve(host):
    return host.node.may_serve and host.standby.may_serve


class PairClients(Clients):
    def serving(self):
        pair = self.cluster
        return [it for it in pair.running() if may_serve(it) and not pair.is_retired(it)]

    def leaves_doubt(self, error):
        return error.code is errors.Code.UNAVAILABLE

    def call(self, host, name, request, answered, refused=None, expected=(), identity=ROOT):
        def heard(then, outcome):
            # The fence lets changes of users through, and a promotion may have missed one.
            is_void = name.startswith("Auth.") and host.node.machine.standby.fenced_by
            if then and not is_void:
                then(outcome)

        if name == "Auth.Authenticate" and not host.node.machine.auth.enabled:
            # A new standby has no users yet.
            expected = (*expected, errors.AuthNotEnabled)
        return super().call(
            *(host, name, request),
            lambda response: heard(answered, response),
            lambda error: heard(refused, error),
            (*expected, *_FENCED),
            identity,
        )


class Stragglers:
    """Clients that nobody has moved, which go on writing to a source that was taken over from."""

    def __init__(self, clients, keys):
        self._clients = clients
        self._keys = keys
        self._names = itertools.count()
        clients.repeat(lambda: clients.rng.expovariate(8), self._act)

    def _fence_again(self, host):
        """A promotion's request for the fence may arrive when the roles have long been swapped."""
        tag = host.node.machine.standby.record.demoted_by
        if tag and self._clients.rng.random() < 0.1:
            late = pb.AlarmRequest(action="ACTIVATE", memberID=tag, alarm="CORRUPT")
            self._clients.administer(host, "Maintenance.Alarm", late)

    def _act(self, serving):
        self._fence_again(serving)
        clients, pair = self._clients, self._clients.cluster
        hosts = [it for it in pair.running() if may_serve(it) and pair.is_retired(it)]
        if not hosts or pair.secondary.is_target:
            return
        host, switches = clients.rng.choice(hosts), pair.switches

        def written():
            took_it = pair.is_retired(host) and pair.switches == switches
            Check.ONE_WRITER.require(not took_it, "%x took a write after the promotion", host.id)

        def refused(_):
            pair.reached["fence: a straggler is refused"] += 1

        if clients.rng.random() < 0.1:
            request = pb.AuthRoleAddRequest(name=f"straggler-{next(self._names)}")
            clients.administer(host, "Auth.RoleAdd", request)
        else:
            self._keys.put(host, clients.rng.choice(KEYS), then=written, refused=refused)


class LastingLeases:
    """Leases without keys, of which no watch tells. They outlast the run unless revoked."""

    def __init__(self, clients):
        self._clients = clients
        self._ids = itertools.count(1)
        self._held, self._revoked = [], []
        clients.repeat(lambda: clients.rng.expovariate(2), self._act)

    def _act(self, host):
        clients = self._clients
        if self._held and clients.rng.random() < 0.4:
            lease = self._held.pop(clients.rng.randrange(len(self._held)))
            request = pb.LeaseRevokeRequest(ID=lease)
            clients.call(host, "Lease.LeaseRevoke", request, lambda _: self._revoked.append(lease))
        else:
            request = pb.LeaseGrantRequest(ID=next(self._ids), TTL=LASTING_TTL_S)
            clients.call(host, "Lease.LeaseGrant", request, lambda it: self._held.append(it.ID))

    def verify(self, host):
        listed = {
            it.ID for it in host.call("Lease.LeaseLeases", pb.LeaseLeasesRequest(), **ROOT).leases
        }
        Check.LEASES.require(listed >= {*self._held}, "%s were lost", {*self._held} - listed)
        Check.LEASES.require(listed.isdisjoint(self._revoked), "a revoked lease came back")


class PairAuth(Auth):
    # A change of users aborts a promotion, so there are fewer.
    weights = (20, 6, 1.5, 0.5, 1)

    def __init__(self, clients, keys):
        super().__init__(clients, keys)
        self._by_cluster = defaultdict(list)

    def _tokens_for(self, host):
        """A token is good only on the side that issued it."""
        return self._by_cluster[host.node.replica.local.cluster_id]

    def _may_be_behind(self, host):
        """A standby that cannot ask its source goes by its own copies. The token must not work."""
        return host.node.machine.standby.relays or host.node.machine.standby.record.was_promoted


class MovingWatches(Watches):
    """Adds watchers that resume, each time on any member of either side."""

    def __init__(self, clients):
        super().__init__(clients)
        self._moving = {}
        clients.repeat(lambda: clients.rng.expovariate(3), self._move)

    def _move(self, host):
        whole = self._rng.random() < 0.5
        last = self._moving.get(whole)
        request = pb.WatchCreateRequest(
            **(EVERYTHING if whole else {"key": KEYS[0]}), prev_kv=True, progress_notify=True
        )
        request.start_revision = self._clients.history.floor + 1
        if last and not last.was_compacted:
            request.start_revision = last.through + 1
            last.call.finish()
        self._moving[whole] = Watch(self._clients.history, host, request)
        self._all.append(self._moving[whole])
