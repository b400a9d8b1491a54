"""Long answers, and readers that stop reading them. The limits are scaled down to keep it quick."""

import json

import pytest
from google.protobuf.json_format import MessageToDict

from petcd.api import tenants
from petcd.api.errors import Code, EtcdError
from petcd.api.pb import rpc_pb2 as pb
from tests.harness.expect import refused
from tests.harness.messages import get_op, prefix, put_op, txn_op
from tests.harness.soak import in_soak
from tests.harness.waiting import eventually
from tests.harness.web import Web, b64
from tests.integration.auth.realm import grant
from tests.integration.limits.loads import begin, fill, open_call
from tests.integration.limits.watched import MIB, undisturbed
from tests.unit.net.frames import framed

LISTING = {"key": b64("big/"), "range_end": b64("big0")}
UNREAD = "grpc: too many responses have been left unread"
EVICTED = "closing a stalled client connection"


@pytest.fixture(scope="module")
def cluster(module_probed):
    constants = {
        "net.http2.session.BACKLOG_BYTES": 4 * MIB,
        "net.http2.session.OVERFLOW_BYTES": 20 * MIB,
        "net.limits.memory_budget.MAX_BYTES": 40 * MIB,
        "net.limits.memory_budget.STALLED_AFTER_S": 0.5,
        "state.machine.MAX_ANSWER_BYTES": 20 * MIB,
        "services.rpc.kv.MAX_RESPONSE_BYTES": 20 * MIB,
    }
    cluster = module_probed(constants=constants)
    fill(cluster[0].client, "big/", 1200, bytes(10_000))
    return cluster


@pytest.fixture
def member(cluster, request):
    with undisturbed(cluster, request.node.name):
        yield cluster[0]


def lists_whole(member):
    return len(member.client.get(**prefix("big/")).kvs) == 1200


def test_a_long_answer_is_the_same_through_the_gateway(member):
    request = pb.TxnRequest(success=[get_op("none"), txn_op(success=[get_op(**prefix("big/"))])])
    _, answer = Web(member).post("/v3/kv/txn", MessageToDict(request))
    expected = member.client.txn(success=request.success)
    listed = MessageToDict(expected, preserving_proto_field_name=True)["responses"][1]
    listed = listed["response_txn"]["responses"][0]["response_range"]
    found = answer["responses"][1]["response_txn"]["responses"][0]["response_range"]
    assert (found["kvs"], found["count"]) == (listed["kvs"], "1200")
    _, answer = Web(member).post("/v3/kv/range", LISTING | {"limit": 1100})
    assert (answer["kvs"], answer["more"]) == (listed["kvs"][:1100], True)


def test_a_txn_cannot_multiply_the_store_into_its_answer(member):
    copies = [get_op(**prefix("big/"))] * 127
    with refused(Code.RESOURCE_EXHAUSTED) as caught:
        member.client.txn(success=copies)
    assert "read less in one Txn" in caught.value.message
    with refused(Code.RESOURCE_EXHAUSTED) as caught:
        member.client.txn(success=[*copies, put_op("written")])
    assert "the request was applied" in caught.value.message
    assert member.client.kv("written")


def test_one_connection_holds_a_bounded_amount(member, new_raw):
    raw = new_raw(member, window_bytes=0)
    streams = [begin(raw, "KV.Range", **prefix("big/")) for _ in range(8)]
    raw.until(lambda: all(raw.answers[stream].headers for stream in streams))
    statuses = [raw.answers[stream].status for stream in streams]
    assert (statuses.count(None), statuses.count((8, UNREAD))) == (2, 6)
    raw.close()


@pytest.mark.parametrize("protocol", ["grpc", in_soak("gateway")])
def test_all_connections_together_hold_a_bounded_amount(member, new_raw, cleanup, protocol):
    evicted = len(member.logged(EVICTED))
    # Together they ask for more than the member's cap on memory.
    for _ in range(45):
        if protocol == "grpc":
            raw = new_raw(member, window_bytes=0)
            stream = begin(raw, "KV.Range", **prefix("big/"))
            raw.until(lambda raw=raw, stream=stream: raw.answers[stream].headers)
            assert raw.answers[stream].status in (None, (8, UNREAD))
        else:
            response = cleanup.enter_context(Web(member).open("/v3/kv/range", LISTING))
            assert response.status == 200 or json.load(response)["message"] == UNREAD
    assert eventually(lambda: lists_whole(member), despite=EtcdError)
    assert len(member.logged(EVICTED)) > evicted
    cleanup.close()


def test_streamed_lists_that_nobody_reads_stop_at_the_ports_total(member, new_raw):
    raw = new_raw(member, window_bytes=0)
    # Each would hold 12 MB if it did not wait for its reader.
    streams = [begin(raw, "KV.RangeStream", **prefix("big/")) for _ in range(30)]
    raw.until(lambda: all(raw.answers[stream].headers for stream in streams))
    assert [raw.answers[stream].status for stream in streams] == [None] * 30
    others = [new_raw(member, window_bytes=0) for _ in range(12)]
    statuses = []
    for other in others:
        streams = [begin(other, "KV.RangeStream", **prefix("big/")) for _ in range(7)]
        other.until(lambda it=other, ids=streams: all(it.answers[n].headers for n in ids))
        statuses += [other.answers[stream].status for stream in streams]
    assert set(statuses) == {None, (8, UNREAD)}
    # A client that reads is served meanwhile.
    stream = member.client.stream("KV.RangeStream", **prefix("big/"))
    assert sum(len(it.range_response.kvs) for it in iter(stream.receive, None)) == 1200
    for each in (raw, *others):
        each.close()


@pytest.mark.soak
def test_a_tenants_unread_streams_stop_at_its_share_and_leave_anothers_alone(probed, new_raw):
    member = probed(constants={"net.limits.memory_budget.MAX_BYTES": 20 * MIB})[0]
    fill(member.client, "big/", 200, bytes(10_000))

    def admin(method, **fields):
        return member.client.call(f"Auth.{method}", **fields)

    admin("RoleAdd", name=tenants.ROLE)
    admin("RoleGrantPermission", name=tenants.ROLE, perm=grant("READ", **prefix("big/")))
    for name, role in (("root", "root"), ("noisy", tenants.ROLE), ("quiet", tenants.ROLE)):
        admin("UserAdd", name=name, password=name)
        admin("UserGrantRole", user=name, role=role)
    admin("AuthEnable")

    def statuses_of_unread_streams(name, count):
        raw = new_raw(member, window_bytes=0)
        token = admin("Authenticate", name=name, password=name).token.encode()
        streams = [open_call(raw, "KV.RangeStream", {b"token": token}) for _ in range(count)]
        request = framed(pb.RangeRequest(**prefix("big/")).SerializeToString())
        for stream in streams:
            raw.engine.send_data(stream, request, end_stream=True)
        raw.until(lambda: all(raw.answers[stream].headers for stream in streams))
        return {raw.answers[stream].status for stream in streams}

    # The first chunks of these would take 15 MB, which is less than the port's total.
    assert statuses_of_unread_streams("noisy", 150) == {None, (8, UNREAD)}
    assert statuses_of_unread_streams("quiet", 20) == {None}
