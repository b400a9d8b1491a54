"""/version, /health, /livez and /readyz, and gRPC's own health check."""

import json
from collections.abc import Callable
from http import HTTPStatus

from petcd import ETCD_VERSION
from petcd.api import errors
from petcd.api.pb import health_pb2, rpc_pb2
from petcd.formats import v2_nodes
from petcd.net.call import Call, HttpHandler, HttpRequest, HttpResponse, Respond, Stream
from petcd.node.read_index import ReadIndex
from petcd.node.replica import Replica
from petcd.node.stats import Stats
from petcd.services.rpc.maintenance import ETCD_MINOR_VERSION
from petcd.state.mvcc import history
from petcd.state.waiter import Callbacks

_NOT_STARTED = "the member has not started to serve clients"
_SEEDING = "the standby is still seeding"

# A check calls back with why it failed, or with None.
_Verdict = Callable[[str | None], None]
_Check = Callable[[_Verdict], None]


def _json(status: HTTPStatus, **fields: str) -> HttpResponse:
    body = json.dumps(fields, separators=(",", ":")).encode()
    return HttpResponse(status, body, "application/json")


def health_response(reason: str | None) -> HttpResponse:
    """The answer to /health, which is healthy if there is no `reason`."""
    status = HTTPStatus.SERVICE_UNAVAILABLE if reason else HTTPStatus.OK
    return _json(status, health="false" if reason else "true", reason=reason or "")


def _get_only(handler: HttpHandler) -> HttpHandler:
    def guarded(request: HttpRequest, respond: Respond) -> None:
        if request.method == "GET":
            handler(request, respond)
        else:
            status = HTTPStatus.METHOD_NOT_ALLOWED
            respond(HttpResponse(status, b"Method Not Allowed\n", headers={"Allow": "GET"}))

    return guarded


class Health:
    def __init__(
        self,
        replica: Replica,
        read_index: ReadIndex,
        stats: Stats,
        standby_problem: Callable[[], str],
    ) -> None:
        self._standby_problem = standby_problem
        self._replica = replica
        self._read_index = read_index
        self._stats = stats

    @staticmethod
    def while_starting() -> dict[str, HttpHandler]:
        """Routes that say alive but not ready, so that no probe kills a recovering member."""
        routes: dict[str, HttpHandler] = {
            "/livez": _probe({}),
            "/readyz": _probe({"serializable_read": lambda verdict: verdict(_NOT_STARTED)}),
            "/health": lambda _, respond: respond(health_response("RAFT NO LEADER")),
        }
        return {path: _get_only(handler) for path, handler in routes.items()}

    def routes(self, *, is_standby: bool) -> dict[str, HttpHandler]:
        routes: dict[str, HttpHandler] = {"/version": self._version, "/health": self._health}
        probes: dict[str, dict[str, _Check]] = {
            "/livez": {"serializable_read": self._serializable_read},
            "/readyz": {
                "data_corruption": self._data_corruption,
                "serializable_read": self._serializable_read,
                "linearizable_read": self._linearizable_read,
                "non_learner": self._non_learner,
            },
        }
        if is_standby:
            probes["/readyz"]["standby_seeded"] = self._standby_seeded
        for path, checks in probes.items():
            counted = {name: self._counted(path[1:], name, it) for name, it in checks.items()}
            routes[path] = _probe(counted)
            routes |= {f"{path}/{name}": _probe({name: check}) for name, check in counted.items()}
        return {path: _get_only(handler) for path, handler in routes.items()}

    def _counted(self, probe: str, name: str, check: _Check) -> _Check:
        def run(verdict: _Verdict) -> None:
            def count(why: str | None) -> None:
                self._stats.checks[probe, name, not why] += 1
                self._stats.last_checks[probe, name] = not why
                verdict(why)

            check(count)

        return run

    def _version(self, _: HttpRequest, respond: Respond) -> None:
        minor = ETCD_MINOR_VERSION
        respond(_json(HTTPStatus.OK, etcdserver=ETCD_VERSION, etcdcluster=minor, storage=minor))

    def _health(self, request: HttpRequest, respond: Respond) -> None:
        def conclude(reason: str | None) -> None:
            self._stats.health[not reason] += 1
            respond(health_response(reason))

        raised = map(rpc_pb2.AlarmType.Name, sorted(self._replica.machine.membership.alarm_types))
        alarms = [name for name in raised if name not in request.query.get("exclude", [])]
        if alarms:
            conclude(f"ALARM {alarms[0]}")
        elif request.query.get("serializable") == ["true"]:
            self._serializable_read(conclude)
        elif self._replica.machine.standby.is_seeding:
            conclude(f"STANDBY {_SEEDING}")
        elif self._replica.machine.standby.relays and (problem := self._standby_problem()):
            conclude(f"STANDBY {problem}")
        elif not self._replica.raft.leader:
            conclude("RAFT NO LEADER")
        else:
            self._linearizable_read(lambda why: conclude(why and f"RANGE ERROR:{why}"))

    def _serializable_read(self, verdict: _Verdict) -> None:
        """Makes a read that reaches the database. If that fails, the member stops."""
        store = self._replica.machine.store
        history.record_at(store.buffer, b"\0", store.revision)
        verdict(None)

    def _linearizable_read(self, verdict: _Verdict) -> None:
        if not self._replica.raft.leader:
            verdict(errors.NoLeader.message)
        elif not self._replica.has_published:
            verdict(_NOT_STARTED)
        else:
            waiter = Callbacks(fail=lambda error: verdict(error.message))
            self._read_index.submit(lambda *_: verdict(None), waiter, None)

    def _data_corruption(self, verdict: _Verdict) -> None:
        corrupt = rpc_pb2.CORRUPT in self._replica.machine.membership.alarm_types
        verdict("alarm activated: CORRUPT" if corrupt else None)

    def _standby_seeded(self, verdict: _Verdict) -> None:
        verdict(_SEEDING if self._replica.machine.standby.is_seeding else None)

    def _non_learner(self, verdict: _Verdict) -> None:
        verdict("not supported for learner" if self._replica.is_learner else None)


