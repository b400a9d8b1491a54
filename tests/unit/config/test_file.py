import re
from pathlib import Path

import pytest

from petcd.config import ConfigError, file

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
    ],
)
def test_other_spellings_read_like_the_clean_file(load_yaml, content):
    config = load_yaml(content)
    assert config == load_yaml(CLEAN)
    assert (config.quota_bytes, config.pre_vote, config.warnings) == (5368709120, False, ())


@pytest.mark.parametrize("text", ["no", "007", "1e3", "1.10", "2024-01-02", "12:30"])
def test_text_stays_text(load_yaml, text):
    assert load_yaml(f"name: {text}").name == text


@pytest.mark.parametrize("text", ["5s", "5000000000", "5e+09"])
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
        ("snapshot-cont: 1", '"snapshot-cont"; did you mean snapshot-count?'),
        ("# nothing\n", "is empty"),
        ("snapshot_count: 1", "did you mean snapshot-count?"),
        ("cert-file: x", "did you mean client-transport-security.cert-file?"),
        ("peer-transport-security: {certfile: x}", "mean peer-transport-security.cert-file?"),
        ("raft-read-timeout: 9s", "only by a flag or a variable"),
        ("enable-v2: true", "there is no v2 API"),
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
        ("ETCD_NAME=a", "expected lines of the form `option: value`"),
        ("name: a\n---\nname: b", "2 YAML documents"),
        ("name: [a]", "invalid value for name: expected string"),
        ("max-txn-ops: 1.5", 'invalid value "1.5" for max-txn-ops'),
        ("socket-options: true", "socket-options is a section"),
        ("peer-transport-security: {ca-file: x}", "would keep nobody out"),
    ],
)
def test_a_bad_file_is_refused_by_name(load_yaml, content, message):
    with pytest.raises(ConfigError, match=rf"^config file \S+etcd.yaml: .*{re.escape(message)}"):
        load_yaml(content)


def test_every_key_of_an_rke2_file_is_understood():
    given = file.read(Path(__file__).parent / "files/rke2-style.yaml")
    assert given.warnings == []
    assert given.settings["peer-trusted-ca-file"].value == Path("pki/peer-ca.crt")
    assert given.settings["client-cert-auth"].value is True
    assert given.settings["election-timeout"].value == 5
