"""Every name that a setting can go by: today's, `experimental-*`, and those etcd has removed."""

import difflib
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from petcd.config.option import Option
from petcd.config.options import GATES, OPTIONS


@dataclass(frozen=True)
class Name:
    flag: str
    file_key: str | None
    option: Option

    @property
    def variable(self) -> str:
        return variable(self.flag)


def variable(flag: str) -> str:
    return "ETCD_" + flag.upper().replace("-", "_")


def _experimental(stem: str, option: Option) -> Name:
    return Name(f"experimental-{stem}", f"experimental-{stem}", option)


EXPERIMENTAL = (
    *(_experimental(name, row) for name, row in OPTIONS.items() if row.experimental),
    Name(
        "experimental-snapshot-catchup-entries",
        "experimental-snapshot-catch-up-entries",
        OPTIONS["snapshot-catchup-entries"],
    ),
    _experimental("compact-hash-check-enabled", GATES["CompactHashCheck"]),
    _experimental("enable-lease-checkpoint", GATES["LeaseCheckpoint"]),
    _experimental("enable-lease-checkpoint-persist", GATES["LeaseCheckpointPersist"]),
    _experimental("initial-corrupt-check", GATES["InitialCorruptCheck"]),
    _experimental("stop-grpc-service-on-defrag", GATES["StopGRPCServiceOnDefrag"]),
    _experimental("txn-mode-write-with-shared-buffer", GATES["TxnModeWriteWithSharedBuffer"]),
)

_CURRENT = (*(Name(name, row.file_key, row) for name, row in OPTIONS.items()), *EXPERIMENTAL)
FLAGS = {name.flag: name for name in _CURRENT}

#: etcd 3.6 drops these two with a warning and starts without the checks that they ask for.
#: As variables and file keys they are honoured here: a trusted CA makes certificates mandatory.
OLD_CA = (
    Name("ca-file", "client-transport-security.ca-file", OPTIONS["trusted-ca-file"]),
    Name("peer-ca-file", "peer-transport-security.ca-file", OPTIONS["peer-trusted-ca-file"]),
)

VARIABLES = {name.variable: name for name in (*_CURRENT, *OLD_CA)}
FILE_KEYS = {name.file_key: name for name in (*_CURRENT, *OLD_CA) if name.file_key}

_NO_V2 = "there is no v2 API"
_PROXY_TIMES = ("failure-wait", "refresh-interval", "dial-timeout", "write-timeout", "read-timeout")

#: Names that etcd removed before 3.6, each with the way out.
REMOVED = {
    "ca-file": "use trusted-ca-file and client-cert-auth",
    "peer-ca-file": "use peer-trusted-ca-file and peer-client-cert-auth",
    "enable-v2": _NO_V2,
    "experimental-enable-v2v3": _NO_V2,
    "debug": "use log-level=debug",
    "log-output": "use log-outputs",
    "log-package-levels": "use log-level",
    "experimental-backend-bbolt-freelist-type": "the store is RocksDB, which has no freelist",
    "proxy": _NO_V2,
    **{f"proxy-{name}": _NO_V2 for name in _PROXY_TIMES},
}

#: Flags that etcd 3.6 still parses, each with a value, and ignores.
IGNORED = (
    "cluster-active-size",
    "cluster-remove-delay",
    "cluster-sync-interval",
    "config",
    "force",
    "max-result-buffer",
    "max-retry-attempts",
    "peer-heartbeat-interval",
    "peer-election-timeout",
    "retry-interval",
    "snapshot",
    "v",
    "vv",
    "test.coverprofile",
    "test.outputdir",
)


def title(option: Option) -> str:
    """What to call an option in a message."""
    gate = next((name for name, row in GATES.items() if row is option), None)
    return f"feature-gates={gate}" if gate else option.name


def hint(flag: str) -> str:
    """What to add to the complaint about an unknown flag name; empty if nothing helps."""
    if flag in REMOVED:
        return f"; etcd removed it before 3.6: {REMOVED[flag]}"
    return nearest(flag, FLAGS)


def nearest(unknown: str, known: Iterable[str], spell: Callable[[str], str] = str) -> str:
    by_lower_case = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(unknown.lower(), by_lower_case, n=1, cutoff=0.75)
    return f"; did you mean {spell(by_lower_case[matches[0]])}?" if matches else ""
