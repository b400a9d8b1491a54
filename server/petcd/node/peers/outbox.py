"""Gathers what one turn of the loop has for each peer into one packet."""

from collections.abc import Callable, Sequence

from petcd.api.encoding import varint
from petcd.api.pb.peer_pb2 import Packet
from petcd.node.protocols import Network
from petcd.raft.ready import Addressed

_MESSAGES_TAG = b"\x0a"


class Outbox:
    def __init__(self, network: Network, wake: Callable[[], None]) -> None:
        self._network = network
        self._wake = wake
        self.packets: dict[int, Packet] = {}

    def to(self, peer: int) -> Packet:
        packet = self.packets.get(peer)
        if packet is None:
            packet = self.packets[peer] = Packet()
            self._wake()
        return packet

    def flush(self, messages: Sequence[Addressed] = ()) -> None:
        """Sends the packets, and Raft's `messages`, which are framed here to save copying them."""
        parts: dict[int, list[bytes]] = {}
        if self.packets:
            parts = {peer: [packet.SerializeToString()] for peer, packet in self.packets.items()}
            self.packets = {}
        last = None
        for peer, message in messages:
            if message is not last:
                last, encoded = message, message.SerializeToString()
                head = _MESSAGES_TAG + varint(len(encoded))
            if peer in parts:
                parts[peer] += head, encoded
            else:
                parts[peer] = [head, encoded]
        for peer, packet in parts.items():
            self._network.send(peer, b"".join(packet))
