"""The option table: etcd 3.6's options and petcd's own, as typed fields that `Config` inherits.

A field's name is its flag's, with `_s` added where the value is in seconds. A group's docstring is
its heading in the manual. The groups have no `__init__`, `__repr__` or `__eq__`, because generating
those would slow every start. Run `make generate` after a change.
"""

# ruff: noqa: RUF009, E501
# fmt: off

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from petcd.config.kinds import (
    BOOL,
    BYTES,
    CLUSTER,
    COMMA_LIST,
    DIRECTORY,
    DURATION,
    INT,
    LIST,
    MILLISECONDS,
    PASSWORD,
    PATH,
    PROXY,
    SECONDS,
    SOME_URLS,
    STRING,
    UINT,
    UINT32,
    URLS,
    choice,
    word,
)
from petcd.config.option import NOT_IN_FILE, Support, gate, option, rows
from petcd.config.urls import Cluster, Urls

WORKS, NO_MEANING = Support.WORKS, Support.NO_MEANING

_CLIENT = "client-transport-security."
_PEER = "peer-transport-security."
_DISCOVERY = "discovery-config.client."


class CompactionMode(StrEnum):
    PERIODIC = "periodic"
    REVISION = "revision"


class InitialClusterState(StrEnum):
    NEW = "new"
    EXISTING = "existing"


class ProxyMode(StrEnum):
    OFF = "off"
    ON = "on"
    READONLY = "readonly"


