"""The vocabulary of HTTP/2 (RFC 9113): frames, settings and errors."""

import struct
from enum import IntEnum

HEAD = struct.Struct(">IBI")
"""Precedes each payload: `length << 8 | type`, the flags, and the stream ID."""
SETTING = struct.Struct(">HI")

# These are not enums, which are slower, since each frame is compared with several of them.
DATA, HEADERS, PRIORITY, RST_STREAM, SETTINGS = range(5)
PUSH_PROMISE, PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = range(5, 10)

END_STREAM = ACK = 0x01
END_HEADERS = 0x04
PADDED = 0x08
WITH_PRIORITY = 0x20

PAYLOAD_BYTES = {PRIORITY: 5, RST_STREAM: 4, PING: 8, WINDOW_UPDATE: 4}
ON_A_STREAM = (DATA, HEADERS, PRIORITY, RST_STREAM)
ON_THE_CONNECTION = (SETTINGS, PING, GOAWAY)

HEADER_TABLE_SIZE, ENABLE_PUSH, MAX_CONCURRENT_STREAMS = range(1, 4)
INITIAL_WINDOW_SIZE, MAX_FRAME_SIZE, MAX_HEADER_LIST_SIZE = range(4, 7)

DEFAULT_WINDOW_BYTES = 65_535
MAX_31_BITS = 2**31 - 1
"""The highest stream ID, and the largest window."""


class ErrorCode(IntEnum):
    NO_ERROR = 0
    PROTOCOL_ERROR = 1
    INTERNAL_ERROR = 2
    FLOW_CONTROL_ERROR = 3
    STREAM_CLOSED = 5
    FRAME_SIZE_ERROR = 6
    REFUSED_STREAM = 7
    COMPRESSION_ERROR = 9
    ENHANCE_YOUR_CALM = 11


class ProtocolError(Exception):
    """The client broke a rule. The cause is logged, so it never quotes the value of a header."""

    def __init__(self, cause: str, code: ErrorCode = ErrorCode.PROTOCOL_ERROR) -> None:
        super().__init__(cause)
        self.code = code


class StreamError(ProtocolError):
    """Only the stream is reset. Any other ProtocolError ends the connection."""


def goaway(last_stream_id: int, code: ErrorCode, cause: str = "") -> bytes:
    return frame(GOAWAY, 0, 0, last_stream_id.to_bytes(4) + code.to_bytes(4) + cause.encode())


def frame(kind: int, flags: int, stream_id: int, payload: bytes = b"") -> bytes:
    return HEAD.pack(len(payload) << 8 | kind, flags, stream_id) + payload


def content(payload: bytes, flags: int) -> bytes:
    """Strips a payload of its padding and its priority."""
    start, end = 0, len(payload)
    if flags & PADDED:
        start, end = 1, end - int.from_bytes(payload[:1])
    if flags & WITH_PRIORITY:
        start += PAYLOAD_BYTES[PRIORITY]
    if end < start:
        raise ProtocolError("a frame is too short for its padding and priority")
    return payload[start:end]
