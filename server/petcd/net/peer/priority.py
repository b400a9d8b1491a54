"""Picks out the parts of a packet that must not wait behind a backlog of log entries.

Those take the priority connection. Raft lets any message overtake another, but appends and
forwarded writes that arrive out of order are rejected and sent again, so they stay on the main one.
"""

from petcd.api.pb.peer_pb2 import Packet
from petcd.api.pb.raft_pb2 import Message

# COMMIT and FAREWELL mean nothing to a member that lacks the entries sent before them.
_IN_ORDER = frozenset({Message.APPEND, Message.COMMIT, Message.FAREWELL})


def split(encoded: bytes) -> tuple[bytes, bytes]:
    """Returns the packets for the priority and the main connection. Either may be empty."""
    packet = Packet.FromString(encoded)
    messages = packet.messages
    urgent = [at for at, message in enumerate(messages[:]) if message.kind not in _IN_ORDER]
    if not (urgent or packet.questions or packet.answers):
        return b"", encoded
    first = Packet(
        messages=[messages[at] for at in urgent], questions=packet.questions, answers=packet.answers
    )
    for at in reversed(urgent):
        del messages[at]
    del packet.questions[:], packet.answers[:]
    return first.SerializeToString(), packet.SerializeToString()
