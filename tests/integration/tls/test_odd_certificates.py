"""Certificates that etcd's users have, and that OpenSSL's verifier refuses."""

import pytest

from tests.harness import x509 as x
from tests.harness.etcdctl import Etcdctl
from tests.harness.pki import Credentials


def without_digital_signature(ca):
    """https://github.com/etcd-io/etcd/issues/19799"""
    own = x.leaf("member", ca, key=x.rsa_key(2048))
    own.extensions[x.KEY_USAGE] = x.key_usage(x.KEY_ENCIPHERMENT)
    return own


def with_its_authoritys_subject(ca):
    """https://github.com/etcd-io/etcd/issues/6268"""
    return x.leaf("ca", ca)


@pytest.mark.parametrize("issue", [without_digital_signature, with_its_authoritys_subject])
def test_it_serves_for_clients_members_and_peers(new_cluster, pki, tmp_path, issue):
    ca = x.authority("ca")
    own, bundle = issue(ca), x.write(tmp_path / "ca.crt", [ca])
    pair = x.write(tmp_path / "own.pem", [own], own.key)
    odd = Credentials(bundle, pair, pair)
    bundle.write_bytes(bundle.read_bytes() + pki.cert.read_bytes())
    cluster = new_cluster(
        2, pki=pki, flags=odd.flags("peer-") | {"trusted-ca-file": bundle}
    ).start()
    # Until here the tests' own client has called, and grpcio would refuse such a server.
    for flag in ("cert-file", "key-file"):
        cluster[0].flags[flag].write_bytes(pair.read_bytes())
    assert Etcdctl(cluster[0], tls=odd)("put", "k", "v") == "OK\n"
    assert cluster[1].client.get("k").kvs[0].value == b"v"
