"""The options of the v2 proxy."""

from pathlib import Path

import pytest

from petcd.config.checks import proxy, security
from petcd.config.options import ProxyMode
from petcd.config.sources import loader

OWN = "--cert-file=own.crt --key-file=own.key"
PEER = "--peer-cert-file=peer.crt --peer-key-file=peer.key --peer-trusted-ca-file=peer.ca"
MUTUAL = f"{OWN} --trusted-ca-file=own.ca --listen-client-urls=https://127.0.0.1:1"


def load(line):
    return loader.load(["--proxy=on", *line.split()], {})


def test_flags_variables_and_the_file_set_the_same(tmp_path):
    file = tmp_path / "etcd.yaml"
    file.write_text("proxy: on\nproxy-failure-wait: 250\n")
    by_flag = load("--proxy-failure-wait=250")
    by_variable = loader.load([], {"ETCD_PROXY": "on", "ETCD_PROXY_FAILURE_WAIT": "250"})
    for config in (by_flag, by_variable, loader.load_file(file)):
        assert (config.proxy, config.proxy_failure_wait_s) == (ProxyMode.ON, 0.25)
        assert config.warnings == ()


def test_a_proxy_advertises_nothing_and_has_no_peer_port():
    assert load(f"--listen-client-urls=http://localhost:2380 {PEER} --peer-client-cert-auth")


@pytest.mark.parametrize(
    ("line", "cert", "ca"),
    [
        (PEER, "peer.crt", "peer.ca"),
        (f"{PEER} {OWN} --trusted-ca-file=own.ca", "own.crt", "own.ca"),
        (f"{MUTUAL} --client-cert-file=out.crt --client-key-file=out.key", "out.crt", "own.ca"),
        ("--trusted-ca-file=own.ca", None, "own.ca"),
    ],
)
def test_members_are_dialled_with_the_client_files_or_else_the_peer_files(line, cert, ca):
    side = security.relay_side(load(line))
    assert (side.pair and side.pair.cert_file.name, side.ca_file) == (cert, Path(ca))


@pytest.mark.parametrize(
    ("line", "admits"),
    [("", False), (PEER, True), (MUTUAL, False), (f"{MUTUAL},http://127.0.0.1:2", True)],
)
def test_it_is_known_whether_clients_without_a_certificate_travel_on_the_proxys(line, admits):
    assert proxy.admits_strangers(load(line)) is admits
