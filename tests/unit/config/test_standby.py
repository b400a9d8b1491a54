import re

import pytest

from petcd.config import ConfigError
from petcd.config.checks import standby, startup
from petcd.config.sources import loader

OF = "--standby-of=https://old:1"
EVERYWHERE = "--listen-client-urls=http://0.0.0.0:1 --advertise-client-urls=http://new:1"


def load(line):
    return loader.load(line.split(), {})


@pytest.fixture
def password_file(tmp_path):
    def write(content):
        (path := tmp_path / "password").write_bytes(content)
        return path

    return write


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{OF} --standby-cert=c", "--standby-cert needs --standby-key"),
        (f"{OF} --standby-key=k", "--standby-key needs --standby-cert"),
        (f"{OF} --standby-user=root", "--standby-user needs --standby-password-file"),
        (f"{OF} --standby-password-file=p", "--standby-password-file needs --standby-user"),
        (f"{OF} --standby-user=u --standby-password-file=/", "cannot read /: Is a directory"),
        ("--standby-of=old:1", "URL scheme must be http, https"),
        ("--standby-of=http://0.0.0.0:1", "does not name a host and a port"),
        ("--standby-of=http://old:1 --standby-cacert=a", "without TLS, despite --standby-cacert"),
        (f"{EVERYWHERE} --standby-of=https://new:1", "this member's own client URL"),
        (f"{EVERYWHERE} --standby-of=http://127.0.0.1:1", "this member's own client URL"),
        ("--standby-of=http://localhost:2380", "is a peer URL of this cluster"),
    ],
)
def test_a_mistake_is_named_at_the_start(line, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        load(line)


def test_a_source_on_the_same_host_is_no_mistake():
    assert load(f"{EVERYWHERE} --standby-of=http://127.0.0.1:2,http://old:1").standby_of


def test_a_password_given_as_to_etcdctl_is_not_repeated_in_the_error():
    with pytest.raises(ConfigError, match="takes the name alone") as refusal:
        load(f"{OF} --standby-user=root:hunter2")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("form", [b"%s", b"%s\n", b"%s\r\n", b"\xef\xbb\xbf%s\r\n", b"%s\nmore\n"])
def test_the_password_is_the_first_line_however_it_was_saved(password_file, form):
    assert standby.read_password(password_file(form % "pä ss".encode())) == "pä ss"


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "is empty"), (b"\nsecret", "is empty"), ("secret".encode("utf-16"), "is not UTF-8")],
)
def test_a_file_without_a_password_is_refused(password_file, content, message):
    with pytest.raises(ConfigError, match=f"--standby-password-file: .*{message}"):
        load(f"{OF} --standby-user=root --standby-password-file={password_file(content)}")


@pytest.mark.parametrize(
    ("source", "content", "expected"),
    [
        (OF, b"secret\n", []),
        (OF, b"secret \n", ["counts as part of the password"]),
        ("--standby-of=http://old:1", b"secret\n", ["goes to http://old:1 unencrypted"]),
    ],
)
def test_a_doubtful_password_is_warned_of(password_file, source, content, expected):
    config = load(f"{source} --standby-user=root --standby-password-file={password_file(content)}")
    for warning, words in zip(startup.warnings(config), expected, strict=True):
        assert words in warning
