"""The metrics of a cluster that is, or was, a standby."""

from collections.abc import Iterator

from prometheus_client.core import Metric

from petcd.api.pb.standby_pb2 import State
from petcd.services.telemetry.metrics.families import gauge, gauges
from petcd.standby import status
from petcd.standby.member import StandbyMember


class StandbyCollector:
    def __init__(self, member: StandbyMember) -> None:
        self._member = member

    def collect(self) -> Iterator[Metric]:
        context = self._member.context
        now = status.status(context, self._member.barrier)
        if not now.state:
            return
        yield gauges(
            "petcd_standby_state",
            "1 for the state that the standby is in.",
            ["state"],
            {(State.Name(now.state).lower(),): 1},
        )
        for name, meaning, value in (
            ("source_reachable", "1 if the source answers this member.", now.source_reachable),
            ("lag_revisions", "Revisions of the source that this member lacks.", now.lag_revisions),
            ("lag_seconds", "For how long this member has lacked one.", now.lag_seconds),
        ):
            if context.standby.diverts_writes:
                yield gauge(f"petcd_standby_{name}", meaning, value)
