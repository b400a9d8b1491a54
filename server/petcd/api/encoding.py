"""Protobuf framing by hand, so that stored bytes go into replies without being parsed."""

from petcd.api.pb.rpc_pb2 import AuthEnableResponse

# The longest message that the clients' protobuf decoders accept.
MAX_RESPONSE_BYTES = 2**31 - 1

_LAST = [bytes([n]) for n in range(0x80)]
_NOT_LAST = [bytes([n | 0x80]) for n in range(0x80)]
# The varints of all numbers of 14 bits, and the same bits where more follow.
_SMALL = _LAST + [low + high for high in _LAST[1:] for low in _NOT_LAST]
_CONTINUED = [low + high for high in _NOT_LAST for low in _NOT_LAST]


def varint(number: int) -> bytes:
    if 0 <= number < 0x4000:
        return _SMALL[number]
    if 0 < number < 0x1000_0000:
        return _CONTINUED[number & 0x3FFF] + _SMALL[number >> 14]
    number &= 0xFFFF_FFFF_FFFF_FFFF
    return _CONTINUED[number & 0x3FFF] + varint(number >> 14)


def framed(tag: bytes, body: bytes) -> bytes:
    """A length-delimited field. Its tag is the field number times 8, plus 2."""
    return tag + varint(len(body)) + body


def framed_parts(tag: bytes, parts: list[bytes]) -> list[bytes]:
    """Like `framed`, for a body in parts that is too long to copy."""
    return [tag + varint(sum(map(len, parts))), *parts]


def unframed(field: bytes, start: int = 0) -> bytes:
    """Returns the body of the field that runs from `start` to the end. Its tag is one byte."""
    start += 1
    while field[start] & 0x80:
        start += 1
    return field[start + 1 :]


def split_header(response: bytes) -> tuple[int, bytes]:
    """The revision in the header of any response, and the response without its header."""
    # This kind has no other field, so protobuf keeps the rest as it is.
    parsed = AuthEnableResponse.FromString(response)
    revision = parsed.header.revision
    parsed.ClearField("header")
    return revision, parsed.SerializeToString()


class Headers:
    """Encodes the ResponseHeader, which is field 1 of every response."""

    def __init__(self, cluster_id: int, member_id: int) -> None:
        self._ids = b"\x08" + varint(cluster_id) + b"\x10" + varint(member_id)
        self.set_term(0)

    def set_term(self, term: int) -> None:
        self._fixed = self._ids + b"\x20" + varint(term) + b"\x18"
        self._revision = -1

    def at(self, revision: int) -> bytes:
        if revision != self._revision:
            body = self._fixed + varint(revision)
            self._encoded = b"\x0a" + _SMALL[len(body)] + body
            self._revision = revision
        return self._encoded
