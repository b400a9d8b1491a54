"""Times how long each pod has given no report, and how long its process has not answered at all."""

from collections.abc import Iterable
from dataclasses import replace

from petcd_operator.cluster.observation import Observation, Pod


class UnresponsiveTimer:
    """A new operator starts the clocks again, which only delays a restart."""

    def __init__(self) -> None:
        self._unresponsive, self._unreported = _Clocks(), _Clocks()

    def measure(self, seen: Observation, now_s: float) -> Observation:
        pods = seen.pods.values()
        unresponsive_s = self._unresponsive.read((it for it in pods if it.unresponsive), now_s)
        unreported_s = self._unreported.read((it for it in pods if it.report is None), now_s)
        timed = {
            n: replace(
                pod,
                unresponsive_s=unresponsive_s.get(n, 0.0),
                unreported_s=unreported_s.get(n, 0.0),
            )
            for n, pod in seen.pods.items()
        }
        return replace(seen, pods=timed)


class _Clocks:
    def __init__(self) -> None:
        # When each silence began, by the pod's UID and the count of its container's restarts.
        self._since_s: dict[tuple[str, int], float] = {}

    def read(self, silent: Iterable[Pod], now_s: float) -> dict[int, float]:
        """The seconds for which each of these pods has been among them, by ordinal."""
        ordinals = {(pod.uid, pod.restarts): pod.ordinal for pod in silent}
        self._since_s = {key: self._since_s.get(key, now_s) for key in ordinals}
        return {ordinal: now_s - self._since_s[key] for key, ordinal in ordinals.items()}
