import subprocess
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool

from petcd.api.methods import METHODS, Kind
from petcd.api.pb import rpc_pb2

ROOT = Path(__file__).parents[3]


def modules(root):
    return {path.name: path.read_text() for path in (root / "petcd/api/pb").glob("*.py*")}


def test_generated_code_is_current(tmp_path):
    subprocess.run([ROOT / "scripts/generate-protos", tmp_path], check=True)
    assert modules(ROOT / "server") == modules(tmp_path), "run `make generate`"


def test_another_client_can_register_etcds_own_names():
    theirs = descriptor_pb2.FileDescriptorProto(name="rpc.proto", package="etcdserverpb")
    theirs.message_type.add(name="PutRequest")
    pool = descriptor_pool.Default()
    pool.Add(theirs)
    assert not pool.FindMessageTypeByName("etcdserverpb.PutRequest").fields
    assert rpc_pb2.PutRequest(key=b"k").SerializeToString() == b"\n\x01k"


def test_methods_have_etcds_paths():
    put = METHODS["KV.Put"]
    assert put.path == "/etcdserverpb.KV/Put"
    assert (put.request, put.response) == (rpc_pb2.PutRequest, rpc_pb2.PutResponse)
    assert METHODS["Lock.Unlock"].path == "/v3lockpb.Lock/Unlock"
    assert METHODS["Election.Resign"].path == "/v3electionpb.Election/Resign"
    assert METHODS["Health.Check"].path == "/grpc.health.v1.Health/Check"


def test_streaming_methods_are_told_from_unary_ones():
    assert {name: m.kind for name, m in METHODS.items() if m.kind is not Kind.UNARY} == {
        "KV.RangeStream": Kind.SERVER_STREAM,
        "Watch.Watch": Kind.BIDI_STREAM,
        "Lease.LeaseKeepAlive": Kind.BIDI_STREAM,
        "Maintenance.Snapshot": Kind.SERVER_STREAM,
        "Election.Observe": Kind.SERVER_STREAM,
        "Health.Watch": Kind.SERVER_STREAM,
    }
