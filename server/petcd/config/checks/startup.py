"""The checks that etcd makes on its settings at start-up, with etcd's messages."""

from collections.abc import Iterator

from petcd.config import ConfigError
from petcd.config.checks import discovery, proxy, security, standby
from petcd.config.checks.log_rotation import Rotation
from petcd.config.options import CompactionMode
from petcd.config.settings import Config
from petcd.config.urls import Url, format_urls, is_ip, one_for_each_port

_MAX_ELECTION_MS = 50_000
_ADVISED_QUOTA_BYTES = 8 * 2**30
_ADVISED_REQUEST_BYTES = 10 * 2**20


def check(config: Config, *, has_initial_cluster: bool = False) -> None:
    """Raises ConfigError for the first error. `has_initial_cluster` says the user set that."""
    for errors in (
        _listeners(config),
        discovery.errors(config, has_initial_cluster),
        _timing(config),
        _compaction(config),
        security.errors(config),
        standby.errors(config),
        proxy.errors(config),
        _log_rotation(config),
        _tracing(config),
    ):
        for error in errors:
            raise ConfigError(error)


def warnings(config: Config) -> Iterator[str]:
    """Yields a message for each setting that is allowed but unwise."""
    yield from security.warnings(config)
    yield from discovery.warnings(config)
    yield from standby.warnings(config)
    yield from proxy.warnings(config)
    if (
        config.log_rotation_config_json != Config().log_rotation_config_json
        and not config.enable_log_rotation
    ):
        yield "log-rotation-config-json has no effect without enable-log-rotation"
    for name, size_bytes, advised_bytes in (
        ("quota-backend-bytes", config.quota_backend_bytes, _ADVISED_QUOTA_BYTES),
        ("max-request-bytes", config.max_request_bytes, _ADVISED_REQUEST_BYTES),
    ):
        if size_bytes > advised_bytes:
            yield f"{name} {size_bytes} exceeds the recommended maximum of {advised_bytes}"
    retention = config.auto_compaction_retention.removeprefix("+")
    if config.auto_compaction_mode is CompactionMode.REVISION and not retention.isdecimal():
        yield (
            f"auto-compaction-retention {retention} counts as {config.retention} revisions; "
            "to keep a time, use auto-compaction-mode=periodic"
        )


def _listeners(config: Config) -> Iterator[str]:
    taken: dict[str, Url] = {}
    for url in (
        *security.peer_side(config).listen_urls,
        *one_for_each_port(config.listen_client_urls),
        *one_for_each_port(config.listen_client_http_urls),
        *config.listen_metrics_urls,
    ):
        # With socket-reuse-port the kernel would allow two listeners on one port, and hand each
        # connection to either of them at random.
        if url.address in taken and (url.port or url.is_unix):
            yield f"cannot listen on both {taken[url.address]} and {url}; give each its own port"
        taken[url.address] = url
        if not (url.is_unix or url.host == "localhost" or is_ip(url.host)):
            yield f"expected IP in URL for binding ({url})"
    for flag, urls in (
        ("initial-advertise-peer-urls", config.initial_advertise_peer_urls),
        ("advertise-client-urls", config.advertise_client_urls),
    ):
        for url in urls:
            if not url.host:
                yield f'--{flag} "{format_urls(urls)}" must be "host:port" ({url} has no host)'


def _timing(config: Config) -> Iterator[str]:
    heartbeat_ms = round(config.heartbeat_interval_s * 1000)
    election_ms = round(config.election_timeout_s * 1000)
    if heartbeat_ms == 0:
        yield "--heartbeat-interval must be >0 (set to 0ms)"
    if election_ms == 0:
        yield "--election-timeout must be >0 (set to 0ms)"
    if election_ms < 5 * heartbeat_ms:
        yield (
            f"--election-timeout[{election_ms}ms] should be at least as 5 times as "
            f"--heartbeat-interval[{heartbeat_ms}ms]"
        )
    if election_ms > _MAX_ELECTION_MS:
        yield (
            f"--election-timeout[{election_ms}ms] is too long, and should be set less than "
            f"{_MAX_ELECTION_MS}ms"
        )
    if config.compact_hash_check_time_s == 0:
        yield "--compact-hash-check-time must be >0 (set to 0s)"
    if config.lease_checkpoint_persist and not config.lease_checkpoint:
        yield (
            "enabling feature gate LeaseCheckpointPersist requires enabling feature gate "
            "LeaseCheckpoint"
        )


def _compaction(config: Config) -> Iterator[str]:
    try:
        _ = config.retention
    except ValueError as error:
        yield (
            "error parsing CompactionRetention: "
            f'auto-compaction-retention "{config.auto_compaction_retention}": {error}, '
            "or a whole number of hours or revisions"
        )


def _log_rotation(config: Config) -> Iterator[str]:
    files = set(config.log_outputs) - {"default", "stderr", "stdout", "systemd/journal"}
    if config.enable_log_rotation and len(files) != 1:
        yield "--log-outputs requires a single file path when --log-rotate-config-json is defined"
    try:
        Rotation.parse(config.log_rotation_config_json)
    except ValueError as error:
        yield f"invalid log rotation config in --log-rotation-config-json: {error}"


def _tracing(config: Config) -> Iterator[str]:
    if config.distributed_tracing_sampling_rate > 1_000_000:
        yield "--distributed-tracing-sampling-rate is per million spans, so at most 1000000"
