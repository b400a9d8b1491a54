"""A client for petcd and etcd: `Client` blocks, and `AsyncClient` is the same for asyncio.

The names in `__all__`, imported from here, are the public interface. The modules of this package,
and every name that starts with an underscore, are internal and may change in any release. It may
import system, config, formats and api.
"""

from petcd.api.errors import (
    AuthFailed,
    Compacted,
    EtcdError,
    FutureRev,
    LeaseNotFound,
    NoSpace,
    PermissionDenied,
)
from petcd.client.aio import AsyncClient
from petcd.client.blocking import Client, Election, Lease, Lock, Transaction, Watch
from petcd.client.errors import LeaseLost, OutcomeUnknown, Unavailable, WatchCompacted
from petcd.client.keys import KeyRange, Prefix
from petcd.client.lease import AsyncLease
from petcd.client.locks import AsyncElection, AsyncLock
from petcd.client.operations import Compare, Delete, Get, Key, Put, Txn, TxnResult
from petcd.client.results import (
    Alarm,
    DeleteResult,
    Event,
    KeyValue,
    Member,
    PutResult,
    Quota,
    RangeResult,
    Status,
    Usage,
    UsageResult,
)
from petcd.client.stm import AsyncTransaction
from petcd.client.transport.tls import Tls
from petcd.client.watch import AsyncWatch

__all__ = [
    "Alarm",
    "AsyncClient",
    "AsyncElection",
    "AsyncLease",
    "AsyncLock",
    "AsyncTransaction",
    "AsyncWatch",
    "AuthFailed",
    "Client",
    "Compacted",
    "Compare",
    "Delete",
    "DeleteResult",
    "Election",
    "EtcdError",
    "Event",
    "FutureRev",
    "Get",
    "Key",
    "KeyRange",
    "KeyValue",
    "Lease",
    "LeaseLost",
    "LeaseNotFound",
    "Lock",
    "Member",
    "NoSpace",
    "OutcomeUnknown",
    "PermissionDenied",
    "Prefix",
    "Put",
    "PutResult",
    "Quota",
    "RangeResult",
    "Status",
    "Tls",
    "Transaction",
    "Txn",
    "TxnResult",
    "Unavailable",
    "Usage",
    "UsageResult",
    "Watch",
    "WatchCompacted",
]
