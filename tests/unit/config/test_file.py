import re
from pathlib import Path

import pytest

from petcd.config import ConfigError
from petcd.config.sources import file

CLEAN = "name: a\nquota-backend-bytes: 5368709120\npre-vote: false\nlog-outputs:\n- stdout\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n"),
        "\N{ZERO WIDTH NO-BREAK SPACE}" + CLEAN,
        CLEAN.encode("utf-16"),
        f"---\n\n{CLEAN}\n---\n",
        CLEAN.replace("5368709120", '"5368709120"'),
        CLEAN.replace("5368709120", "5.36870912e+09"),
        CLEAN.replace("false", "No"),
        CLEAN.replace("\n- stdout", " stdout"),
        CLEAN + "data-dir:\nsnapshot-count: null\nclient-transport-security:\nwal-dir: ''\n",
        "<<: {name: a}\n" + CLEAN.removeprefix("name: a\n"),
        CLEAN.replace(": ", ":\t"),
        CLEAN.replace("\n", "\t# why\n").replace("name:", "name\t:"),
        CLEAN.replace("\n- stdout", " [\n\tstdout,\n]"),
        CLEAN.replace("name", "Name").replace("pre-vote", "PRE-VOTE"),
        CLEAN.replace("5368709120", "5_368_709_120.00"),
        CLEAN.replace("name: a", "name: !vault a"),
        CLEAN.replace("name: a", "name: !!binary YQ=="),
        CLEAN.replace("name: a", "wal-dir: &x ''\ndiscovery: &x\nNAME: &x a\nname: *x"),
        CLEAN + "enable-v2: false\nproxy: off\nproxy-dial-timeout: 1000\ndebug: false\n",
        CLEAN + "logger: capnslog\nlog-level: INFO\nlog-package-levels:\n",
    ],
)
def test_other_spellings_read_like_the_clean_file(load_yaml, content):
    config = load_yaml(content)
    assert config == load_yaml(CLEAN)
    assert (config.quota_bytes, config.pre_vote, config.warnings) == (5368709120, False, ())


@pytest.mark.parametrize("text", ["no", "007", "1e3", "1.10", "2024-01-02", "12:30"])
def test_text_stays_text(load_yaml, text):
    assert load_yaml(f"name: {text}").name == text


@pytest.mark.parametrize("text", ["5s", "5000000000", "5e+09", "0x12a05f200"])
def test_a_duration_is_nanoseconds_or_has_a_unit(load_yaml, text):
    assert load_yaml(f"grpc-keepalive-timeout: {text}").grpc_keepalive_timeout_s == 5


@pytest.mark.parametrize("text", ["http://a:1,http://b:1", "[http://a:1, http://b:1]"])
def test_urls_are_a_string_or_a_list(load_yaml, text):
    urls = load_yaml(f"advertise-client-urls: {text}").advertise_client_urls
    assert [url.host for url in urls] == ["a", "b"]


def test_the_old_catch_up_key_has_its_own_spelling(load_yaml):
    assert load_yaml("experimental-snapshot-catch-up-entries: 9").snapshot_catchup_entries == 9


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("# nothing\n", "is empty"),
        ("apiVersion: v1", 'ignoring the unknown key "apiVersion"'),
        ("metadata: {name: other}", 'ignoring the unknown key "metadata"'),
        ("wal-dri:", "has no value"),
        ("auto-tls: false", "in effect anyway"),
        ("common: &c {max-txn-ops: 7}\n<<: *c", "in effect anyway"),
        ("name: a\n...\n[[[", "what follows the first YAML document"),
        ("enable-v2: true", "enable-v2 turns on quota-compaction"),
        ("log-package-levels: raft=DEBUG", "use log-level"),
        ("name: a\nname: b", "name is repeated; line 2 stands"),
        ("grpc-keepalive-timeout: 20", "20 is in nanoseconds"),
        ("grpc-keepalive-interval: 7200", "7200 is in nanoseconds"),
    ],
)
def test_a_likely_slip_gets_a_warning(load_yaml, content, warning):
    (only,) = load_yaml(content).warnings
    assert warning in only


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name: [", "not valid YAML"),
        (b"name: caf\xe9\n", "not UTF-8 text"),
        ('data-dir: "\\udcff"', "invalid Unicode character escape code"),
        ("ETCD_NAME=a", "expected lines of the form `option: value`"),
        ("name: a\n---\ndata-dir: b", '"data-dir" is in a later YAML document'),
        ("snapshot-cont: 1", '"snapshot-cont"; did you mean snapshot-count?'),
        ("data_dir: x", "did you mean data-dir?"),
        ("dataDir: x", "did you mean data-dir?"),
        ("nmae: x", "did you mean name?"),
        ("initial-corrupt-check: true", "mean experimental-initial-corrupt-check?"),
        ("cert-file: x", "belongs at client-transport-security.cert-file"),
        ("peer-transport-security: {peer-key-file: x}", "at peer-transport-security.key-file"),
        ("socket-options: {data-dir: x}", "belongs at data-dir"),
        ("etcd: {config: {data-dir: x}}", '"data-dir" is in "etcd"'),
        ("client-transport-secuirty: {auto-tls: true}", "mean client-transport-security?"),
        (
            "peer-transport-security: {client-cert-auht: true}",
            "mean peer-transport-security.client-cert-auth?",
        ),
        ("Name: a\nname: b", '"Name" and "name" are one option'),
        ("socket-options: {reuse-port: true}\nsocket-options:", "would drop its reuse-port"),
        ("socket-options:\n\treuse-port: true", "a line begins with a tab"),
        ("name:\xa0a", "no-break space"),
        ("name: *a", "refers to no anchor"),
        ("name: [a]", "invalid value for name: expected string"),
        ("max-txn-ops: 1.5", 'invalid value "1.5" for max-txn-ops'),
        ("socket-options: true", "socket-options is a section"),
        ("peer-transport-security: {ca-file: x}", "would keep nobody out"),
    ],
)
def test_a_bad_file_is_refused_by_name(load_yaml, content, message):
    with pytest.raises(ConfigError, match=rf"^config file \S+etcd.yaml: .*{re.escape(message)}"):
        load_yaml(content)


def test_nested_keys_are_read_in_any_case(load_yaml):
    assert load_yaml("Socket-Options:\n  Reuse-Port: true").socket_reuse_port


def test_an_option_that_etcd_reads_only_as_a_flag_is_in_effect(load_yaml):
    assert load_yaml("raft-read-timeout: 9s").raft_read_timeout_s == 9


def test_the_peer_key_of_etcds_old_sample_is_in_effect():
    given = file.from_mapping({"peer-transport-security": {"peer-client-cert-auth": True}})
    assert given.settings["peer-client-cert-auth"].value is True


def test_every_key_of_an_rke2_file_is_understood():
    given = file.read(Path(__file__).parent / "files/rke2-style.yaml")
    assert given.warnings == []
    assert given.settings["peer-trusted-ca-file"].value == Path("pki/peer-ca.crt")
    assert given.settings["client-cert-auth"].value is True
    assert given.settings["election-timeout"].value == 5
