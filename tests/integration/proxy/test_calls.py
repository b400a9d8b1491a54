"""Calls, and all that goes with them, through a proxy and back."""

import hashlib
import json
import re
import subprocess

import pytest

from petcd.api import errors
from petcd.api.errors import Code
from petcd.api.methods import METHODS, Kind
from tests.harness import snapshots
from tests.harness.binaries import ETCD, PETCD
from tests.harness.etcdctl import Etcdctl
from tests.harness.expect import refused
from tests.harness.http2 import Http2Client, grpc_body, grpc_headers
from tests.harness.waiting import eventually
from tests.harness.web import Web
from tests.integration.proxy.test_watch import SMALL_WINDOW
from tests.integration.web.test_access import head
from tests.integration.web.test_browsers import FIREFOX, PAGE, REBOUND


def outcome(client, name):
    try:
        return type(client.call(name))
    except errors.EtcdError as error:
        return error.code, error.message


def test_every_unary_call_is_answered_as_the_member_answers_it(proxy, member):
    # An empty one of these changes what the next would be told.
    once = ("KV.Compact", "Lock.Lock", "Election.Campaign")
    for name, method in METHODS.items():
        if method.kind is Kind.UNARY and name not in once:
            assert outcome(proxy.client, name) == outcome(member.client, name), name


def test_kube_apiserver_learns_before_any_chunk_if_the_member_streams_lists(proxy, member, binary):
    member.client.put("streamed")
    # A refusal races with the proxy's sending of the request.
    for _ in range(100):
        stream = proxy.client.stream("KV.RangeStream", key="streamed")
        if binary == ETCD:
            with refused(Code.UNIMPLEMENTED):
                stream.receive()
        else:
            assert stream.receive().range_response == member.client.get("streamed")


@pytest.mark.parametrize("binary", [PETCD], indirect=True, ids=["petcd"])
def test_the_proxy_learns_the_members_revision_from_a_streamed_list(proxy, member):
    watch = proxy.client.watch("quiet")
    revision = member.client.put("streamed").header.revision
    proxy.client.stream("KV.RangeStream", key="streamed").receive()
    # The proxy answers this by itself, with the newest header that it has seen.
    watch.cancel(0)
    assert watch.receive().header.revision == revision


def test_a_deadline_or_a_lost_client_ends_the_call_at_the_member(proxy, member):
    def contenders():
        return member.client.get("lock/", range_end="lock0").count

    def lease():
        return member.client.grant(600).ID

    proxy.client.call("Lock.Lock", name="lock", lease=lease())
    with refused(Code.DEADLINE_EXCEEDED):
        proxy.connect(timeout_s=0.2).call("Lock.Lock", name="lock", lease=lease())
    eventually(lambda: contenders() == 1)
    leaving = proxy.connect(timeout_s=None)
    _waiting = leaving.begin("Lock.Lock", name="lock", lease=lease())
    eventually(lambda: contenders() == 2)
    leaving.close()
    eventually(lambda: contenders() == 1)


def test_etcdctl_saves_a_snapshot(proxy, member, tmp_path):
    revision = member.client.put("saved").header.revision
    Etcdctl(proxy)("snapshot", "save", tmp_path / "db")
    assert snapshots.status(snapshots.ETCDUTL, tmp_path / "db")["revision"] == revision


def test_a_snapshot_that_is_not_read_is_not_fetched(proxy, member):
    def sent_bytes(server):
        return Web(server).metrics("/proxy/metrics")("etcd_network_client_grpc_sent_bytes_total")

    member.client.put_all((f"big/{number}", bytes(1_000_000)) for number in range(12))
    before = sent_bytes(proxy)
    stream = proxy.connect(options=SMALL_WINDOW).stream("Maintenance.Snapshot")
    blobs = [stream.receive().blob]
    # A second one is the measure of the time in which the first could have been fetched.
    assert sum(
        len(it.blob) for it in iter(member.client.stream("Maintenance.Snapshot").receive, None)
    )
    assert sent_bytes(proxy) - before < 1 << 20
    blobs += (response.blob for response in iter(stream.receive, None))
    assert hashlib.sha256(b"".join(blobs[:-1])).digest() == blobs[-1]
    assert sum(map(len, blobs)) > 12_000_000


def test_many_who_renew_one_lease_share_renewals(proxy, member):
    def renewals():
        labels = {"grpc_method": "LeaseKeepAlive"}
        return Web(member).metric("grpc_server_started_total", **labels)

    lease, before = member.client.grant(600).ID, renewals()
    streams = [proxy.client.stream("Lease.LeaseKeepAlive") for _ in range(10)]
    for stream in streams * 30:
        stream.send(ID=lease)
    assert {stream.receive().TTL for stream in streams * 30} == {600}
    spared = Web(proxy).metric("etcd_grpc_proxy_renewals_coalescing_total")
    assert renewals() - before == 300 - spared < 100

    member.client.revoke(lease)
    assert streams[0].ask(ID=lease).TTL == 0


