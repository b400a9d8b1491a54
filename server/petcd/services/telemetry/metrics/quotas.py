"""The metrics of the prefixes that have quotas."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from prometheus_client.core import Metric

from petcd.api.pb.quota_pb2 import QuotaStatus
from petcd.node.chores.prefix_history import PrefixHistory
from petcd.node.replica import Replica
from petcd.services.telemetry.metrics.families import Series, counters, gauge, gauges
from petcd.state.mvcc.accounts import Account
from petcd.state.quotas import printable

MAX_PREFIXES = 200

_LIMITS = {name.lower(): limit for name, limit in QuotaStatus.Limit.items() if limit}


@dataclass(eq=False, repr=False)
class QuotaCollector:
    _replica: Replica
    _history: PrefixHistory

    def collect(self) -> Iterator[Metric]:
        accounts = self._replica.machine.store.accounts.all
        if not accounts:
            return
        yield gauge("petcd_quota_prefixes", "The prefixes that have a quota.", len(accounts))
        nearest = heapq.nlargest(MAX_PREFIXES, accounts, key=self._nearness)
        shown: Series[Account] = {(printable(it.prefix),): it for it in nearest}
        values: tuple[tuple[str, str, Callable[[Account], int | None]], ...] = (
            ("keys", "The live keys under the prefix.", lambda it: it.keys),
            ("live_bytes", "The size of its live keys.", lambda it: it.live_bytes),
            ("history_bytes", "The size of its history.", lambda it: it.history_bytes),
            ("limit_bytes", "The limit for its live keys.", lambda it: it.limit_bytes or None),
            (
                "history_limit_bytes",
                "The limit for its history.",
                lambda it: self._history.limit_bytes(it) or None,
            ),
            (
                "writes_per_second",
                "The limit for its writes.",
                lambda it: it.quota.writes_per_second or None,
            ),
        )
        for name, meaning, value_of in values:
            series = {label: n for label, it in shown.items() if (n := value_of(it)) is not None}
            yield gauges(f"petcd_quota_{name}", meaning, ["prefix"], series)
        yield counters(
            "petcd_quota_writes_total",
            "Puts under the prefix, alone or in a Txn.",
            ["prefix"],
            {label: it.puts for label, it in shown.items()},
        )
        yield counters(
            "petcd_quota_refused_total",
            "Requests of this member's clients that a limit of the prefix refused.",
            ["prefix", "limit"],
            {
                (*label, name): it.refusals[limit]
                for label, it in shown.items()
                for name, limit in _LIMITS.items()
            },
        )

    def _nearness(self, account: Account) -> tuple[float, int]:
        """One that has been refused at its rate counts as full. Among equals, size decides."""
        shares = [float(account.refusals[QuotaStatus.RATE] > 0)]
        if account.limit_bytes:
            shares.append(account.live_bytes / account.limit_bytes)
            shares.append(account.history_bytes / (self._history.limit_bytes(account) or 1))
        return max(shares), account.stored_bytes
