"""The gateway's JSON, judged by protobuf's own printer."""

import json

import pytest
from google.protobuf import json_format
from hypothesis import given
from hypothesis import strategies as st

from petcd.api.errors import Code, EtcdError
from petcd.api.methods import METHODS
from petcd.api.pb import rpc_pb2 as pb
from petcd.net.http.json_objects import ObjectReader
from petcd.services.http.json_gateway.decoding import decode
from petcd.services.http.json_gateway.encoding import encode
from tests.unit.fuzz.properties import for_any

KINDS = [kind for method in METHODS.values() for kind in (method.request, method.response)]


def values(field, depth):
    if field.message_type:
        return fields(field.message_type, depth + 1)
    if field.enum_type:
        return st.sampled_from([*field.enum_type.values_by_number])
    return {
        field.TYPE_BOOL: st.booleans(),
        field.TYPE_DOUBLE: st.floats(allow_nan=False, allow_infinity=False),
        field.TYPE_BYTES: st.binary(max_size=5),
        field.TYPE_STRING: st.text(max_size=5),
        field.TYPE_INT64: st.integers(-(2**63), 2**63 - 1),
        field.TYPE_UINT64: st.integers(0, 2**64 - 1),
        field.TYPE_UINT32: st.integers(0, 2**32 - 1),
    }[field.type]


def fields(descriptor, depth=0):
    optional = {
        it.name: st.lists(values(it, depth), max_size=2) if it.is_repeated else values(it, depth)
        for it in (descriptor.fields if depth < 3 else ())
    }
    found = st.fixed_dictionaries({}, optional=optional)
    return found.map(with_its_target) if descriptor is pb.Compare.DESCRIPTOR else found


def with_its_target(compare):
    operand = pb.Compare(**compare).WhichOneof("target_union") or "version"
    return compare | {"target": operand.removesuffix("_revision").upper()}


