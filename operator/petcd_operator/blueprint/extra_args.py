"""Checks spec.extraArgs against the server's own option table."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from petcd.config import ConfigError, report
from petcd.config.settings import Config
from petcd.config.sources import arguments, loader
from petcd_operator.crd.model import Json
from petcd_operator.crd.spec import Spec, SpecRefused

# Compaction and snapshots each need room for another copy of the data.
_VOLUME_TO_QUOTA = 3

_OWNED = {
    "the operator sets it; remove it": (
        "name",
        "data-dir",
        "wal-dir",
        "config-file",
        "version",
        "*-urls",
    ),
    "the operator manages the membership; remove it": (
        "initial-cluster*",
        "discovery*",
        "force-new-cluster",
        "max-learners",
        "strict-reconfig-check",
    ),
    "the operator manages TLS; use spec.tls": (
        "*cert-file",
        "*key-file",
        "*trusted-ca-file",
        "*client-cert-auth",
        "*auto-tls",
        "*-cert-allowed-*",
        "peer-skip-client-san-verification",
    ),
    "use spec.standby": (
        "standby-of",
        "standby-*cert",
        "standby-key",
        "standby-user",
        "standby-password-file",
    ),
}


@dataclass(frozen=True)
class Checked:
    # The options, typed and nested as in the config file.
    file: Json
    # What a member that runs with them reports, by flag.
    settings: Json
    config: Config


def check(extra_args: list[str]) -> Checked:
    """Raises SpecRefused."""
    named = set()

    def veto(flag: str) -> str | None:
        named.add(flag)
        for why, patterns in _OWNED.items():
            if any(fnmatchcase(flag, pattern) for pattern in patterns):
                return why
        return None

    try:
        file = arguments.to_mapping(extra_args, veto=veto)
    except ConfigError as error:
        raise SpecRefused(str(error)) from None
    try:
        config = loader.load_mapping(file)
    except ConfigError as error:
        raise SpecRefused(f"extraArgs: {error}") from None
    if config.is_proxy:
        raise SpecRefused(f"extraArgs: proxy={config.proxy} would start no member; remove it")
    fields = report.startup_fields(config)
    # These change nothing in a member. One of 0.1.0 takes them, and does not report them.
    named -= {it for it in named if it.startswith("proxy")}
    named -= set() if config.enable_v2 else {"enable-v2"}
    return Checked(file, {flag: fields[flag] for flag in sorted(named & fields.keys())}, config)


def cautions(spec: Spec) -> list[tuple[str, str]]:
    """Reasons and messages for what is accepted but unwise."""
    config = check(spec.extra_args).config
    found = [("ExtraArgsWarning", warning) for warning in config.warnings]
    needed_bytes = _VOLUME_TO_QUOTA * (config.quota_bytes or 0)
    if not spec.storage.ephemeral and spec.storage.size_bytes < needed_bytes:
        message = (
            f"storage.size {spec.storage.size} is under {_VOLUME_TO_QUOTA} times the quota of "
            f"{config.quota_bytes} bytes, which compaction and snapshots can need; "
            "raise it, or lower quota-backend-bytes"
        )
        found.append(("VolumeTooSmall", message))
    if spec.cluster_api and spec.service.type == "ClusterIP":
        message = "Machines outside this Kubernetes need service.type NodePort or LoadBalancer"
        found.append(("NotExposed", message))
    return found
