"""Draws a member's settings from a seed, and spells them as flags, variables or a file.

The addresses come first and are always spelt plainly, and no option that dials out is drawn. So
whatever a server makes of the rest, it neither binds nor dials a default port.
"""

import json
from dataclasses import dataclass, field
from random import Random

from petcd.config.names import variable

_BOOLS = [True, False]
_S = 10**9
# By the names that etcd 3.5 knows. A pair is a flag's text and a file's value.
VALUES = {
    "snapshot-count": [1, 5000, 75_000, 2**40],
    "quota-backend-bytes": [0, 1 << 20, 8 << 30],
    "max-request-bytes": [4096, 10 << 20],
    "max-txn-ops": [1, 2, 1000],
    "max-concurrent-streams": [100, 2**32 - 1],
    "max-wals": [0, 9],
    # etcd logs the election timeout in whole heartbeats, and petcd as it was given.
    "heartbeat-interval": [10, 100, 125, 250],
    "election-timeout": [400, 500, 1000, 60_000],
    "pre-vote": _BOOLS,
    "initial-election-tick-advance": _BOOLS,
    "enable-pprof": _BOOLS,
    "experimental-initial-corrupt-check": _BOOLS,
    "experimental-compact-hash-check-enabled": _BOOLS,
    "experimental-corrupt-check-time": [("0", 0), ("1h30m", 5400 * _S), ("1.5s", 3 * _S // 2)],
    "experimental-compact-hash-check-time": [("0s", 0), ("90s", 90 * _S)],
    "initial-cluster-token": ["t", "a b", "a#b", "caf\xe9", "k:v", "007", "no"],
    "initial-cluster-state": ["new", "new", "old"],
    "auto-compaction-retention": ["0", "5", "+2", "30m", "1h0m1s", "1d"],
    "auto-compaction-mode": ["periodic", "revision", "daily"],
    "cors": ["*", "http://a.example:80,https://b.example:443"],
    "host-whitelist": ["*", "127.0.0.1,localhost"],
    "log-level": ["info", "INFO", "Debug", "", "loud"],
    "log-outputs": [("stderr", ["stderr"]), ("stdout", ["stdout"]), ("default", ["default"])],
    "metrics": ["basic", "extensive", ""],
    "tls-min-version": ["TLS1.2", "TLS1.3", "", "TLS1.1"],
    "v2-deprecation": ["not-yet", "write-only"],
    "enable-v2": [False],
    "proxy": ["off"],
    "proxy-dial-timeout": [0, 1000],
    "discovery-fallback": ["exit", "proxy"],
    "experimental-enable-v2v3": [""],
}
_SECTIONS = {
    "peer-auto-tls": ("peer-transport-security", "auto-tls"),
    "socket-reuse-address": ("socket-options", "reuse-address"),
}
_OTHERS_VARIABLES = ["ETCD_SERVICE_HOST", "ETCD_PORT_1_TCP", "ETCD_CONF_FILE", "ETCD_ON_K8S"]
_OTHERS_LINES = ["# a comment", "", "apiVersion: v1", "x-notes: &n {owner: ops}", "wal-dir:"]
# Other releases take these, and they ask for nothing.
_NOT_IN_3_5 = [
    "--debug=false",
    "--logger=capnslog",
    "--log-output=default",
    "--log-package-levels=",
]


@dataclass
class Configuration:
    flags: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    file: str | None = None
    #: The options that were drawn.
    given: set[str] = field(default_factory=set)
    #: A setting that etcd drops. petcd must refuse to start, and name it.
    slip: str | None = None
    flags_for_petcd: list[str] = field(default_factory=list)


def draw(seed, member):
    """The same seed gives the same settings, on the addresses of `member`."""
    rng, drawn = Random(seed), Configuration()
    fixed = {name: str(value) for name, value in member.flags.items()}
    settings = {name: rng.choice(VALUES[name]) for name in rng.sample([*VALUES], rng.randint(2, 8))}
    # A file has no default mode in 3.5.
    if "auto-compaction-retention" in settings:
        settings.setdefault("auto-compaction-mode", "periodic")
    if rng.random() < 0.3:
        # It starts only if the nested key is in effect.
        secure = member.peer_url.replace("http:", "https:")
        fixed = {name: text.replace(member.peer_url, secure) for name, text in fixed.items()}
        settings |= {"peer-auto-tls": rng.random() < 0.8, "socket-reuse-address": True}
    drawn.given = set(settings)
    drawn.variables = dict.fromkeys(rng.sample(_OTHERS_VARIABLES, rng.randint(0, 2)), "x")
    (_as_file if seed % 2 else _as_flags_and_variables)(rng, drawn, fixed, settings)
    return drawn


def _misspelt(rng, name):
    at = rng.choice([it for it in range(1, len(name) - 1) if name[it] != name[it + 1]])
    swapped = name[:at] + name[at + 1] + name[at] + name[at + 2 :]
    return rng.choice([swapped, name[:at] + name[at + 1 :], name + "s", name.replace("-", "")])


def _as_flags_and_variables(rng, drawn, fixed, settings):
    drawn.flags = [f"--{name}={text}" for name, text in fixed.items()]
    for name, value in settings.items():
        text, dashes = _flag_text(rng, value), rng.choice(["--", "-"])
        if rng.random() < 0.4:
            drawn.variables[variable(name)] = text
        elif isinstance(value, bool):
            drawn.flags.append(dashes + name + rng.choice([f"={text}", "" if value else "=false"]))
        else:
            drawn.flags += rng.choice([[f"{dashes}{name}={text}"], [dashes + name, text]])
    drawn.flags_for_petcd = rng.sample(_NOT_IN_3_5, rng.randint(0, 2))
    if rng.random() < 0.15:
        drawn.slip = variable(_misspelt(rng, rng.choice(["max-txn-ops", "snapshot-count"])))
        drawn.variables[drawn.slip] = "77"


def _flag_text(rng, value):
    if isinstance(value, bool):
        return rng.choice(["true", "1", "T", "TRUE"] if value else ["false", "0", "f", "False"])
    if isinstance(value, int):
        bad = rng.random() < 0.05
        return rng.choice([f"{value}k", ""] if bad else [str(value), hex(value), f"0{value:o}"])
    return value[0] if isinstance(value, tuple) else value


def _as_file(rng, drawn, fixed, settings):
    def key(name):
        cased = rng.choice([name, name, name.title(), name.upper()])
        # In another case, etcd takes it for a field of its own, and fails.
        cased = name if name == "cors" else cased
        return rng.choice([cased, cased, f'"{cased}"']) + rng.choice([":", ":", " :", "\t:"])

    def pair(name, value):
        space, end = rng.choice([" ", "\t", "   "]), rng.choice(["", "", "\t", " # why", "\t# why"])
        return key(name) + space + _yaml_text(rng, value) + end

    lines = rng.sample(_OTHERS_LINES, rng.randint(0, 3))
    for name, value in settings.items():
        if name in _SECTIONS:
            section, leaf = _SECTIONS[name]
            lines.append(f"{key(section)}\n{' ' * rng.randint(1, 4)}{pair(leaf, value)}")
        else:
            lines.append(pair(name, value))
    rng.shuffle(lines)
    if rng.random() < 0.25:
        lines += _slip_beside_a_file(rng, drawn)
    head = [*rng.choice([[], ["---"]]), *(f"{name}: '{text}'" for name, text in fixed.items())]
    text = "\n".join([*head, *lines, *rng.choice([[], [""], ["..."], ["---", ""]])])
    drawn.file = rng.choice(["", "\ufeff"]) + text.replace("\n", rng.choice(["\n", "\r\n"]))


def _slip_beside_a_file(rng, drawn):
    """Of an option that is never drawn."""
    name = "bcrypt-cost"
    way = rng.choice(["misspelt", "underscores", "level", "document", "flag", "variable"])
    drawn.slip = {
        "misspelt": _misspelt(rng, name),
        "underscores": name.replace("-", "_"),
        "variable": variable(name),
    }.get(way, name)
    if way == "flag":
        drawn.flags.append(f"--{name}=5")
    elif way == "variable":
        drawn.variables[drawn.slip] = "5"
    else:
        before = {"level": "auth:\n  ", "document": "---\n"}.get(way, "")
        return [f"{before}{drawn.slip}: 5"]
    return []


def _yaml_text(rng, value):
    value = value[1] if isinstance(value, tuple) else value
    if isinstance(value, bool):
        return rng.choice(["true", "Yes", "ON", "y"] if value else ["false", "No", "off", "N"])
    if isinstance(value, int):
        return rng.choice([str(value), f"{value:_}", hex(value), f"+{value}", f"{value}.0"])
    if isinstance(value, list):
        return rng.choice([json.dumps(value), f"[\n\t{value[0]},\n ]"])
    is_plain = value[:1].isalpha() and value not in ("no", "off")
    return rng.choice([json.dumps(value), f"'{value}'", value if is_plain else f"!!str '{value}'"])