def _probe(checks: dict[str, _Check]) -> HttpHandler:
    def handler(request: HttpRequest, respond: Respond) -> None:
        pending = [name for name in checks if name not in request.query.get("exclude", [])]
        results: dict[str, str | None] = {}

        def advance() -> None:
            if not pending:
                respond(_report(results, verbose="verbose" in request.query))
                return
            name = pending.pop(0)

            def verdict(why: str | None) -> None:
                results[name] = why
                advance()

            checks[name](verdict)

        advance()

    return handler


def _report(results: dict[str, str | None], *, verbose: bool) -> HttpResponse:
    lines = "".join(
        f"[-]{name} failed: {why}\n" if why else f"[+]{name} ok\n" for name, why in results.items()
    )
    if any(results.values()):
        return HttpResponse(HTTPStatus.SERVICE_UNAVAILABLE, lines.encode())
    return HttpResponse(HTTPStatus.OK, ((lines if verbose else "") + "ok\n").encode())


def _serving_status(service: str) -> health_pb2.HealthCheckResponse:
    response = health_pb2.HealthCheckResponse
    return response(status=response.SERVICE_UNKNOWN if service else response.SERVING)


def check(call: Call, encoded: bytes, *, serves_v2: bool) -> None:
    service = health_pb2.HealthCheckRequest.FromString(encoded).service
    response = _serving_status(service)
    if service == v2_nodes.HEALTH_SERVICE:
        response.status = response.SERVING if serves_v2 else response.NOT_SERVING
    elif response.status != response.SERVING:
        raise errors.Status(errors.Code.NOT_FOUND, "unknown service")
    call.reply(response.SerializeToString())


class StatusStream(Stream):
    """Health.Watch. A member that answers at all is serving, so the status never changes."""

    def __init__(self, call: Call) -> None:
        self._call = call

    def on_message(self, message: bytes) -> None:
        service = health_pb2.HealthCheckRequest.FromString(message).service
        self._call.send(_serving_status(service).SerializeToString())