def test_renewals_are_answered_in_order_up_to_a_half_close(proxy):
    first, second = proxy.client.grant(100).ID, proxy.client.grant(200).ID
    stream = proxy.client.stream("Lease.LeaseKeepAlive")
    stream.ask(ID=first)  # so that its next renewal waits, and the other's does not
    for lease in (first, second, 5, first):
        stream.send(ID=lease)
    stream.half_close()
    assert [it.TTL for it in iter(stream.receive, None)] == [100, 200, 0, 100]


def test_the_member_list_names_the_proxy(proxy):
    listed = Etcdctl(proxy).json("member", "list")["members"]
    assert [member["clientURLs"] for member in listed] == [[proxy.address]]


@pytest.mark.parametrize("root", ["", "/proxy"])
def test_health_and_metrics(proxy, root):
    status, body = proxy.http(f"{root}/health")
    assert (status, json.loads(body)) == (200, {"health": "true", "reason": ""})
    assert "grpc_server_handled_total" in proxy.http(f"{root}/metrics")[1]
    assert proxy.http("/debug/pprof/")[0] == 404


def test_metrics_are_the_members_and_the_proxys_own_are_apart(proxy):
    members, own = (Web(proxy).metrics(path) for path in ("/metrics", "/proxy/metrics"))
    assert (members("etcd_server_has_leader"), own("etcd_server_has_leader")) == (1, None)
    assert members("etcd_grpc_proxy_member") == own("etcd_grpc_proxy_member") == 1
    assert proxy.http("/metrics")[1].count("# TYPE etcd_grpc_proxy_events_coalescing") == 1


def test_metrics_fail_with_the_cause_if_the_member_serves_none(new_cluster, new_proxy):
    cluster = new_cluster()
    member = cluster[0]
    member.flags["listen-client-http-urls"] = member.flags.pop("listen-metrics-urls")
    status, text = new_proxy(cluster.start()).start().wait_ready().http("/metrics")
    assert (status, "it answers 404" in text) == (503, True)


def test_web_pages_are_refused(proxy):
    for headers, status in [(PAGE, 403), (FIREFOX | {"Host": REBOUND}, 421), (FIREFOX, 200)]:
        assert head(Web(proxy), "/metrics", **headers).status == status
    assert head(Web(proxy), "/metrics", Host=REBOUND).status == 200


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
def test_with_no_advertised_url_the_member_list_has_an_address_that_works(new_proxy, member, host):
    proxy = new_proxy([member])
    del proxy.flags["advertise-client-url"]
    proxy.flags["listen-addr"] = proxy.address.replace("127.0.0.1", host)
    etcdctl = Etcdctl(proxy.start().wait_ready())
    assert [it["clientURLs"] for it in etcdctl.json("member", "list")["members"]] == [
        [proxy.address]
    ]
    assert etcdctl.json("endpoint", "status", "--cluster")[0]["Endpoint"] == proxy.address


def test_the_lesser_flags_are_in_effect(new_proxy, member):
    proxy = new_proxy([member])
    proxy.flags |= {
        "advertise-client-url": "",
        "metrics-addr": proxy.metrics_url,
        "max-send-bytes": 1000,
        "max-recv-bytes": 2000,
        "dial-keepalive-time": "10s",
        "permit-without-stream": "true",
        "enable-pprof": "true",
        "debug": "true",
    }
    client = proxy.start().wait_ready().client
    assert client.members() == member.client.members()
    with refused(Code.RESOURCE_EXHAUSTED):
        client.put("limit", bytes(1001))
    member.client.put("limit", bytes(2001))
    with refused(Code.RESOURCE_EXHAUSTED):
        client.get("limit")
    assert client.get("limit", keys_only=True).count == 1
    assert proxy.http("/health", url=proxy.metrics_url)[0] == 200
    assert proxy.http("/debug/pprof/", url=proxy.metrics_url)[0] == 404
    assert proxy.http("/debug/pprof/goroutine")[0] == 200
    assert "/etcdserverpb.Cluster/MemberList" in [it["method"] for it in proxy.logged("calling")]

    stream = client.watch("limit")
    assert proxy.stop() == 0
    with refused(Code.UNAVAILABLE):
        stream.receive()


def test_it_has_etcds_flags_and_no_others():
    def flags(binary):
        text = subprocess.check_output([binary, "grpc-proxy", "start", "--help"], text=True)
        return set(re.findall(r"^ +--([a-z-]+)", text, re.MULTILINE))

    assert flags(ETCD) > {"endpoints"}
    assert flags(PETCD) == flags(ETCD) | {"tls-min-version", "tls-max-version"}  # From 3.6


def test_a_deadline_centuries_away_is_not_taken_for_a_past_one(proxy):
    """Go's clients send such a deadline for the longest time.Duration."""
    with Http2Client(proxy.client_url, proxy.tls) as client:
        headers = [*grpc_headers(b"/etcdserverpb.KV/Range"), (b"grpc-timeout", b"2562047H")]
        answer = client.ask(headers, grpc_body(b"\n\x01k"))
    assert answer.headers[b"grpc-status"] == b"0"
