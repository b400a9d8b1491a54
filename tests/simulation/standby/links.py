"""The connections from one cluster to the client ports of another: `Dialer` and `Link`, faked.

A cut holds messages back, as TCP does. A request that is on its way arrives even if its connection
has broken or its sender has died meanwhile, and now and then it arrives seconds late.
"""

from collections import deque
from functools import partial

from petcd.api import errors
from petcd.api.methods import METHODS
from petcd.api.outbound import Broken, NotSent
from petcd.revisions.errors import Unreachable
from tests.simulation.calls import Call
from tests.simulation.clients import ROOT

_NAMES = {method.path: name for name, method in METHODS.items()}
_CONNECT_TIMEOUT_S = 3
_LOOK_EVERY_S = 0.25


class Links:
    def __init__(self, clock, reached):
        self.clock = clock
        self.reached = reached
        # By client URL.
        self.hosts = {}
        # Each holds the IDs of the members that it parts from the other cluster.
        self.cuts = []
        self.delay_s = 0.001
        # A connection that carries a watch takes this much longer, as when it has a backlog.
        self.backlog_s = 0.0
        # The odds that a request comes late, and that a connection breaks in place of an answer.
        self.late_requests = self.lost_answers = 0.0
        self.open = []
        self._look()

    def is_cut(self, one, other):
        return any(one.id in ids or other.id in ids for ids in self.cuts)

    def travel_s(self):
        return self.clock.rng.expovariate(1 / self.delay_s)

    def happens(self, odds):
        return odds and self.clock.rng.random() < odds

    def _look(self):
        self.clock.after(_LOOK_EVERY_S, self._look)
        for link in self.open:
            link.look()
        self.open = [it for it in self.open if it.is_in_use]


class Dialer:
    """One member's, from a start to a stop. Its certificate names root."""

    def __init__(self, links, host):
        self._links = links
        self._host = host
        self._runtime = host.runtime

    def credentials(self):
        return None

    def dial(self, endpoint, linked):
        links, runtime = self._links, self._runtime

        def connect():
            remote = links.hosts[endpoint]
            if links.is_cut(self._host, remote):
                late = Unreachable("no connection was made in time")
                runtime.later(_CONNECT_TIMEOUT_S, lambda: linked.fail(late))
            elif not (remote.running and remote.node.may_serve and remote.standby.may_serve):
                linked.fail(Unreachable("connection refused"))
            elif not linked.done:
                linked.reply(_Link(links, self._host, remote))

        runtime.later(2 * links.travel_s(), connect)


class _Direction:
    """Delivers in order, each message as a step of the member that receives it."""

    def __init__(self, link, runtime):
        self._link = link
        self._runtime = runtime
        self.held = deque()
        self._last_s = 0.0

    def send(self, arrive):
        self.held.append(arrive)
        self.flush()

    def flush(self):
        links = self._link.links
        while self.held and not links.is_cut(self._link.host, self._link.remote):
            now_s = links.clock.now_s
            # A paused member takes steps that are due together in the order they were made.
            travel_s = links.travel_s() + links.backlog_s * self._link.has_watch
            self._last_s = max(self._last_s + 1e-7, now_s + travel_s)
            links.clock.after(self._last_s - now_s, self.held.popleft(), self._runtime)


class _Link:
    def __init__(self, links, host, remote):
        self.links, self.host, self.remote = links, host, remote
        self.runtime, self.remote_runtime = host.runtime, remote.runtime
        self.there, self.back = _Direction(self, remote.runtime), _Direction(self, host.runtime)
        self.usable, self.has_watch = True, False
        self.calls = []
        links.open.append(self)

    @property
    def is_in_use(self):
        return self.usable or self.calls or self.there.held

    def start(self, path, requests, metadata, receiver):
        call = _OutboundCall(self, receiver)
        if self.usable:
            self.calls.append(call)
            self.has_watch |= _NAMES[path] == "Watch.Watch"
            call.send(_NAMES[path], list(requests), dict(metadata))
        else:
            self.runtime.soon(lambda: receiver.on_end(NotSent("the connection is closed")))
        return call

    def close(self):
        # The garbage collector closes what a dead member has left, at a time that no seed decides.
        if self.runtime.running:
            self.usable = False

    def look(self):
        self.there.flush()
        self.back.flush()
        has_died = not (self.runtime.running and self.remote_runtime.running)
        if has_died and not self.links.is_cut(self.host, self.remote):
            self.reset()

    def reset(self):
        self.usable = False
        for call in list(self.calls):
            call.abandon()
            self.runtime.soon(partial(call.receiver.on_end, Broken("the connection was reset")))


class _OutboundCall:
    def __init__(self, link, receiver):
        self.receiver = receiver
        self._link = link
        self._served = None

    @property
    def _is_open(self):
        return self in self._link.calls

    def send(self, name, requests, metadata):
        link, links = self._link, self._link.links

        def arrive():
            first, *rest = map(METHODS[name].request.FromString, requests)
            self._served = _ServedCall(self, link.remote, name, first, metadata)
            for request in rest:
                self._served.write(request)
            self._served.half_close()
            if not self._is_open:
                link.remote_runtime.later(links.travel_s(), self._stop_serving)

        if links.happens(links.late_requests):
            links.reached["link: a request comes late"] += 1
            links.clock.after(links.clock.rng.uniform(0, 4), arrive, link.remote_runtime)
        else:
            link.there.send(arrive)

    def on_message(self, message):
        link, links = self._link, self._link.links
        if self._is_open and links.happens(links.lost_answers):
            links.reached["link: an answer is lost"] += 1
            link.reset()
        elif self._is_open:
            link.back.send(lambda: self._is_open and self.receiver.on_message(message))

    def on_end(self, error):
        def arrive():
            if self._is_open:
                self._link.calls.remove(self)
                self.receiver.on_end(error and errors.from_status(error.code, error.message))

        self._link.back.send(arrive)

    def resume(self):
        """No receiver is ever congested by so little data."""

    def cancel(self):
        if self._link.runtime.running and self._is_open:
            self.abandon()

    def abandon(self):
        self._link.calls.remove(self)
        self._link.there.send(self._stop_serving)

    def _stop_serving(self):
        if self._served:
            self._served.finish()


class _ServedCall(Call):
    def __init__(self, outbound, host, name, request, metadata):
        self._outbound = outbound
        super().__init__(host, name, request, metadata=metadata, **ROOT)

    def half_close(self):
        self._enter(lambda: self._stream and self._stream.on_half_close())

    def send(self, message):
        if not self.ended:
            self._outbound.on_message(bytes(message))

    def finish(self):
        if not self.ended:
            self._outbound.on_end(self.error)
        super().finish()
