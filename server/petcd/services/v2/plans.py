"""Decides what a v2 write does to a `Tree`, as a Txn whose compares hold only while that is so.

The compares ask for no more than the outcome depends on. So writers of one key, through any
members, seldom make one another start again.
"""

from dataclasses import dataclass, field, replace

from petcd.api.pb.rpc_pb2 import (
    Compare,
    DeleteRangeRequest,
    PutRequest,
    RequestOp,
    TxnRequest,
    TxnResponse,
)
from petcd.formats import v2_nodes
from petcd.formats.v2_nodes import Action, Stored
from petcd.services.v2.errors import KeysError, Reason
from petcd.services.v2.form import KeysRequest
from petcd.services.v2.nodes import ROOT, Event, Node, text_of
from petcd.services.v2.tree import Tree
from petcd.state.auth.rights import Coverage


@dataclass(frozen=True)
class Plan:
    action: Action
    key: bytes
    # It is None for a removal.
    stored: Stored | None
    compares: list[Compare]
    # What else the Txn puts, by key.
    other_puts: dict[bytes, bytes] = field(default_factory=dict)
    # A v3 client may put a file where a directory was, so a file never takes other keys along.
    removes_below: bool = False

    def txn(self) -> TxnRequest:
        key = self.key
        if self.stored:
            ops = [_put(key, self.stored.encode(), prev_kv=True)]
            if self.stored.needs_ttl_proof:
                ops.append(_put(v2_nodes.ttl_proof_of(key), b""))
        else:
            deletes = [DeleteRangeRequest(key=key, prev_kv=True)]
            if self.removes_below:
                deletes.append(DeleteRangeRequest(key=key + b"\0", range_end=v2_nodes.end_of(key)))
            ops = [RequestOp(request_delete_range=it) for it in deletes]
        ops += (_put(*it) for it in self.other_puts.items())
        return TxnRequest(compare=self.compares, success=ops)

    def event(self, response: TxnResponse) -> Event:
        own, index = response.responses[0], response.header.revision
        if not self.stored:
            previous = Node.of(own.response_delete_range.prev_kvs[0])
            return Event(self.action, self.key, index, None, previous)
        node = Node(self.key, self.stored, index)
        return Event(self.action, self.key, index, node, Node.of(own.response_put.prev_kv))


def action_of(request: KeysRequest) -> Action:
    compares = request.prev_value or request.prev_index
    if request.method == "DELETE":
        return Action.COMPARE_AND_DELETE if compares else Action.DELETE
    if request.method == "POST" or request.prev_exist is False:
        return Action.CREATE
    if compares:
        return Action.COMPARE_AND_SWAP
    return Action.UPDATE if request.prev_exist else Action.SET


def removal(action: Action, node: Node, compares: list[Compare]) -> Plan:
    note = {} if action is Action.DELETE else {v2_nodes.REMOVAL_KEY: action.encode()}
    return Plan(action, node.key, None, compares, note, removes_below=node.is_dir)


def unchanged(key: bytes, modified_index: int) -> list[Compare]:
    return [Compare(key=key, target=Compare.MOD, mod_revision=modified_index)]


