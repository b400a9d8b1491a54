"""The metrics of the links to other members."""

from collections.abc import Iterator, Mapping

from prometheus_client import Histogram
from prometheus_client.core import CounterMetricFamily, Metric

from petcd.net.peer_traffic import Traffic
from petcd.services.metrics.families import collected

_BOUNDS_S = tuple(0.0001 * 2**power for power in range(16))


class PeerCollector:
    def __init__(self, traffic: Mapping[int, Traffic]) -> None:
        """`traffic` is the network's live table, by member ID."""
        self._traffic = traffic
        self._round_trips = Histogram(
            "etcd_network_peer_round_trip_time_seconds",
            "The time that a peer takes to answer a ping.",
            ["To"],
            buckets=_BOUNDS_S,
            registry=None,
        )

    def collect(self) -> Iterator[Metric]:
        sent = _by_peer("sent_bytes", "Bytes sent to a peer.", "To")
        received = _by_peer("received_bytes", "Bytes received from a peer.", "From")
        failures = _by_peer("sent_failures", "Packets that could not be sent to a peer.", "To")
        for peer, traffic in self._traffic.items():
            name = f"{peer:x}"
            sent.add_metric([name], traffic.sent_bytes)
            received.add_metric([name], traffic.received_bytes)
            failures.add_metric([name], traffic.send_failures)
            round_trips = self._round_trips.labels(name)
            while traffic.round_trips_s:
                round_trips.observe(traffic.round_trips_s.popleft())
        yield from (sent, received, failures)
        yield from collected(self._round_trips)


def _by_peer(name: str, meaning: str, label: str) -> CounterMetricFamily:
    return CounterMetricFamily(f"etcd_network_peer_{name}_total", meaning, labels=[label])
