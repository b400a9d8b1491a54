"""Plays one seed against one server, and writes down each request with its outcome.

What is sent depends only on the seed and on earlier answers. So two servers can be played at
once, each at its own pace, and are sent the same until the first answer that differs.
"""

import traceback
from contextlib import closing
from typing import NamedTuple

from petcd.api import errors
from petcd.api.methods import METHODS
from petcd.api.pb import rpc_pb2 as pb
from tests.integration.differential.answers import normalised
from tests.integration.differential.exceptions import exception_for, may_end_watches
from tests.integration.differential.requests import LONG_TTL_S, PASSWORDS, Requests
from tests.integration.differential.watches import Watches
from tests.integration.differential.wire import Wire
from tests.integration.differential.world import ROOT, Step, World

# Compactions come between rounds, when no watch is open: one that is catching up would race them.
_ROUND_REQUESTS = 400
_SIGN_IN_AGAIN = (errors.UserEmpty, errors.InvalidAuthToken, errors.AuthOldRevision)


class Line(NamedTuple):
    caller: str
    name: str
    request: bytes | None  # None for what a watch was sent later
    outcome: bytes | str  # a response, or an error

    def __str__(self):
        method, (*_, request, outcome) = METHODS[self.name], self
        request = "(earlier)" if request is None else method.request.FromString(request)
        outcome = outcome if isinstance(outcome, str) else method.response.FromString(outcome)
        return f"{self.name} as {self.caller}: {_flat(request)}\n  -> {_flat(outcome)}"


def _flat(message):
    return " ".join(str(message).split())[:3000]


def play(url, seed, count, jwt):
    with closing(Wire(url)) as wire:
        player = _Player(wire, seed, jwt)
        try:
            while player.sent < count:
                player.play_round()
        except Exception:
            # Most likely the result of a wrong answer, which the comparison will come to first.
            player.lines.append(Line(ROOT, "Watch.Watch", None, f"{url} {traceback.format_exc()}"))
        return player.lines


class _Player:
    def __init__(self, wire, seed, jwt):
        self.lines = []
        self.sent = 0
        self._wire = wire
        self._world = World(jwt)
        self._requests = Requests(seed, self._world)
        self._watches = {}

    def play_round(self):
        if not self._world.enabled and self._requests.odds(0.7):
            self._as_root("Auth.UserAdd", name=ROOT, password=PASSWORDS[0])
            self._as_root("Auth.UserGrantRole", user=ROOT, role=ROOT)
        for _ in range(_ROUND_REQUESTS):
            self._take(self._requests.next())
        self._finish_watches(list(self._watches))
        while self._requests.odds(0.7):
            self._take(self._requests.compaction())

    def _finish_watches(self, callers):
        for caller in callers:
            for response in self._watches.pop(caller).finish(self._world.revision):
                outcome = normalised(None, response).SerializeToString()
                self.lines.append(Line(caller, "Watch.Watch", None, outcome))

    def _as_root(self, name, /, **fields):
        self._take(Step(ROOT, name, METHODS[name].request(**fields)))

    def _take(self, step):
        world, (caller, name, request) = self._world, step
        if exception_for(step, world):
            return
        self._finish_watches([it for it in self._watches if may_end_watches(step, world, it)])
        self.sent += 1
        try:
            response = self._send(*step)
        except errors.EtcdError as error:
            outcome = f"{error.code.name}: {error.message}"
            self.lines.append(Line(caller, name, request.SerializeToString(), outcome))
            if isinstance(error, _SIGN_IN_AGAIN) and caller in world.passwords:
                login = pb.AuthenticateRequest(name=caller, password=world.passwords[caller])
                self._take(Step(caller, "Auth.Authenticate", login))
            return
        world.learn(name, request, response)
        # When it would end, or what it is called, is up to the server.
        if name == "Lease.LeaseGrant" and (request.TTL != LONG_TTL_S or not request.ID):
            self._discard(caller, response.ID)
        outcome = normalised(request, response).SerializeToString()
        self.lines.append(Line(caller, name, request.SerializeToString(), outcome))

    def _discard(self, caller, lease):
        try:
            self._send(caller, "Lease.LeaseRevoke", pb.LeaseRevokeRequest(ID=lease))
        except errors.LeaseNotFound:
            return

    def _send(self, caller, name, request):
        token = self._world.tokens.get(caller)
        if name != "Watch.Watch":
            return self._wire.ask(name, token, request)
        if caller not in self._watches:
            self._watches[caller] = Watches(self._wire.open(name, token))
        return self._watches[caller].create(request, self._world.compacted)
