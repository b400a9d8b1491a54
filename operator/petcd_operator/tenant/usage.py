"""What a quota's account means for its tenant's status."""

from petcd.api.pb.quota_pb2 import QuotaStatus
from petcd_operator.crd.etcd_tenant import Usage
from petcd_operator.crd.reasons import Reason, Wait


def shown(account: QuotaStatus) -> Usage:
    return Usage(
        keys=account.usage.keys,
        live_bytes=account.usage.live_bytes,
        history_bytes=account.usage.history_bytes,
        quota_bytes=account.quota.limit_bytes or None,
        quota_writes_per_second=account.quota.writes_per_second or None,
    )


def refusal(account: QuotaStatus) -> Wait | None:
    """Why its puts are refused for space. A limit on the rate only slows a client that retries."""
    if account.refusing == QuotaStatus.BYTES:
        message = (
            f"puts are refused, since the keys would pass the quota of {account.quota.limit_bytes} "
            "bytes; reads and deletes work. Delete keys, or raise quota.bytes"
        )
        return Wait(Reason.QuotaExceeded, message, stalled=True)
    if account.refusing == QuotaStatus.HISTORY:
        message = (
            f"puts are refused until a compaction, since the history would pass "
            f"{account.history_limit_bytes} bytes. Write less, or raise quota.bytes"
        )
        return Wait(Reason.QuotaExceeded, message)
    return None
