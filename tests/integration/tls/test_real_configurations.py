"""What kubeadm, RKE2 and Ansible roles write starts a member, with only its ports changed."""

import json
import re
import shutil

import pytest

from tests.harness.binaries import ROOT
from tests.harness.etcdctl import Etcdctl
from tests.harness.handshakes import greets_as_peer, lets_in
from tests.harness.pki import LOOPBACK, Authority

pytestmark = pytest.mark.unlike_etcd_3_5("it lacks 3.6's flags, and drops ETCD_CA_FILE")

FILES = ROOT / "tests/unit/config/files"

KUBEADM = """
--advertise-client-urls=https://127.0.0.2:2379
--cert-file=pki/server.crt
--client-cert-auth=true
--data-dir=db/etcd
--initial-advertise-peer-urls=https://127.0.0.2:2380
--initial-cluster=cp-1=https://127.0.0.2:2380
--key-file=pki/server.key
--listen-client-urls=https://127.0.0.1:2379,https://127.0.0.2:2379
--listen-metrics-urls=http://127.0.0.1:2381
--listen-peer-urls=https://127.0.0.2:2380
--name=cp-1
--peer-cert-file=pki/peer.crt
--peer-client-cert-auth=true
--peer-key-file=pki/peer.key
--peer-trusted-ca-file=pki/ca.crt
--snapshot-count=10000
--trusted-ca-file=pki/ca.crt
"""


@pytest.fixture
def member(new_cluster, pki):
    """Not started. Its working directory holds the files that the configurations name."""
    member = new_cluster(pki=pki)[0]
    folder = member.log_path.with_name("pki")
    folder.mkdir()
    for name in ("server", "peer"):
        issued = pki.issue(name, [*LOOPBACK, "127.0.0.2"], rsa_bits=2048)
        shutil.copy(issued.cert, folder / f"{name}.crt")
        shutil.copy(issued.key, folder / f"{name}.key")
    for name in ("ca", "server-ca", "peer-ca"):
        shutil.copy(pki.cert, folder / f"{name}.crt")
    return member


def with_ports(member, text):
    urls = {"2379": member.client_url, "2380": member.peer_url, "2381": member.metrics_url}
    return re.sub(r"(?<=:)23(79|80|81)\b", lambda old: urls[old[0]].rpartition(":")[2], text)


def warnings(member):
    lines = map(json.loads, member.log().splitlines())
    return [line["msg"] for line in lines if line["level"] != "info"]


def assert_serves_only_certificate_holders(member, pki):
    assert Etcdctl(member)("put", "k", "v") == "OK\n"
    assert not lets_in(member.client_url, pki.anonymous)
    assert (member.log_path.parent / "db/etcd/member").is_dir()


@pytest.mark.parametrize(
    ("flags", "old_names"),
    [
        ("--feature-gates=InitialCorruptCheck=true --watch-progress-notify-interval=5s", 0),
        (
            "--experimental-initial-corrupt-check=true "
            "--experimental-watch-progress-notify-interval=5s",
            2,
        ),
    ],
    ids=["1.34", "older"],
)
def test_kubeadms_manifest(member, pki, flags, old_names):
    member.start(with_ports(member, KUBEADM + flags).split()).wait_ready()
    assert ["is an old name" in warning for warning in warnings(member)] == [True] * old_names
    for probe in ("/livez", "/readyz"):
        assert member.http(probe, url=member.metrics_url) == (200, "ok\n")
    assert lets_in(member.client_url.replace("127.0.0.1", "127.0.0.2"), member.tls)
    assert_serves_only_certificate_holders(member, pki)


def test_rke2s_file(member, pki):
    peers = Authority(pki.cert.parent, "peers")
    shutil.copy(peers.cert, member.log_path.parent / "pki/peer-ca.crt")
    path = member.log_path.with_name("config")
    path.write_text(with_ports(member, (FILES / "rke2-style.yaml").read_text()))
    member.start([f"--config-file={path}"]).wait_ready()
    assert ["is an old name" in warning for warning in warnings(member)] == [True]
    assert member.client.status().dbSizeQuota == 5368709120
    assert not greets_as_peer(member.peer_url, member.tls)
    assert_serves_only_certificate_holders(member, pki)


def test_ansibles_environment_file(member, pki):
    lines = with_ports(member, (FILES / "etcd.conf").read_text()).splitlines()
    member.start([], [line.split("=", 1) for line in lines if line.startswith("ETCD_")])
    assert [warning.split()[0] for warning in warnings(member.wait_ready())] == [
        "ETCD_CA_FILE",
        "ETCD_PEER_CA_FILE",
    ]
    assert greets_as_peer(member.peer_url, member.tls)
    assert not greets_as_peer(member.peer_url, pki.anonymous)
    assert_serves_only_certificate_holders(member, pki)
