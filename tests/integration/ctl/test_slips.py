"""A command that is typed as a newcomer might type it says what to type instead."""

import subprocess

import pytest

from petcd import __version__
from tests.harness.binaries import PETCD, clean_environment
from tests.harness.pki import LOOPBACK, Authority
from tests.harness.waiting import eventually


def petcd(line, directory):
    command, env = [PETCD, *line.split()], clean_environment()
    return subprocess.run(command, capture_output=True, text=True, env=env, cwd=directory)


@pytest.mark.parametrize(
    ("line", "code", "advice"),
    [
        ("standby status", 1, "did you mean `petcd ctl standby`?"),
        ("snapshots status db", 1, "did you mean snapshot?"),
        ("serve", 1, "`petcd --help` lists them"),
        ("--endpoints=127.0.0.1:0 get k", 2, "as in `petcd ctl --endpoints URL get KEY`"),
        ("ctl backup list", 1, "use `petcd backup`"),
        ("snapshot --endpoints=127.0.0.1:0 save db", 2, "put it after the command"),
    ],
)
def test_a_misplaced_word_is_given_its_place(tmp_path, line, code, advice):
    result = petcd(line, tmp_path)
    assert (result.returncode, advice in result.stderr) == (code, True), result.stderr


def test_help_and_version_are_commands_too(tmp_path):
    assert petcd("help", tmp_path).stdout.startswith("Usage:")
    assert f"petcd Version: {__version__}" in petcd("version", tmp_path).stdout


@pytest.mark.soak
def test_each_slip_with_tls_is_named(ctl, new_cluster, server, tmp_path):
    pki, stranger = Authority(tmp_path / "ours"), Authority(tmp_path / "theirs", "stranger")
    [member] = new_cluster(pki=pki).start()
    misnamed = new_cluster(pki=pki)[0]
    misnamed.flags |= pki.issue("misnamed", ["elsewhere.test"]).flags()
    misnamed.start()
    eventually(lambda: misnamed.logged("ready to serve client requests"))
    ca, cert, key = member.tls.etcdctl_args()
    _, other_cert, other_key = stranger.issue("me", LOOPBACK).etcdctl_args()
    for target, files, cause in (
        (member, [cert, key], "certificate is not trusted"),
        (member, [ca], "client's certificate is missing"),
        (member, [ca, other_cert, other_key], "from another CA"),
        (member, [ca, cert, other_key], "the key belongs to the certificate"),
        (misnamed, [ca, cert, key], "does not name this host"),
        (member.client_url.replace("https:", "http:"), [], "it may want https://"),
        (server.client_url.replace("http:", "https:"), [ca], "does not speak TLS"),
        (server.peer_url, [], "this is no client port"),
    ):
        assert cause in ctl(target, "get k --command-timeout=2s", *files).err
