"""/v2/keys."""

from http import HTTPStatus

from petcd.api import errors
from petcd.api.pb.rpc_pb2 import RangeRequest
from petcd.api.span import Span
from petcd.config.durations import NS_PER_S
from petcd.formats import v2_nodes
from petcd.formats.v2_nodes import Action
from petcd.services.v2 import form, plans
from petcd.services.v2.commit import commit
from petcd.services.v2.errors import KeysError
from petcd.services.v2.exchange import Exchange, to_json
from petcd.services.v2.form import KeysRequest
from petcd.services.v2.nodes import Event
from petcd.services.v2.plans import Plan, Planner
from petcd.services.v2.session import Backend, Session, UserCall
from petcd.services.v2.stats import StoreCounts
from petcd.services.v2.tree import EFFORT_PER_NODE, Listing, Tree, covers
from petcd.services.v2.waits import EventLines, Turns, Wait
from petcd.state.auth.rights import Rights

# A POST that others have overtaken skips numbers, twice as many each time, up to 2 to this power.
_MAX_SKIP_BITS = 12


class Keys:
    def __init__(self, backend: Backend, counts: StoreCounts, timeout_s: float) -> None:
        self._backend = backend
        self._replica = backend.replica
        self._counts = counts
        self._timeout_s = timeout_s
        self._lines = EventLines()
        self._turns = Turns(backend.runtime)
        # The highest number that this member has proposed for an in-order key.
        self._last_number = 0

    async def serve(self, exchange: Exchange) -> None:
        request = form.parse(exchange.request)
        if request.wait:
            await exchange.session.signed_in(lambda: self._wait(exchange, request))
        elif _is_read(request):
            with self._counts.counting(Action.GET):
                await exchange.session.signed_in(lambda: self._get(exchange, request))
        else:
            with self._counts.counting(plans.action_of(request)):
                event = await exchange.session.signed_in(
                    lambda: self._write(exchange.session, request)
                )
            status, parts = self._report(exchange, request, event)
            # Only `parts` count against the memory budget while the client reads.
            del event
            await exchange.respond_in_parts(status, parts, applied=True)

    async def _admit(self, session: Session, request: KeysRequest, *, linearizable: bool) -> Tree:
        """A Range as the user passes every guard, and brings this member up to date if need be."""
        probe = RangeRequest(key=request.key, count_only=True, serializable=not linearizable)
        await session.call("KV.Range", probe)
        _require_rights(session, request)
        return Tree.now(self._replica)

    def _add_headers(self, exchange: Exchange, index: int) -> None:
        raft = self._replica.raft
        exchange.add_headers(
            {"X-Etcd-Index": index, "X-Raft-Index": raft.log.commit, "X-Raft-Term": raft.term}
        )

    async def _get(self, exchange: Exchange, request: KeysRequest) -> None:
        session = exchange.session
        tree = await self._admit(session, request, linearizable=request.quorum)
        node = tree.require(request.key, session.rights().read)
        listing = Listing(tree, self._backend.now_ns, recursive=request.recursive).of(node)
        # Its value must not stay in memory while the client reads.
        del node

        def effort() -> int:
            return EFFORT_PER_NODE * tree.store.count(Span.under(request.key), tree.revision)

        header_bytes, call = len(self._replica.header()), UserCall(session)
        self._backend.long_reads.serve(call, listing, effort, tree.revision)
        parts: list[bytes] = await call
        parts[0] = parts[0][header_bytes:]
        self._add_headers(exchange, tree.revision)
        await exchange.respond_in_parts(HTTPStatus.OK, parts, applied=False)

    async def _wait(self, exchange: Exchange, request: KeysRequest) -> None:
        tree = await self._admit(exchange.session, request, linearizable=request.quorum)
        self._add_headers(exchange, tree.revision)
        self._counts.watchers += 1
        try:
            await Wait(exchange, request, self._lines, self._turns).run(tree)
        finally:
            self._counts.watchers -= 1

    async def _write(self, session: Session, request: KeysRequest) -> Event:
        """Plans on this member's tree, which may be behind: the Txn finds that out.

        A refusal has no Txn, so it counts only if it is planned after a linearizable read.
        """
        backend, conflicts, linearizable = self._backend, 0, False
        deadline_s = backend.runtime.now_s() + self._timeout_s

        def check() -> None:
            _require_rights(session, request)

        while backend.runtime.now_s() < deadline_s:
            tree = await self._admit(session, request, linearizable=linearizable)
            try:
                plan = self._plan(tree, request, session.rights(), conflicts)
            except KeysError:
                if linearizable:
                    raise
            else:
                payer = backend.access.sharing_user(UserCall(session))
                if event := await commit(backend, plan, check, payer):
                    return event
                conflicts += 1
            linearizable = True
        raise errors.Timeout

    def _plan(self, tree: Tree, request: KeysRequest, rights: Rights, conflicts: int) -> Plan:
        expiration_ns = 0
        if request.ttl_s is not None:
            expiration_ns = self._backend.now_ns + request.ttl_s * NS_PER_S
        planner = Planner(
            tree, request, min(expiration_ns, v2_nodes.MAX_EXPIRATION_NS), rights.read
        )
        if request.method != "POST":
            return planner.at(request.key)
        skipped = (1 << min(conflicts, _MAX_SKIP_BITS)) - 1
        plan, self._last_number = planner.in_order(self._last_number + 1, skipped)
        return plan

    def _report(
        self, exchange: Exchange, request: KeysRequest, event: Event
    ) -> tuple[int, list[bytes]]:
        document = event.document(self._backend.now_ns)
        if request.no_value_on_success and event.node:
            document = {"action": event.action}
        self._add_headers(exchange, event.index)
        status = HTTPStatus.CREATED if event.creates else HTTPStatus.OK
        return status, [to_json(document), b"\n"]


def _is_read(request: KeysRequest) -> bool:
    return request.method in ("GET", "HEAD")


def _require_rights(session: Session, request: KeysRequest) -> None:
    """Any request may list or remove what is below its node, and a write shows the old value."""
    rights = session.rights()
    needed = [rights.read] if _is_read(request) else [rights.read, rights.write]
    if not all(covers(it, request.key) for it in needed):
        raise errors.PermissionDenied