class LogFormat(StrEnum):
    JSON = "json"
    CONSOLE = "console"


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class MemberOptions:
    """Member and storage"""

    name: str = option(WORKS, STRING, "default", "This member's name.", zero_means="default")
    data_dir: Path = option(WORKS, DIRECTORY, "default.etcd", "Where the member keeps its data. Unset, it is the name plus `.etcd`.")
    wal_dir: Path | None = option(WORKS, PATH, "", "A separate directory for the Raft log. It is chosen when the member is created, and may be moved later.")
    snapshot_count: int = option(WORKS, UINT, "10000", "Entries to apply between truncations of the Raft log.", zero_means="10000")
    snapshot_catchup_entries: int = option(WORKS, UINT, "5000", "Entries kept for slow followers when the log is truncated.", zero_means="5000")
    max_snapshots: int = option(NO_MEANING, UINT, "5", "Snapshot files are not kept.")
    max_wals: int = option(NO_MEANING, UINT, "5", "The log's files go as it is truncated.")
    quota_backend_bytes: int = option(WORKS, BYTES, "0", "Size of the store at which the NOSPACE alarm stops writes. Negative: no quota.", zero_means=str(2 * 2**30))
    backend_bbolt_freelist_type: str = option(NO_MEANING, STRING, "", "The store is RocksDB, which has no freelist.")
    backend_batch_interval_s: float = option(NO_MEANING, DURATION, "0", "The store is RocksDB; there are no bbolt batches.")
    backend_batch_limit: int = option(NO_MEANING, INT, "0", "The store is RocksDB; there are no bbolt batches.")
    bootstrap_defrag_threshold_megabytes: int = option(NO_MEANING, UINT, "0", "RocksDB gives space back as it runs.", experimental=True)
    memory_mlock: bool = option(WORKS, BOOL, "false", "Keep the process's pages in RAM. It needs CAP_IPC_LOCK, or no limit on locked memory.", experimental=True)
    unsafe_no_fsync: bool = option(WORKS, BOOL, "false", "Acknowledge writes without syncing them.")
    max_txn_ops: int = option(WORKS, UINT, "128", "Most operations in one transaction.")
    max_request_bytes: int = option(WORKS, UINT, "1572864", "Largest request, in bytes.")
    auto_compaction_mode: CompactionMode = option(WORKS, choice(CompactionMode, "unknown auto-compaction-mode"), "periodic", "Whether the retention is a time or a number of revisions.")
    auto_compaction_retention: str = option(WORKS, STRING, "0", "History to keep; 0 keeps all. Periodic: a duration, or a number of hours. Revision: a count.", zero_means="0")
    compaction_batch_limit: int = option(WORKS, UINT, "0", "Most versions that compaction deletes in one batch.", zero_means="1000", experimental=True)
    compaction_sleep_interval_s: float = option(WORKS, DURATION, "0", "Pause between compaction's batches.", zero_means="10ms", experimental=True)


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class RaftOptions:
    """Raft and bootstrap"""

    heartbeat_interval_s: float = option(WORKS, MILLISECONDS, "100", "Time between a leader's heartbeats.")
    election_timeout_s: float = option(WORKS, MILLISECONDS, "1000", "Silence after which a follower stands for election: from 5 heartbeats to 50000.")
    initial_election_tick_advance: bool = option(WORKS, BOOL, "true", "Shorten the first election timeout after a start.")
    pre_vote: bool = option(WORKS, BOOL, "true", "Poll the others before an election, so that a returning member cannot unseat the leader.")
    raft_read_timeout_s: float = option(WORKS, DURATION, "5s", "Silence after which a link to a peer is dropped and dialled anew.", yaml=NOT_IN_FILE, floor="5s")
    raft_write_timeout_s: float = option(WORKS, DURATION, "5s", "Time without progress in sending after which a link to a peer is dropped.", yaml=NOT_IN_FILE, floor="5s")
    initial_advertise_peer_urls: Urls = option(WORKS, SOME_URLS, "http://localhost:2380", "Where the other members reach this one.")
    initial_cluster: Cluster = option(WORKS, CLUSTER, "default=http://localhost:2380", "Every member's name and peer URLs. Unset, it is this member alone, or what discovery finds.")
    initial_cluster_state: InitialClusterState = option(WORKS, choice(InitialClusterState, "unexpected clusterState"), "new", "Whether an empty member founds a cluster or joins one.")
    initial_cluster_token: str = option(WORKS, STRING, "etcd-cluster", "Makes a new cluster's IDs differ from those of others on the same URLs.")
    strict_reconfig_check: bool = option(WORKS, BOOL, "true", "Refuse a membership change that would lose quorum.")
    max_learners: int = option(WORKS, UINT, "1", "Most learners at a time.")
    force_new_cluster: bool = option(WORKS, BOOL, "false", "Keep the data and drop every other member.")
    corrupt_check_time_s: float = option(WORKS, DURATION, "0", "Time between comparisons of the members' hashes; 0 is off.", experimental=True)
    compact_hash_check_time_s: float = option(WORKS, DURATION, "1m", "Time between checks under the CompactHashCheck gate.", experimental=True)
    downgrade_check_time_s: float = option(NO_MEANING, DURATION, "5s", "There is no earlier etcd version to downgrade to.", experimental=True)
    feature_gates: tuple[str, ...] = option(WORKS, COMMA_LIST, "", "Feature gates to set, as `A=true,B=false`.")
    v2_deprecation: str = option(NO_MEANING, word("not-yet", "write-only", "write-only-skip-check", "write-only-drop-data", "gone"), "write-only", "v2 keys are kept in the v3 store.")


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class ListenerOptions:
    """Listeners"""

    listen_peer_urls: Urls = option(WORKS, SOME_URLS, "http://localhost:2380", "Where to listen for other members.")
    listen_client_urls: Urls = option(WORKS, SOME_URLS, "http://localhost:2379", "Where to listen for clients, gRPC and HTTP alike.")
    listen_client_http_urls: Urls = option(WORKS, URLS, "", "Serve HTTP here and no longer on the client URLs.")
    listen_metrics_urls: Urls = option(WORKS, URLS, "", "Further places to serve the metrics and the health endpoints.")
    advertise_client_urls: Urls = option(WORKS, SOME_URLS, "http://localhost:2379", "Where clients reach this member.")
    max_concurrent_streams: int = option(WORKS, UINT32, "4294967295", "Most open calls on one client connection.", zero_means="4294967295")
    grpc_keepalive_min_time_s: float = option(WORKS, DURATION, "5s", "Least time that a client must leave between pings.")
    grpc_keepalive_interval_s: float = option(WORKS, DURATION, "2h", "Idle time after which a client is pinged; 0 is off.")
    grpc_keepalive_timeout_s: float = option(WORKS, DURATION, "20s", "Time to wait for the answer to a ping; 0 is off.")
    socket_reuse_port: bool = option(WORKS, BOOL, "false", "Set SO_REUSEPORT on the listeners.", yaml="socket-options.reuse-port")
    socket_reuse_address: bool = option(WORKS, BOOL, "false", "Set SO_REUSEADDR on the listeners. As in etcd, it is set without this too.", yaml="socket-options.reuse-address")
    enable_grpc_gateway: bool = option(WORKS, BOOL, "true", "Serve the API as JSON over HTTP.")
    enable_v2: bool = option(WORKS, BOOL, "false", "Serve etcd's v2 API. Without a retention, it makes `quota-compaction` true by default.")
    watch_progress_notify_interval_s: float = option(WORKS, DURATION, "0", "Time between progress notices to an idle watch.", zero_means="10m", floor="100ms", experimental=True)
    cors: tuple[str, ...] = option(WORKS, COMMA_LIST, "", "Origins whose web pages may call; `*` is any. Other pages are refused.")
    host_whitelist: tuple[str, ...] = option(WORKS, COMMA_LIST, "*", "Host names that plain HTTP requests may carry.", zero_means="*")


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class TlsOptions:
    """TLS"""

    cert_file: Path | None = option(WORKS, PATH, "", "The certificate shown to clients.", yaml=_CLIENT + "cert-file")
    key_file: Path | None = option(WORKS, PATH, "", "The key of `cert-file`.", yaml=_CLIENT + "key-file")
    client_cert_file: Path | None = option(WORKS, PATH, "", "The certificate that a v2 proxy shows to the members, in place of `cert-file`. A member has no use for it.", yaml=_CLIENT + "client-cert-file")
    client_key_file: Path | None = option(WORKS, PATH, "", "The key of `client-cert-file`.", yaml=_CLIENT + "client-key-file")
    client_cert_auth: bool = option(WORKS, BOOL, "false", "Require client certificates, and take the CN as the user.", yaml=_CLIENT + "client-cert-auth")
    trusted_ca_file: Path | None = option(WORKS, PATH, "", "Require client certificates signed by this CA.", yaml=_CLIENT + "trusted-ca-file")
    client_crl_file: Path | None = option(WORKS, PATH, "", "Revoked client certificates.", yaml=NOT_IN_FILE)
    client_cert_allowed_hostname: tuple[str, ...] = option(WORKS, LIST, "", "A client's certificate must name one of these hosts.", yaml=_CLIENT + "allowed-hostname")
    auto_tls: bool = option(WORKS, BOOL, "false", "Serve clients with a self-signed certificate.", yaml=_CLIENT + "auto-tls")
    peer_cert_file: Path | None = option(WORKS, PATH, "", "The certificate shown to peers.", yaml=_PEER + "cert-file")
    peer_key_file: Path | None = option(WORKS, PATH, "", "The key of `peer-cert-file`.", yaml=_PEER + "key-file")
    peer_client_cert_file: Path | None = option(WORKS, PATH, "", "The certificate for calls to peers.", yaml=_PEER + "client-cert-file")
    peer_client_key_file: Path | None = option(WORKS, PATH, "", "The key of `peer-client-cert-file`.", yaml=_PEER + "client-key-file")
    peer_client_cert_auth: bool = option(WORKS, BOOL, "false", "Require certificates of peers.", yaml=_PEER + "client-cert-auth")
    peer_trusted_ca_file: Path | None = option(WORKS, PATH, "", "Require peer certificates signed by this CA.", yaml=_PEER + "trusted-ca-file")
    peer_crl_file: Path | None = option(WORKS, PATH, "", "Revoked peer certificates.", yaml=NOT_IN_FILE)
    peer_cert_allowed_cn: tuple[str, ...] = option(WORKS, LIST, "", "A peer's certificate must have one of these CNs.", yaml=_PEER + "allowed-cn")
    peer_cert_allowed_hostname: tuple[str, ...] = option(WORKS, LIST, "", "A peer's certificate must name one of these hosts.", yaml=_PEER + "allowed-hostname")
    peer_auto_tls: bool = option(WORKS, BOOL, "false", "Serve peers with a self-signed certificate.", yaml=_PEER + "auto-tls")
    peer_skip_client_san_verification: bool = option(WORKS, BOOL, "false", "Do not match a peer's address against its certificate.", yaml=_PEER + "skip-client-san-verification", experimental=True)
    self_signed_cert_validity: int = option(WORKS, UINT, "1", "Years that a self-signed certificate lasts.")
    cipher_suites: tuple[str, ...] = option(WORKS, LIST, "", "TLS 1.2 cipher suites to allow, by IANA name.")
    tls_min_version: str = option(WORKS, word("TLS1.2", "TLS1.3"), "TLS1.2", "The oldest TLS version to allow.")
    tls_max_version: str = option(WORKS, word("TLS1.2", "TLS1.3", optional=True), "", "The newest TLS version to allow.")


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class AuthOptions:
    """Auth"""

    auth_token: str = option(WORKS, STRING, "simple", "`simple`, or `jwt` and its settings.")
    auth_token_ttl_s: float = option(WORKS, SECONDS, "300", "Life of an idle simple token.", zero_means="300")
    bcrypt_cost: int = option(WORKS, UINT, "10", "Work factor of password hashes, from 4 to 31.")


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class LogOptions:
    """Logs, metrics and tracing"""

    logger: str = option(WORKS, word("zap", also={"capnslog": "zap"}), "zap", "Log lines have the shape of zap's, the only logger of etcd 3.6. `capnslog` means the same.")
    log_level: str = option(WORKS, word("debug", "info", "warn", "error", "panic", "fatal", also={"warning": "warn", "dpanic": "panic"}), "info", "The least level to log.")
    log_format: LogFormat = option(WORKS, choice(LogFormat), "json", "JSON lines, or tab-separated text.")
    log_outputs: tuple[str, ...] = option(WORKS, LIST, "default", "`stderr` (also called `default`), `stdout`, `systemd/journal` and files to append to.", zero_means="default")
    enable_log_rotation: bool = option(WORKS, BOOL, "false", "Rotate the log file.")
    log_rotation_config_json: str = option(WORKS, STRING, '{"maxsize": 100, "maxage": 0, "maxbackups": 0, "localtime": false, "compress": false}', "When to rotate the log file (MiB), and what to keep (days, files; 0 keeps all).")
    warning_apply_duration_s: float = option(WORKS, DURATION, "100ms", "Warn when applying an entry takes longer.", experimental=True)
    warning_unary_request_duration_s: float = option(WORKS, DURATION, "0", "Warn when a call takes longer.", zero_means="300ms", experimental=True)
    metrics: str = option(WORKS, word("basic", "extensive"), "basic", "`extensive` adds gRPC latency histograms.")
    enable_pprof: bool = option(WORKS, BOOL, "false", "Serve profiles under /debug/pprof/.")
    enable_distributed_tracing: bool = option(WORKS, BOOL, "false", "Export OpenTelemetry traces.", experimental=True)
    distributed_tracing_address: str = option(WORKS, STRING, "localhost:4317", "The trace collector.", experimental=True)
    distributed_tracing_service_name: str = option(WORKS, STRING, "etcd", "The service name in traces.", experimental=True)
    distributed_tracing_instance_id: str = option(WORKS, STRING, "", "The instance ID in traces.", experimental=True)
    distributed_tracing_sampling_rate: int = option(WORKS, UINT, "0", "Spans to sample in a million.", experimental=True)


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class DiscoveryOptions:
    """Discovery"""

    discovery: str = option(WORKS, STRING, "", "This cluster's URL at a v2 discovery service.")
    discovery_proxy: str = option(WORKS, PROXY, "", "HTTP proxy to the v2 discovery service, as `[http://][USER:PASSWORD@]HOST[:PORT]`.")
    discovery_fallback: str = option(WORKS, word("exit", "proxy"), "exit", "What a new member does if `discovery` finds the cluster full: exit, or become a v2 proxy.")
    discovery_srv: str = option(WORKS, STRING, "", "Domain whose SRV records list the members.")
    discovery_srv_name: str = option(WORKS, STRING, "", "Suffix of the SRV service names.")
    discovery_token: str = option(WORKS, STRING, "", "This cluster's token at the v3 discovery service.", yaml="discovery-config.token")
    discovery_endpoints: tuple[str, ...] = option(WORKS, LIST, "", "Endpoints of the v3 discovery service.", yaml=_DISCOVERY + "endpoints")
    discovery_dial_timeout_s: float = option(WORKS, DURATION, "2s", "Time to wait for a connection to it; 0 is no limit.", yaml=_DISCOVERY + "dial-timeout")
    discovery_request_timeout_s: float = option(WORKS, DURATION, "5s", "Time to wait for its answer.", yaml=_DISCOVERY + "request-timeout")
    discovery_keepalive_time_s: float = option(WORKS, DURATION, "2s", "Time between pings to it; 0 is off. As in etcd, less than 10s means 10s.", yaml=_DISCOVERY + "keepalive-time")
    discovery_keepalive_timeout_s: float = option(WORKS, DURATION, "6s", "Time to wait for its answer to a ping.", yaml=_DISCOVERY + "keepalive-timeout", zero_means="20s")
    discovery_insecure_transport: bool = option(WORKS, BOOL, "true", "Use no TLS for an endpoint without a scheme, unless another option asks for it.", yaml=_DISCOVERY + "secure.insecure-transport")
    discovery_insecure_skip_tls_verify: bool = option(WORKS, BOOL, "false", "Do not verify its certificate.", yaml=_DISCOVERY + "secure.insecure-skip-tls-verify")
    discovery_cert: Path | None = option(WORKS, PATH, "", "The certificate shown to it.", yaml=_DISCOVERY + "secure.cert")
    discovery_key: Path | None = option(WORKS, PATH, "", "The key of `discovery-cert`.", yaml=_DISCOVERY + "secure.key")
    discovery_cacert: Path | None = option(WORKS, PATH, "", "The CA that signed its certificate.", yaml=_DISCOVERY + "secure.cacert")
    discovery_user: str = option(WORKS, STRING, "", "The user to sign in to it as.", yaml=_DISCOVERY + "auth.username")
    discovery_password: str = option(WORKS, PASSWORD, "", "That user's password.", yaml=_DISCOVERY + "auth.password")


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class ProxyOptions:
    """The v2 proxy, as in etcd 3.5"""

    # YAML tools write an unquoted `off` back as `false`, and `on` as `true`.
    proxy: ProxyMode = option(WORKS, choice(ProxyMode, also={"false": "off", "true": "on"}), "off", "Be no member, and relay HTTP requests to the cluster. `readonly` relays only GET.")
    proxy_failure_wait_s: float = option(WORKS, MILLISECONDS, "5000", "How long a member that has failed is tried only after the others.")
    proxy_refresh_interval_s: float = option(WORKS, MILLISECONDS, "30000", "Time between two readings of the member list.", floor="100")
    proxy_dial_timeout_s: float = option(WORKS, MILLISECONDS, "1000", "Time to wait for a connection to a member; 0 is no limit.")
    proxy_write_timeout_s: float = option(WORKS, MILLISECONDS, "5000", "Time for a member to take a request; 0 is no limit.")
    proxy_read_timeout_s: float = option(WORKS, MILLISECONDS, "0", "Silence after which an answer is given up, a long poll's too; 0 is no limit.")


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class OwnOptions:
    """Only in petcd"""

    quota_compaction: bool = option(WORKS, BOOL, "false", "Compact the oldest history before it fills the quota, whatever the retention. NOSPACE then means that the live keys fill it, or that the disk is full.")


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class StandbyOptions:
    """Standby, only in petcd"""

    standby_of: Urls = option(WORKS, URLS, "", "Client URLs of the members of the etcd or petcd that this new cluster follows, until it is promoted.")
    standby_cacert: Path | None = option(WORKS, PATH, "", "The CA that signed the source's certificates. This option and the next four also serve to reach the target of a hand-back.")
    standby_cert: Path | None = option(WORKS, PATH, "", "The certificate shown to the source. If auth is enabled there and `standby-user` is unset, its CN must be a user with the role root.")
    standby_key: Path | None = option(WORKS, PATH, "", "The key of `standby-cert`.")
    standby_user: str = option(WORKS, STRING, "", "A user of the source who has the role root.")
    standby_password_file: Path | None = option(WORKS, PATH, "", "A file whose first line is that user's password.")
    standby_compaction_delay_s: float = option(WORKS, DURATION, "25m", "How long a standby keeps history that its source has compacted, so that quiet watches can move over.")


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class ProcessOptions:
    """Process"""

    config_file: Path | None = option(WORKS, PATH, "", "Read every setting from this YAML file, and none from flags or variables.", yaml=NOT_IN_FILE)
    version: bool = option(WORKS, BOOL, "false", "Print the version and exit.", yaml=NOT_IN_FILE)


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class Gates:
    """Feature gates"""

    initial_corrupt_check: bool = gate(WORKS, "false", "Compare hashes with the peers before serving.")
    compact_hash_check: bool = gate(WORKS, "false", "Compare hashes with the followers after compactions.")
    lease_checkpoint: bool = gate(WORKS, "false", "Keep leases' remaining time over a change of leader.")
    lease_checkpoint_persist: bool = gate(NO_MEANING, "false", "Checkpoints always outlast a restart. Needs LeaseCheckpoint.")
    stop_grpc_service_on_defrag: bool = gate(NO_MEANING, "false", "Defragment never blocks the member.")
    set_member_local_addr: bool = gate(WORKS, "false", "Dial peers from the IP address in the advertised peer URLs.")
    txn_mode_write_with_shared_buffer: bool = gate(NO_MEANING, "true", "The store is RocksDB; there is no bbolt read buffer.")
    fast_lease_keep_alive: bool = gate(NO_MEANING, "true", "A lease is always extended at once, and the answer waits for a ReadIndex.")
    priority_request: bool = gate(NO_MEANING, "false", "Writes are refused by the bytes that wait, and never by how far applying lags.")


GROUPS = (MemberOptions, RaftOptions, ListenerOptions, TlsOptions, AuthOptions, LogOptions, DiscoveryOptions, ProxyOptions, OwnOptions, StandbyOptions, ProcessOptions)

#: By flag name.
OPTIONS = {row.name: row for group in GROUPS for row in rows(group)}
#: By gate name, such as InitialCorruptCheck.
GATES = {row.name.title().replace("-", "").replace("Grpc", "GRPC"): row for row in rows(Gates)}
