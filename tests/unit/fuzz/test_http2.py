"""HTTP/2's input: header blocks against the `hpack` package, and frames of any kind."""

import asyncio
import logging
from types import SimpleNamespace

import hpack as reference
from hypothesis import strategies as st

from petcd.net.call import HttpResponse, Routes
from petcd.net.http2 import hpack, huffman
from petcd.net.http2.frames import ProtocolError
from petcd.net.http2.headers import HeaderReader, RequestRefused
from petcd.net.http2.session import Http2Session
from petcd.net.limits.memory_budget import ConnectionBudget, MemoryBudget
from petcd.net.limits.settings import Limits
from tests.harness import http2
from tests.unit.fuzz.properties import for_any
from tests.unit.fuzz.streams import CUTS, cut, edited, edits

NAMES = st.sampled_from([b":path", b"cookie", b"x", b"www-authenticate"]) | st.binary(max_size=9)
VALUES = st.sampled_from([b"", b"/", b"v" * 200, b"w" * 2000, b"x" * 5000]) | st.binary(max_size=30)
FIELDS = st.lists(st.tuples(NAMES, VALUES), max_size=12)


def test_every_byte_and_every_static_field_is_decoded():
    coded = reference.Encoder().huffman_coder.encode(bytes(range(256)))
    assert huffman.decode(coded, len(coded)) == bytes(range(256))
    block = bytes(range(0x81, 0x81 + 61))
    assert hpack.Decoder(max_fields=200).decode(block)[0] == reference.Decoder().decode(
        block, raw=True
    )


def test_the_oldest_field_of_a_full_table_is_reached():
    encoder, decoder = reference.Encoder(), hpack.Decoder(max_fields=200)
    fields = [(b"x", b"%d" % number) for number in range(110)]
    decoder.decode(encoder.encode(fields))
    assert decoder.decode(encoder.encode(fields)) == (fields, True)


@for_any(FIELDS)
def test_what_is_encoded_needs_no_table(fields):
    decoder = reference.Decoder(max_header_list_size=1 << 20)
    assert decoder.decode(hpack.encode(fields), raw=True) == fields
    assert not decoder.header_table.dynamic_entries


@for_any(
    st.lists(st.tuples(FIELDS, st.booleans(), st.sampled_from([0, 99, 4096, 4096])), max_size=6),
    edits(),
)
def test_blocks_are_decoded_as_the_reference_does_even_when_damaged(blocks, changes):
    encoder, ours = reference.Encoder(), hpack.Decoder(max_fields=200)
    theirs = reference.Decoder(max_header_list_size=1 << 30)
    for fields, coded, table_bytes in blocks:
        if table_bytes != encoder.header_table_size:
            encoder.header_table_size = table_bytes
        block = encoder.encode(fields, coded and len(repr(fields)) < 1000)
        assert ours.decode(block)[0] == theirs.decode(block, raw=True)
    damaged = edited(encoder.encode([(b"x", b"v"), (b":path", b"/a"), (b"x", b"v")]), changes)
    try:
        expected = theirs.decode(damaged, raw=True)
    except reference.HPACKError:
        expected = None
    try:
        assert ours.decode(damaged)[0] == expected
    except ProtocolError:
        assert expected is None


CALL = st.tuples(
    *(
        st.sampled_from([choices[0]] * 6 + choices)
        for choices in (
            [(b":method", b"POST"), (b":method", b"GET"), (b":scheme", b"http")],
            [(b":path", path) for path in (b"/a.B/C", b"/a.B/D", b"a.B/C", b"/a?b", b"/%41", b"")],
            [
                (b"content-type", kind)
                for kind in (b"application/grpc", b"application/grpc+x", b"a")
            ],
            [(b"grpc-timeout", time) for time in (b"1S", b"2S", b"3m", b"", b"0S", b"x", b"+1S")],
            [(b"a", b"1"), (b"a", b"\n"), (b"a", b"2"), (b"A", b"1"), (b"connection", b"")],
            [(b"b", b"1"), (b"a", b"3"), (b"grpc-timeout", b"1H"), (b":path", b"/")],
        )
    )
)


def verdict(reader, block):
    try:
        return reader.known.get(block) or reader.read(block)
    except (ProtocolError, RequestRefused) as error:
        return str(error)


