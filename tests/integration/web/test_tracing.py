"""Spans reach a real OTLP receiver."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from petcd.api import errors
from tests.harness.ports import HOST, Port
from tests.harness.web import Web, b64

TRACE, PARENT = "ab" * 16, "cd" * 8


def plain(attributes):
    return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in attributes}


class Receiver(trace_service_pb2_grpc.TraceServiceServicer):
    def __init__(self):
        self.spans = []

    def Export(self, request, _):
        for batch in request.resource_spans:
            self.resource = plain(batch.resource.attributes)
            self.spans += [span for scope in batch.scope_spans for span in scope.spans]
        return trace_service_pb2.ExportTraceServiceResponse()


@pytest.fixture
def receiver():
    receiver = Receiver()
    with ThreadPoolExecutor(1) as pool:
        server = grpc.server(pool)
        trace_service_pb2_grpc.add_TraceServiceServicer_to_server(receiver, server)
        receiver.address = f"{HOST}:{server.add_insecure_port(f'{HOST}:0')}"
        server.start()
        yield receiver
        server.stop(None).wait()


def flags(address, rate=1_000_000):
    return {
        "enable-distributed-tracing": "true",
        "distributed-tracing-address": address,
        "distributed-tracing-sampling-rate": rate,
        "distributed-tracing-service-name": "store",
        "distributed-tracing-instance-id": "first",
    }


def test_sampled_calls_become_spans(new_cluster, receiver):
    member = new_cluster(flags=flags(receiver.address)).start()[0]
    member.client.put("k")
    with pytest.raises(errors.EmptyKey):
        member.client.put("")
    member.client.watch("k")
    assert member.stop() == 0
    assert receiver.resource == {"service.name": "store", "service.instance.id": "first"}
    puts = [span for span in receiver.spans if span.name == "etcdserverpb.KV/Put"]
    assert [plain(span.attributes)["rpc.grpc.status_code"] for span in puts] == [0, 3]
    assert puts[0].start_time_unix_nano < puts[0].end_time_unix_nano
    assert receiver.spans[-1].name == "etcdserverpb.Watch/Watch"


def test_at_rate_zero_only_the_caller_samples(new_cluster, receiver):
    member = new_cluster(flags=flags(receiver.address, rate=0)).start()[0]
    sampled = f"00-{TRACE}-{PARENT}-01"
    for parent in (sampled, f"00-{TRACE}-{PARENT}-00", "nonsense"):
        member.connect(metadata=[("traceparent", parent)]).put("k")
    Web(member).post("/v3/kv/put", {"key": b64("k")}, headers={"traceparent": sampled})
    member.stop()
    found = [(span.trace_id.hex(), span.parent_span_id.hex()) for span in receiver.spans]
    assert found == [(TRACE, PARENT)] * 2


def test_member_serves_and_stops_without_its_collector(new_cluster):
    port = Port()
    member = new_cluster(flags=flags(f"{HOST}:{port.number}")).start()[0]
    member.client.put("k")
    assert member.stop() == 0
    port.release()


def test_missing_extra_is_named(new_cluster, receiver, tmp_path):
    (tmp_path / "opentelemetry.py").write_text("raise ImportError('hidden')")
    hidden = {"PYTHONPATH": str(tmp_path)}
    member = new_cluster(flags=flags(receiver.address))[0]
    assert member.start(env=hidden).wait_exit() != 0
    assert "install petcd[tracing]" in member.log()
    member.flags["enable-distributed-tracing"] = "false"
    member.start(env=hidden).wait_ready()