@given(st.one_of([fields(kind.DESCRIPTOR).map(lambda it, k=kind: k(**it)) for kind in KINDS]))
def test_any_message_reads_and_prints_as_protobuf_says(message):
    text = "".join(encode(message))
    assert json.loads(text) == json_format.MessageToDict(message, preserving_proto_field_name=True)
    for source in (text, json_format.MessageToJson(message)):
        assert type(message).FromString(decode(source.encode(), type(message), 10_000)) == message


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (b" \r\n", {}),
        (b'\xef\xbb\xbf{"key": "-_8"}\r\n', {"key": b"\xfb\xff"}),
        (b'{"limit": 1e2, "revision": "-3.0"}', {"limit": 100, "revision": -3}),
        (b'{"limit": 9223372036854775807}', {"limit": 2**63 - 1}),
        (b'{"key": null, "other": [{}], "sort_order": 2}\0', {"sort_order": "DESCEND"}),
        (b'{"php-etcd-client": 1, "retry": {"a": 1}, "request_id": "7", "timeout": 5}', {}),
        (b'{"range-end": "", "prefix": false, "Limit": 0}', {}),
        (b'{"limit": 1, "Limit": 1}', {"limit": 1}),
        (b'{"prefix": true, "range_end": "AA=="}', {"range_end": b"\0"}),
    ],
)
def test_lenient_where_etcd_is(text, expected):
    assert decode(text, pb.RangeRequest, 100) == pb.RangeRequest(**expected).SerializeToString()


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (b'{"compare": [{"range_end": "/a b"}]}', "range_end"),
        (b'{"compare": [{"key": "YQ==YQ=="}]}', "base64"),
        (b'{"compare": [{"version": 9223372036854775808}]}', "version"),
        (b'{"compare": [{"version": 1e999999999}]}', "version"),
        (b'{"compare": [{"version": NaN}]}', "version"),
        (b'{"compare": [{"version": true}]}', "version"),
        (b'{"compare": [{"version": "1_0"}]}', "version"),
        (b'{"compare": [{"version": 1, "lease": 1}]}', "lease"),
        (b'{"compare": [{"result": []}]}', "EQUAL"),
        (b'{"compare": [{"result": "NOTEQUAL"}]}', '"result" must be one of EQUAL, .*NOT_EQUAL'),
        (b'{"compare": [{"result": "not_equal"}]}', "NOT_EQUAL"),
        (b'{"compare": [{"result": "3"}]}', "NOT_EQUAL"),
        (b'{"compare": [{"result": 4}]}', "NOT_EQUAL"),
        (b'{"compare": [{"result": true}]}', "NOT_EQUAL"),
        (b'{"compare": [{"target": "MODIFY"}]}', "MOD"),
        (b'{"compare": [{"value": "YQ=="}]}', '"target" must be VALUE, not VERSION'),
        (b'{"compare": [{"target": "MOD", "version": 7}]}', "must be VERSION, not MOD"),
        (b'{"compare": [{"key": "bar"}]}', "base64"),
        (b'{"compare": [{"range_end": "YQ==", "rangeEnd": "Yg=="}]}', "a second time"),
        (b'{"compare": []}, "success": [{}]}', "not valid JSON"),
        (b'{"success": [{"request_put": {}, "request_range": {}}]}', "a second time"),
        (json.dumps({f"x{it}": 1 for it in range(65)}).encode(), "more than 64 unknown"),
        (b'{"compare": [null]}', "compare"),
        (b'{"compare": {}}', "array"),
        (b'{"success": [{"request_put": {"prev_kv": "yes"}}]}', "prev_kv"),
        (b"[" * 100_000, "deep"),
        (b'{"compare": [{"key": [[]]}]}', "must be base64, not an array"),
        (b'{"compare": [{"key": {"a": 1}}]}', "must be base64, not an object"),
        (b"\xff", "not valid JSON"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_bad_request_is_refused_by_name(text, named):
    with pytest.raises(EtcdError, match=named) as refusal:
        decode(text, pb.TxnRequest, 100)
    assert refusal.value.code is Code.INVALID_ARGUMENT


@pytest.mark.parametrize(
    ("kind", "name", "meant"),
    [
        (pb.DeleteRangeRequest, "range-end", "range_end"),
        (pb.DeleteRangeRequest, "RangeEnd", "range_end"),
        (pb.DeleteRangeRequest, "prefix", "range_end"),
        (pb.RangeRequest, "end", "range_end"),
        (pb.RangeRequest, "limt", "limit"),
        (pb.TxnRequest, "sucess", "success"),
        (pb.TxnRequest, "compares", "compare"),
        (pb.TxnRequest, "else", "failure"),
        (pb.PutRequest, "vaule", "value"),
        (pb.PutRequest, "value\u200b", "value"),
        (pb.PutRequest, "kye", "key"),
        (pb.PutRequest, "ttl", "lease"),
        (pb.Compare, "modrevision", "mod_revision"),
        (pb.LeaseGrantRequest, "ttl", "TTL"),
        (pb.LeaseKeepAliveRequest, "id", "ID"),
        (pb.WatchCreateRequest, "revision", "start_revision"),
        (pb.WatchRequest, "start_revision", "create_request"),
        (pb.MemberAddRequest, "learner", "isLearner"),
        (pb.AuthUserAddRequest, "no_password", "options"),
    ],
)
def test_mistaken_name_is_refused_with_the_right_one(kind, name, meant):
    with pytest.raises(EtcdError, match=f'unknown field "{name}"; .*"{meant}"'):
        decode(json.dumps({name: "1"}).encode(), kind, 100)


def test_text_that_is_not_unicode_is_refused():
    with pytest.raises(EtcdError, match='"name" must be text'):
        decode(rb'{"name": "\ud800"}', pb.AuthUserGetRequest, 100)


def test_flood_of_values_is_refused_unparsed():
    with pytest.raises(EtcdError, match="more than 100 JSON values"):
        decode(b'{"success": [' + b"{}," * 100, pb.TxnRequest, 100)


TRICKY = st.text('{}"\\é\n', max_size=6)


@for_any(
    st.lists(st.dictionaries(TRICKY, TRICKY | st.dictionaries(TRICKY, TRICKY))),
    st.sampled_from([b"", b"\r\n"]),
    st.integers(1, 9),
)
def test_objects_are_found_wherever_the_body_is_cut(objects, between, step):
    body = between.join(json.dumps(it).encode() for it in objects)
    reader = ObjectReader(10_000)
    parts = [(body[at : at + step], False) for at in range(0, len(body), step)]
    found = [it for part in [*parts, (b"", True)] for it in reader.feed(*part)]
    assert [json.loads(it) for it in found] == objects


def test_endless_object_is_refused():
    with pytest.raises(EtcdError, match="too large"):
        list(ObjectReader(100).feed(b'{"a": "' + b"a" * 100, False))