@for_any(st.lists(CALL, min_size=5, max_size=30))
def test_earlier_calls_never_change_the_verdict_on_a_call(calls):
    encoder, reader = reference.Encoder(), HeaderReader()
    verdicts = [verdict(reader, encoder.encode(call)) for call in calls]
    assert verdicts == [verdict(HeaderReader(), hpack.encode(call)) for call in calls]


def test_each_call_keeps_its_own_headers_while_new_values_turn_the_table_over():
    encoder, reader = reference.Encoder(), HeaderReader()
    calls = [
        [
            *http2.grpc_headers(b"/a.B/C%d" % (number // 3 % 4)),
            (b"grpc-timeout", b"%du" % (4_999_999 - number // 2)),
            (b"token" if number % 50 else b"hasleader", b"t%d" % (number % 7)),
            *[(b"traceparent", b"00-%032x-01" % number)] * (number > 400),
        ]
        for number in range(600)
    ]
    assert [verdict(reader, encoder.encode(call)) for call in calls] == list(map(dict, calls))


STREAMS = st.sampled_from([1, 1, 3, 3, 5, 7])
REQUESTS = [
    *(http2.grpc_headers(path) for path in (b"/t/Echo", b"/t/Long", b"/t/Stream", b"/t/None")),
    [(b":method", b"POST"), (b":path", b"/web")],
]
FRAME = st.one_of(
    st.builds(
        http2.header_frames,
        STREAMS,
        st.sampled_from([hpack.encode(it) for it in (*REQUESTS, [])]),
        st.sampled_from([0, 0, http2.END_STREAM]),
        st.sampled_from([9, 999]),
    ),
    st.builds(
        http2.frame, st.just(http2.DATA), st.integers(0, 1), STREAMS, st.just(http2.grpc_body(b"m"))
    ),
    st.builds(
        http2.frame,
        st.sampled_from([http2.RST_STREAM, http2.WINDOW_UPDATE]),
        st.just(0),
        STREAMS,
        st.binary(min_size=4, max_size=4),
    ),
    st.builds(http2.setting, st.sampled_from([1, 4]), st.sampled_from([0, 3, 99_999])),
)


@for_any(st.lists(FRAME, max_size=14), edits(), CUTS, examples=300)
def test_no_frames_raise_or_leave_memory_counted(frames, changes, sizes):
    def stream(call):
        return SimpleNamespace(
            on_message=call.send, on_half_close=call.finish, on_writable=int, on_end=int
        )

    routes = Routes(
        unary={
            b"/t/Echo": lambda call, message: call.reply(message),
            b"/t/Long": lambda call, _: call.reply(bytes(70_000)),
        },
        streams={b"/t/Stream": stream},
        http={"/web": lambda request, respond: respond(HttpResponse(200, request.body))},
    )
    faults, closed = [], []

    async def converse():
        asyncio.get_running_loop().set_exception_handler(lambda _, fault: faults.append(fault))
        connection = SimpleNamespace(
            limits=Limits(),
            routes=routes,
            is_tls=False,
            common_name=None,
            budget=ConnectionBudget(MemoryBudget(), int),
            remote_address="",
            remote_host="",
            abort=int,
            charge_to=len,
            transport=SimpleNamespace(write=len, is_closing=bool),
            set_reading=int,
            close=lambda: closed.append(True),
        )
        session = Http2Session(connection)
        session.data_received(http2.frame(http2.SETTINGS, 0, 0))
        # Streams are opened in order, so that most inputs get past their first frame.
        opening = [http2.header_frames(n, hpack.encode(REQUESTS[n // 2])) for n in (1, 3, 5)]
        for piece in cut(b"".join(opening) + edited(b"".join(frames), changes), sizes):
            if not closed:
                session.data_received(piece)
                await asyncio.sleep(0)
        session.abandon()
        assert (session.budget.request_bytes, session._sender.queued_bytes) == (0, 0)

    crashes = logging.Handler(logging.ERROR)
    crashes.emit = faults.append
    logging.getLogger("petcd").addHandler(crashes)
    try:
        asyncio.run(converse())
    finally:
        logging.getLogger("petcd").removeHandler(crashes)
    assert faults == []
