"""GET with `wait`: a v3 watch that is made as the user, so it ends with the user's right."""

from collections import deque
from collections.abc import Iterator
from http import HTTPStatus

from petcd.api import errors
from petcd.api.pb import kv_pb2
from petcd.api.pb.rpc_pb2 import WatchCreateRequest, WatchRequest, WatchResponse
from petcd.formats import v2_nodes
from petcd.formats.v2_nodes import Action
from petcd.services.guards.access import StreamCaller
from petcd.services.v2.errors import KeysError, Reason
from petcd.services.v2.exchange import Exchange, to_json
from petcd.services.v2.form import KeysRequest
from petcd.services.v2.nodes import Document, Event, Node
from petcd.services.v2.session import Session, UserCall
from petcd.services.v2.tree import Tree, covers
from petcd.system.coroutines import Clock, Future

_MAX_REVISION = (1 << 63) - 1
_CHANGES_PER_TURN = 200
_WAITS_PER_TURN = 100
_REMOVALS = {it.encode(): it for it in (Action.COMPARE_AND_DELETE, Action.EXPIRE)}


class _WatchCall(UserCall):
    """It is congested while it holds a response, so a slow client is served from the history."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        # Each part is a WatchResponse of its own.
        self.parts: deque[bytes] = deque()
        self._channel = session.channel
        self.arrival: Future[None] = Future()

    def send_parts(self, parts: list[bytes]) -> None:
        self._channel.hold(sum(map(len, parts)), applied=False)
        self.parts += parts
        self.congested = True
        self.arrival.reply(None)

    def drop_first(self) -> None:
        self._channel.release(len(self.parts.popleft()))

    def fail(self, error: errors.EtcdError) -> None:
        super().fail(error)
        self.arrival.reply(None)


class EventLines:
    """Keeps the last event's JSON, so that all the waits which it wakes share one encoding."""

    def __init__(self) -> None:
        self._document: Document = {}
        self._line = b""

    def of(self, event: Event, now_ns: int) -> bytes:
        if (document := event.document(now_ns)) != self._document:
            self._document, self._line = document, to_json(document) + b"\n"
        return self._line


class Turns:
    """Lets the waits that one change wakes go on a few at a time, so that the loop is not held."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._waiting: deque[Future[None]] = deque()

    def take(self) -> Future[None]:
        if not self._waiting:
            self._clock.soon(self._let_some_go)
        self._waiting.append(Future())
        return self._waiting[-1]

    def _let_some_go(self) -> None:
        for _ in range(min(len(self._waiting), _WAITS_PER_TURN)):
            self._waiting.popleft().reply(None)
        if self._waiting:
            self._clock.soon(self._let_some_go)


class Wait:
    def __init__(
        self, exchange: Exchange, request: KeysRequest, lines: EventLines, turns: Turns
    ) -> None:
        self._lines = lines
        self._turns = turns
        self._exchange = exchange
        self._request = request
        self._backend = backend = exchange.session.backend
        self._call = _WatchCall(exchange.session)
        self._user = StreamCaller(backend.replica, backend.access, self._call)
        # The revision and key of the last removal, which speaks for all nodes below that key.
        self._removed = 0, b""

    async def run(self, tree: Tree) -> None:
        request, call, store = self._request, self._call, tree.store
        first = min(request.wait_index or tree.revision + 1, _MAX_REVISION)
        # An event at the compacted revision has lost its previous node.
        if first < (oldest := max(store.compacted + 1, store.skips.end_of(first) or 0)):
            cause = f"the requested history has been cleared [{oldest}/{first}]"
            raise KeysError(Reason.INDEX_CLEARED, cause, tree.revision)
        range_end = v2_nodes.end_of(request.key) if request.recursive else b""
        create = WatchCreateRequest(
            key=request.key, range_end=range_end, start_revision=first, prev_kv=True
        )
        # This reads the token now, since it may expire before the first event.
        self._user.rights()
        stream = self._backend.streams["Watch.Watch"](call)
        try:
            stream.on_message(WatchRequest(create_request=create).SerializeToString())
            while not call.error:
                if not call.parts:
                    call.congested, call.arrival = False, Future()
                    stream.on_writable()
                    await call.arrival
                elif await self._pass_on_first():
                    self._exchange.respond(HTTPStatus.OK)
                    return
            raise call.error
        except errors.EtcdError as error:
            # The answer may have begun, so `Session.signed_in` must not take this for a new try.
            raise KeysError.of(error) from None
        finally:
            call.fail(errors.Canceled())
            stream.on_end()

    async def _pass_on_first(self) -> bool:
        """Returns whether the wait is over.

        Waits share the bytes of an event and of its line, but each parses its own copy. So no name
        keeps a change while its line waits for the client.
        """
        exchange = self._exchange
        await self._turns.take()
        changes = self._changes(WatchResponse.FromString(self._call.parts[0]))
        while changes:
            if line := self._line(changes.popleft()):
                await exchange.write(line)
                if not self._request.stream:
                    return True
                del line
                await exchange.next_turn()
            elif not len(changes) % _CHANGES_PER_TURN:
                await self._turns.take()
        self._call.drop_first()
        return False

    def _changes(self, response: WatchResponse) -> deque[kv_pb2.Event]:
        if response.canceled:
            raise KeysError(Reason.RAFT_INTERNAL, response.cancel_reason)
        if response.created:
            self._exchange.begin(HTTPStatus.OK)
        return deque(response.events)

    def _line(self, change: kv_pb2.Event) -> bytes:
        """It is empty if the client is not told of the change."""
        event = self._removal(change) if change.type == change.DELETE else _write(change)
        if event is None or self._is_hidden(event.key):
            return b""
        return self._lines.of(event, self._backend.now_ns)

    def _is_hidden(self, key: bytes) -> bool:
        return b"/_" in key[len(self._request.key) - 1 :]

    def _removal(self, change: kv_pb2.Event) -> Event | None:
        key, index = change.kv.key, change.kv.mod_revision
        if index == self._removed[0] and key.startswith(self._removed[1]):
            return None
        action, previous = Action.DELETE, Node.of(change.prev_kv)
        if not key.endswith(b"/") or (change.HasField("prev_kv") and not previous):
            return None
        self._removed = index, key
        store = Tree.now(self._backend.replica).store
        # If a compaction has overtaken the watch, the change itself is all that is known.
        if index >= store.compacted:
            note = Tree(store, index).kv(v2_nodes.REMOVAL_KEY)
            if note and note.mod_revision == index:
                action = _REMOVALS.get(note.value, action)
        if index > store.compacted and key == self._request.key:
            gone = self._removed_parents(Tree(store, index - 1), Tree(store, index))
            previous = next(gone, previous)
        return Event(action, previous.key if previous else key, index, None, previous)

    def _removed_parents(self, before: Tree, after: Tree) -> Iterator[Node]:
        """The directories above the watched node that went with it, if the user may read them."""
        readable = self._user.rights().read
        for key in v2_nodes.parents_of(self._request.key):
            is_gone = covers(readable, key) and not after.kv(key)
            if is_gone and (kv := before.kv(key)) and (node := Node.of(kv)):
                yield node


def _write(change: kv_pb2.Event) -> Event | None:
    node = Node.of(change.kv)
    if node is None or node.stored.action is Action.QUIET:
        return None
    return Event(node.stored.action, node.key, node.modified_index, node, Node.of(change.prev_kv))