@dataclass(frozen=True)
class Planner:
    """Each method raises the error that the request gets, if it fails on this tree."""

    tree: Tree
    request: KeysRequest
    expiration_ns: int
    readable: Coverage

    def at(self, key: bytes) -> Plan:
        action = action_of(self.request)
        if key == ROOT.key and action is not Action.COMPARE_AND_DELETE:
            raise KeysError(Reason.ROOT_READ_ONLY, "/", self.tree.revision)
        if action in (Action.SET, Action.CREATE):
            return self._create(action, key)
        node = self.tree.require(key, self.readable)
        if action is Action.DELETE:
            return self._delete(node)
        if action is Action.UPDATE:
            return self._update(action, node)
        self._compare(node)
        if action is Action.COMPARE_AND_DELETE:
            by_index = unchanged(key, node.modified_index)
            return removal(action, node, by_index if self.request.prev_index else _same_value(node))
        return self._update(action, node)

    def in_order(self, least: int, skipped: int) -> tuple[Plan, int]:
        """A POST, and the number that names its key: one above all that any POST has used."""
        last = self.tree.kv(v2_nodes.SEQUENCE_KEY)
        used = v2_nodes.sequence_number(last.value) if last else 0
        number = max(least, self.tree.revision + 1, used + 1) + skipped
        name = v2_nodes.sequence_name(number)
        plan = self.at(self.request.key + name + b"/")
        if used:
            plan.compares.append(_value_is(v2_nodes.SEQUENCE_KEY, Compare.LESS, name))
        else:
            plan.compares.extend(unchanged(v2_nodes.SEQUENCE_KEY, last.mod_revision if last else 0))
        plan.other_puts[v2_nodes.SEQUENCE_KEY] = name
        return plan, number

    def _create(self, action: Action, key: bytes) -> Plan:
        tree, request = self.tree, self.request
        refresh = request.refresh and action is Action.SET
        node = tree.require(key, self.readable) if refresh else tree.find(key)
        stored = Stored(None if request.is_dir else request.value, action, self.expiration_ns)
        if node is None:
            lowest, missing = tree.path_to(key)
            compares = [] if lowest is ROOT else _same_kind(lowest)
            compares += (it for absent in (*missing, key) for it in unchanged(absent, 0))
            parents = dict.fromkeys(missing, Stored(None).encode())
            return Plan(action, key, stored, compares, parents)
        if action is Action.CREATE:
            raise tree.error(Reason.KEY_EXISTS, key)
        if node.is_dir:
            raise tree.error(Reason.NOT_FILE, key)
        if not refresh:
            return Plan(action, key, stored, _same_kind(node))
        value = None if request.is_dir else node.stored.value
        stored = replace(stored, value=value, action=Action.QUIET, value_index=node.value_index)
        return Plan(action, key, stored, _same_value(node))

    def _update(self, action: Action, node: Node) -> Plan:
        request = self.request
        if node.is_dir and request.value:
            raise self.tree.error(Reason.NOT_FILE, node.key)
        value = node.stored.value if request.refresh or node.is_dir else request.value
        reads_value = request.refresh or action is Action.COMPARE_AND_SWAP
        stored = Stored(
            value,
            Action.QUIET if request.refresh else action,
            self.expiration_ns,
            node.created_index,
            node.value_index if reads_value and value == node.stored.value else 0,
        )
        if request.prev_index or not node.stored.created_index:
            compares = unchanged(node.key, node.modified_index)
        elif reads_value:
            compares = _same_value(node)
        else:
            compares = _starts_with(node.key, stored.identity_prefix)
        return Plan(action, node.key, stored, compares)

    def _compare(self, node: Node) -> None:
        request, value = self.request, node.stored.value
        if value is None:
            raise self.tree.error(Reason.NOT_FILE, node.key)
        mismatches = []
        if request.prev_value not in (b"", value):
            mismatches.append(f"[{text_of(request.prev_value)} != {text_of(value)}]")
        if request.prev_index not in (0, node.modified_index):
            mismatches.append(f"[{request.prev_index} != {node.modified_index}]")
        if mismatches:
            raise KeysError(Reason.COMPARE_FAILED, " ".join(mismatches), self.tree.revision)

    def _delete(self, node: Node) -> Plan:
        request, key, compares = self.request, node.key, _same_kind(node)
        if node.is_dir and not request.recursive:
            if not request.is_dir:
                raise self.tree.error(Reason.NOT_FILE, key)
            if self.tree.has_children(key):
                raise self.tree.error(Reason.DIRECTORY_NOT_EMPTY, key)
            compares += v2_nodes.nothing_below(key)
        return removal(Action.DELETE, node, compares)


def _put(key: bytes, value: bytes, *, prev_kv: bool = False) -> RequestOp:
    return RequestOp(request_put=PutRequest(key=key, value=value, prev_kv=prev_kv))


def _same_kind(node: Node) -> list[Compare]:
    return _starts_with(node.key, node.stored.kind_prefix)


def _same_value(node: Node) -> list[Compare]:
    """They hold across other writes that keep the value, such as those that renew a TTL."""
    if node.stored.value_index:
        return _starts_with(node.key, node.stored.value_prefix)
    return unchanged(node.key, node.modified_index)


def _starts_with(key: bytes, words: bytes) -> list[Compare]:
    """`words` ends with a space, which the byte "!" follows."""
    return [_value_is(key, Compare.GREATER, words), _value_is(key, Compare.LESS, words[:-1] + b"!")]


def _value_is(key: bytes, result: Compare.CompareResult.ValueType, bound: bytes) -> Compare:
    return Compare(key=key, target=Compare.VALUE, result=result, value=bound)
