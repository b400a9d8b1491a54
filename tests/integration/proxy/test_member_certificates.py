"""The proxy verifies a member's certificate by Go's rules, though it dials with grpcio."""

import shutil

import pytest

from tests.harness import x509 as x
from tests.harness.binaries import PETCD
from tests.harness.pki import Authority
from tests.harness.proxy import Proxy
from tests.harness.waiting import eventually


@pytest.fixture(scope="module")
def member(module_cluster, tmp_path_factory):
    flags = {"trusted-ca-file": "", "client-cert-auth": "false"}
    pki = Authority(tmp_path_factory.mktemp("pki"))
    return module_cluster(pki=pki, flags=flags, binary=PETCD).start()[0]


def proxy_of(member, own, directory):
    for flag in ("cert-file", "key-file"):
        x.write(member.flags[flag], [own], own.key)
    return Proxy(directory, [member], flags={"cacert": x.write(directory / "ca", [own.issuer])})


def complaint(proxy):
    return eventually(lambda: proxy.logged("a member does not serve"))[-1]["error"]


def test_one_with_its_authoritys_subject_serves_until_that_is_taken_out(member, tmp_path):
    with proxy_of(member, x.leaf("same", x.authority("same")), tmp_path) as proxy:
        proxy.start().wait_ready()
        assert "etcd_server_has_leader 1" in proxy.http("/metrics")[1]
        shutil.copy(member.tls.ca, tmp_path / "ca")
        assert "unknown authority" in complaint(proxy)
        assert proxy.http("/health")[0] != 200


@pytest.mark.parametrize(
    ("oddity", "cause"),
    [({"hash_name": "sha1"}, "insecure"), ({"extensions": {}}, "do not cover 127.0.0.1")],
)
def test_one_that_only_grpcio_would_take_is_refused(member, tmp_path, oddity, cause):
    own = x.leaf("127.0.0.1", x.authority("ca"))
    vars(own).update(oddity)
    with proxy_of(member, own, tmp_path) as proxy:
        assert cause in complaint(proxy.start())
