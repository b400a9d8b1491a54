"""Flags, variables and the config file give settings or a ConfigError, and agree on which."""

import json
from dataclasses import replace
from tempfile import NamedTemporaryFile

import pytest
import yaml
from hypothesis import assume
from hypothesis import strategies as st

from petcd.config import ConfigError, durations, report, retired
from petcd.config.sources import loader
from petcd.config.urls import Url
from tests.harness.binaries import ROOT
from tests.unit.fuzz.properties import for_any, without_running_away
from tests.unit.fuzz.settings import HOSTILE, NOT_UTF8, SETTINGS
from tests.unit.fuzz.streams import edited, edits

RKE2 = (ROOT / "tests/unit/config/files/rke2-style.yaml").read_bytes()
YAML_SYNTAX = [
    *("[", "{", "- ", "? ", ": ", "\n", "\t", "'", '"', "|\n", "&a ", "*a", "<<: ", "---\n", "%"),
    *(f"!!{tag} " for tag in ("bool", "int", "float", "timestamp", "binary", "map", "set", "omap")),
    *("!!python/name:os.getpid ", '"\\UFFFFFFFF"', '"\\ud800"', '"\\0"', "\0", "~", "="),
]


def outcome(load, *arguments):
    """Settings that can be logged, or None."""
    try:
        config = load(*arguments)
    except ConfigError:
        return None
    fields = json.dumps(report.startup_fields(config))
    assert r"\u0000" not in fields.replace(r"\\", ""), "no path or address can hold it"
    return replace(config, config_file=None)


def load_bytes(content):
    with NamedTemporaryFile(buffering=0) as file:
        file.write(content)
        return loader.load_file(file.name)


def as_flags(settings):
    return [f"--{name.flag}={text}" for name, text in settings]


@for_any(SETTINGS, examples=80)
def test_variables_mean_what_flags_mean(settings):
    # Blank, a variable counts as unset. The quotes keep the blanks around any other.
    settings = [(name, text) for name, text in settings if text]
    assume(not any(name.flag in retired.OPTIONS for name, _ in settings))
    variables = {name.variable: f'"{text}"' for name, text in settings}
    assert outcome(loader.load, [], variables) == outcome(loader.load, as_flags(settings), {})


@for_any(SETTINGS, examples=80)
def test_a_file_means_what_flags_mean(settings):
    # In a file, blanks around a value are not part of it, and an empty one counts as unset.
    settings = [(name, text.strip()) for name, text in settings if name.file_key and text.strip()]
    # A flag may name a path that is not UTF-8, which YAML cannot spell.
    assume(not any(NOT_UTF8 in text for _, text in settings))
    content = {}
    for name, text in settings:
        *sections, leaf = name.file_key.split(".")
        section = content
        for part in sections:
            section = section.setdefault(part, {})
        section[leaf] = text
    from_file = outcome(load_bytes, yaml.safe_dump(content).encode())
    # The file has more spellings, such as `yes`, so it may take what flags do not.
    assert outcome(loader.load, as_flags(settings), {}) in (None, from_file)


WORDS = st.sampled_from(["-", "--", "--=", "---name", "--name", "--pre-vote", "-v", "--cors"])


@for_any(st.lists(WORDS | HOSTILE | HOSTILE.map("--".__add__), max_size=4), HOSTILE, HOSTILE)
def test_any_command_line_and_environment_is_taken_or_refused(words, variable, text):
    outcome(loader.load, words, {f"ETCD_{variable}": text})


@for_any(edits(st.sampled_from([it.encode() for it in YAML_SYNTAX]) | st.binary(max_size=2)))
def test_a_damaged_file_is_taken_or_refused(changes):
    outcome(load_bytes, edited(RKE2, changes))


@for_any(
    st.sampled_from(["", "name: ", "cors: ", "max-txn-ops: ", "socket-options: ", "unknown: "]),
    st.lists(st.sampled_from([*YAML_SYNTAX, "a", "1", "]", "}"]), max_size=4),
    examples=100,
)
def test_any_yaml_is_taken_or_refused(key, words):
    outcome(load_bytes, (key + "".join(words)).encode())


def doubling(first, step):
    """Sixty lines that stand for 2 ** 60."""
    return f"a0: &a0 {first}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {step.replace('*', f'*a{n}')}\n" for n in range(60)
    )


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("name: " + "[" * 100_000, "nested too deeply|maximum nesting depth"),
        ("- " * 2000, "nested too deeply"),
        (doubling("[x]", "[*, *]") + "cors: *a60", "invalid value for cors"),
        (doubling("{x: y}", "{<<: [*, *]}") + "name: *a60", "invalid value for name"),
        (doubling("{x: y}", "{a: *, b: *}") + "name: *a60", "invalid value for name"),
        ("name: &a [*a]", "refers to no anchor"),
        ("name: !!binary a", "not valid YAML"),
        ('name: "a\\0"', "NUL"),
        ("grpc-keepalive-timeout: " + "1" * 100_000 + "x", "expected a duration"),
        ("log-rotation-config-json: '" + "[" * 100_000 + "'", "nested too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_a_file_that_is_built_to_hurt_is_refused_briefly(content, complaint):
    with without_running_away(), pytest.raises(ConfigError, match=complaint) as refusal:
        load_bytes(content.encode())
    assert len(str(refusal.value)) <= 1000


@for_any(st.integers(0, 2**63 - 1))
def test_a_duration_reads_as_it_prints(total_ns):
    assert durations.parse_ns(durations.format_ns(total_ns)) == total_ns


@for_any(
    st.sampled_from(["http", "https", "unix"]),
    st.ip_addresses().map(str) | st.sampled_from(["localhost", "e-0.e-peers.ns.svc."]),
    st.integers(0, 65535),
    examples=50,
)
def test_a_url_reads_as_it_prints(scheme, host, port):
    url = Url(scheme, host, 0 if scheme == "unix" else port)
    assert Url.parse(str(url)) == url
