"""The flags of `petcd snapshot`: etcdctl's for `save`, and etcdutl's for the rest."""

import argparse
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from petcd.config import durations, urls
from petcd.config.kinds import BOOL

T = TypeVar("T")

_FORMATS = ("simple", "json", "table", "fields")


def _typed(parse: Callable[[str], T]) -> Callable[[str], T]:
    """argparse would drop the reason from a ValueError."""

    def parsed(text: str) -> T:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f'invalid value "{text}": {error}') from None

    return parsed


def _count(text: str) -> int:
    if not (text.isascii() and text.isdecimal()):
        raise ValueError("expected a whole number, 0 or more")
    return int(text)


def _seconds(text: str) -> float:
    return durations.parse_ns(text) / durations.NS_PER_S


def _path(text: str) -> Path | None:
    return Path(text) if text else None


# name, parser, default, help
_Flag = tuple[str, Callable[[str], object], str, str]

_SAVE: Sequence[_Flag] = (
    ("endpoints", urls.split_commas, "127.0.0.1:2379", "the one member to copy"),
    ("cacert", _path, "", "verify the server's certificate against this CA bundle"),
    ("cert", _path, "", "the client's certificate"),
    ("key", _path, "", "its key"),
    ("user", str, "", "NAME or NAME:PASSWORD; asks for a password that is not given"),
    ("password", str, "", "the password; --user is then the name alone"),
    ("insecure-transport", BOOL.parse, "true", "false: use TLS even with no TLS file given"),
    ("insecure-skip-tls-verify", BOOL.parse, "false", "accept any certificate of the server"),
    ("dial-timeout", _seconds, "2s", "how long to wait for the member to answer at first"),
    ("command-timeout", _seconds, "0", "how long all of it may take; 0 is no limit"),
    ("keepalive-time", _seconds, "2s", "ping a silent member after this long, or 10s if longer"),
    ("keepalive-timeout", _seconds, "6s", "how long to wait for the answer to a ping"),
    ("discovery-srv", str, "", "refused: a snapshot is of one member, so name it"),
    ("discovery-srv-name", str, "", "no effect"),
    ("insecure-discovery", BOOL.parse, "true", "no effect"),
    ("max-request-bytes", _count, "0", "no effect"),
    ("max-recv-bytes", _count, "0", "no effect"),
    ("debug", BOOL.parse, "false", "no effect"),
    ("hex", BOOL.parse, "false", "no effect"),
)
_RESTORE: Sequence[_Flag] = (
    ("data-dir", _path, "", "the directory to make; NAME.etcd if not given"),
    ("wal-dir", _path, "", "where the log goes, if not in the data directory"),
    ("name", str, "default", "this member's name"),
    ("initial-cluster", urls.parse_cluster, "default=http://localhost:2380", "all of the members"),
    ("initial-cluster-token", str, "etcd-cluster", "goes into the member and cluster IDs"),
    ("initial-advertise-peer-urls", urls.parse_urls, "http://localhost:2380", "this member's"),
    ("skip-hash-check", BOOL.parse, "false", "ignore the digest; member/snap/db has none"),
    ("bump-revision", _count, "0", "add this to the revision; needs --mark-compacted"),
    ("mark-compacted", BOOL.parse, "false", "compact at the new revision, so watchers list anew"),
    ("initial-memory-map-size", _count, "0", "no effect"),
)
_COMMANDS: dict[str, tuple[str, Sequence[_Flag]]] = {
    "save": ("Copy a running member's state to a file. ETCDCTL_* variables apply.", _SAVE),
    "status": ("Check a snapshot, and print its hash, revision, key count and size.", ()),
    "restore": ("Make a data directory, for a member of a new cluster, from a snapshot.", _RESTORE),
}


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    """Exits with 2 on bad syntax, and with 0 after printing help."""
    parser = argparse.ArgumentParser(prog="petcd snapshot", allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", required=True)
    switches = set()
    for name, (summary, flags) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.add_argument("file", type=Path)
        command.add_argument("-w", "--write-out", choices=_FORMATS, default="simple")
        for flag, kind, default, meaning in flags:
            variable = "ETCDCTL_" + flag.upper().replace("-", "_")
            is_switch = default in ("true", "false")
            if is_switch:
                switches.add(f"--{flag}")
            command.add_argument(
                f"--{flag}",
                *(["-d"] if flag == "discovery-srv" else []),
                type=_typed(kind),
                default=(name == "save" and os.environ.get(variable)) or default,
                metavar="[=BOOL]" if is_switch else "VALUE",
                help=f"{meaning} (default {default})" if default else meaning,
            )
    # As in Go, a switch takes a value only after an equals sign.
    return parser.parse_args([f"{it}=true" if it in switches else it for it in arguments])
