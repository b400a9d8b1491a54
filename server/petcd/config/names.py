"""Every name that a setting can go by: today's, `experimental-*`, and those etcd has removed."""

import difflib
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from petcd.config import retired
from petcd.config.option import Option, Status
from petcd.config.options import GATES, OPTIONS

# An empty variable in a script must not found a cluster, turn a check off or move a listener, so
# as in etcd an empty `initial-cluster-state`, boolean or number is an error.
_UNSET_BY_EMPTY = (
    *("data-dir", "auto-compaction-mode", "auth-token", "tls-min-version", "metrics", "proxy"),
    *("logger", "log-level", "log-format", "log-rotation-config-json", "discovery-fallback"),
    *("advertise-client-urls", "initial-advertise-peer-urls", "v2-deprecation"),
)


@dataclass(frozen=True)
class Name:
    flag: str
    file_key: str | None
    option: Option

    @property
    def variable(self) -> str:
        return variable(self.flag)

    @property
    def is_unset_by_empty(self) -> bool:
        """An empty text is no value of its kind, and etcd takes that for the default."""
        return self.flag in _UNSET_BY_EMPTY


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

#: etcd 3.6 drops these two with a warning and starts without the checks that they ask for.
#: They are honoured here: a trusted CA makes certificates mandatory.
OLD_CA = (
    Name("ca-file", "client-transport-security.ca-file", OPTIONS["trusted-ca-file"]),
    Name("peer-ca-file", "peer-transport-security.ca-file", OPTIONS["peer-trusted-ca-file"]),
)

#: Names from before 3.6. Settings of the time when both names existed often have both.
RENAMED = (
    *OLD_CA,
    Name("log-output", "log-output", OPTIONS["log-outputs"]),
    _experimental("backend-bbolt-freelist-type", OPTIONS["backend-bbolt-freelist-type"]),
    _experimental("max-learners", OPTIONS["max-learners"]),
)

_ALL = (
    *(Name(name, row.file_key, row) for name, row in OPTIONS.items()),
    *EXPERIMENTAL,
    *RENAMED,
    *(Name(name, name, row.option(name)) for name, row in retired.OPTIONS.items()),
)
FLAGS = {name.flag: name for name in _ALL}
VARIABLES = {name.variable: name for name in _ALL}

#: In lower case. Beside etcd 3.6's keys, the options that it reads only as flags, the spelling of
#: 3.5 for one, and one from the sample file of 3.2, which no etcd has ever read.
FILE_KEYS = {
    name.file_key or name.flag: name for name in _ALL if name.flag not in ("config-file", "version")
} | {
    "experimental-snapshot-catchup-entries": FLAGS["experimental-snapshot-catchup-entries"],
    "peer-transport-security.peer-client-cert-auth": FLAGS["peer-client-cert-auth"],
}

#: The keys that are worth a refusal when they are misspelt or misplaced.
TAKING_EFFECT = {
    key: name for key, name in FILE_KEYS.items() if name.option.status is not Status.RETIRED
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
    return nearest(flag, FLAGS)


def nearest(unknown: str, known: Iterable[str], spell: Callable[[str], str] = str) -> str:
    by_lower_case = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(unknown.lower(), by_lower_case, n=1, cutoff=0.75)
    return f"; did you mean {spell(by_lower_case[matches[0]])}?" if matches else ""
