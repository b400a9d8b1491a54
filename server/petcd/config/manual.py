"""`petcd --help` and the options page, both written from the option table."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from petcd.config import names
from petcd.config.option import Option, Status, rows
from petcd.config.options import GATES, GROUPS, OPTIONS

_WIDTH = 100

_INTRODUCTION = """\
# Server options

<!-- Written by scripts/generate-options from server/petcd/config/options.py. -->

`petcd` knows every option of etcd 3.6, and none is silently ignored:

| Status | What happens when it is set |
|---|---|
| works | It takes effect, and shows in the log line `starting an etcd server`. |
| no meaning here | It is accepted, with one warning that says why. |

URLs can be `http` or `https`, on IPv4 or IPv6, and `unix` or `unixs` for a socket file:
`unix:///run/etcd.sock`, or `unix://name:0` in the working directory. [tls.md](tls.md) explains the
TLS options, and [discovery.md](discovery.md) those of discovery. With `NOTIFY_SOCKET` set, systemd
is told when the member starts to serve.

## Sources

| Source | Example | Rules |
|---|---|---|
| Flag | `--name=a`, `-name a` | The last one stands. A boolean takes a value only after `=`. |
| Variable | `ETCD_NAME=a` | Empty means unset. Giving the flag too is an error. |
| Config file | `name: a` | With `--config-file` or `ETCD_CONFIG_FILE`, it is the only source. |

Bad flag syntax exits with 2, any other bad setting with 1. Once a member has data, its stored
membership rules, and it neither reads `initial-cluster*` nor runs discovery. A member that listens
on `0.0.0.0` and is not told what to advertise gives its address on the default route.

A file that etcd reads means the same here. Beyond that:

- A duration can be `5s` as well as a number of nanoseconds, a list can be a YAML list or one
  comma-separated string, and a number can be quoted.
- An unknown or repeated key gets a warning, with the nearest name. So do the flags and variables
  that a config file overrides.
- Quotes and line ends around a variable's value are dropped.
- `ETCD_CA_FILE`, `ETCD_PEER_CA_FILE` and `ca-file` in a file mean "trust this CA and require
  certificates", with a warning. etcd 3.6 starts without those checks.
"""


def help_text() -> str:
    """The options' part of `--help`; the usage lines are the command's."""
    lines = []
    for group in GROUPS:
        if working := [row for row in rows(group) if row.status is Status.WORKS]:
            lines.append(f"{group.__doc__}:")
            for row in working:
                default = f" (default {row.default})" if row.default else ""
                lines.append(f"  --{row.name} {row.kind.name}{default}")
                lines.append(_wrap(_meaning(row).replace("`", ""), 6))
            lines.append("")
    ignored = [
        row for row in (*OPTIONS.values(), *GATES.values()) if row.status is not Status.WORKS
    ]
    lines.append("Accepted with a warning, since they have no meaning here:")
    lines += [_wrap(" ".join(f"--{names.title(row)}" for row in ignored), 2), ""]
    lines.append("Each flag is also a variable: --data-dir is ETCD_DATA_DIR.")
    return "\n".join(lines) + "\n"


def options_page() -> str:
    return "\n".join([_INTRODUCTION, *_sections()])


def _sections() -> Iterator[str]:
    for group in GROUPS:
        yield _table(
            str(group.__doc__),
            ("Flag", "Type", "Default", "Status", "Meaning"),
            (
                (
                    _code(row.name),
                    row.kind.name.replace("|", ", "),
                    _code(row.default),
                    row.status.value,
                    _meaning(row) + _place(row),
                )
                for row in rows(group)
            ),
        )
    yield _table(
        "Feature gates",
        ("Gate", "Default", "Status", "Meaning"),
        ((_code(gate), _code(r.default), r.status.value, r.help) for gate, r in GATES.items()),
    )
    yield _table(
        "Older names",
        ("Accepted with a warning", "Stands for"),
        sorted((_code(old.flag), _code(names.title(old.option))) for old in names.EXPERIMENTAL),
    )
    yield _table(
        "Names that etcd removed",
        ("Refused as a flag, warned of elsewhere", "Instead"),
        ((_code(flag), way_out) for flag, way_out in names.REMOVED.items()),
    )
    ignored = ", ".join(map(_code, names.IGNORED))
    yield _wrap(f"As in etcd 3.6, these flags are accepted and ignored: {ignored}.", 0) + "\n"


def _meaning(row: Option) -> str:
    differs = row.zero_means not in ("", row.default)
    zero = f" 0 means {row.zero_means}." if differs else ""
    return row.help + zero + (f" At least {row.floor}." if row.floor else "")


def _place(row: Option) -> str:
    if not row.file_key:
        return " Not in the file."
    return "" if row.file_key == row.name else f" In the file: `{row.file_key}`."


def _table(title: str, columns: Sequence[str], cells: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (columns, *cells)]
    lines.insert(1, "|---" * len(columns) + "|")
    return "\n".join([f"## {title}", "", *lines, ""])


def _code(text: str) -> str:
    return f"`{text}`" if text else ""


def _wrap(text: str, indent: int) -> str:
    wrapped = textwrap.fill(text, _WIDTH - indent, break_on_hyphens=False)
    return textwrap.indent(wrapped, " " * indent)
