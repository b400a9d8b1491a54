"""Certificates: the operator's own, a user's, and what happens when they run out."""

import base64
import json
import shutil
import ssl
import time
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509

from tests.e2e.operator import node
from tests.e2e.operator.cluster import Cluster
from tests.e2e.operator.test_tenants import Tenant
from tests.e2e.operator.tools import ROOT, example, until
from tests.e2e.operator.writer import Writer
from tests.harness.pki import Authority, Credentials

pytestmark = pytest.mark.testbed


def store(namespace, name, files):
    data = {key: base64.b64encode(path.read_bytes()).decode() for key, path in files.items()}
    metadata = {"name": name}
    namespace.apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})


def store_leaf(namespace, name, own):
    store(namespace, name, {"ca.crt": own.ca, "tls.crt": own.cert, "tls.key": own.key})


def serials(cluster):
    tls = node.client_files(cluster)
    return {node.served_certificate(cluster, pod, tls).serial_number for pod in cluster.pods()}


def is_let_in(cluster, tls):
    return (
        node.Etcdctl(cluster, tls=tls).attempt("--command-timeout=2s", "get", "k").returncode == 0
    )


def test_a_new_ca_overlaps_the_old_one_until_told_otherwise(cluster, namespace):
    cluster.create(replicas=1, tls={"extraSANs": ["etcd.example.test", "192.0.2.7"]}).settle()
    old, before = node.client_files(cluster), cluster.processes()
    served = node.served_certificate(cluster, "e-0", old)
    sans = served.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert {"etcd.example.test", "192.0.2.7"} <= {str(each.value) for each in sans}
    ends = {
        each["secretName"]: (datetime.fromisoformat(each["notAfter"]) - datetime.now(UTC)).days
        for each in cluster.status()["certificates"]
    }
    assert ends == {"e-ca-tls": 3652, "e-server-tls": 364, "e-peer-tls": 364, "e-client-tls": 364}
    assert not is_let_in(cluster, Credentials(old.ca))

    cluster.edit(tls={"caGeneration": 2})
    new = node.client_files(cluster.settle())
    assert node.served_certificate(cluster, "e-0", old).issuer != served.issuer
    assert (is_let_in(cluster, old), is_let_in(cluster, new)) == (True, True)

    cluster.edit(tls={"oldestTrustedGeneration": 2})
    cluster.settle()
    assert (is_let_in(cluster, old), is_let_in(cluster, new)) == (False, True)
    assert not is_let_in(cluster, Credentials(new.ca, old.cert, old.key))

    authority = cluster.secret("e-ca-tls")
    namespace.kubectl("delete", "secret/e-ca-tls")
    assert "tls.caGeneration to 3" in cluster.wait_for("Stalled", "CALost")["message"]
    assert is_let_in(cluster, new)
    copy = node.files_of(authority)
    namespace.kubectl(
        "create", "secret", "tls", "e-ca-tls", f"--cert={copy.cert}", f"--key={copy.key}"
    )
    namespace.kubectl("label", "secret/e-ca-tls", "petcd.io/cluster=e")
    assert is_let_in(cluster.settle(), new)
    assert cluster.processes() == before

    told = [namespace.items("events,etcdclusters"), namespace.operator.log()]
    told = json.dumps([*told, namespace.kubectl("logs", "e-0")])
    for key in (authority["tls.key"], old.key.read_bytes(), new.key.read_bytes()):
        assert key.splitlines()[2].decode() not in told
        assert base64.b64encode(key).decode()[60:160] not in told


def test_kamaji_s_tenants_are_kept_apart(namespace, tmp_path):
    """Kamaji's own steps, by hand: sign with the CA's key, add a user, grant a prefix."""
    store_manifest, datastore, etcd_tenant = example("control-planes/kamaji.yaml")
    store_manifest["spec"]["replicas"] = 1
    namespace.apply(store_manifest)
    cluster = Cluster(namespace, "tenants").settle()
    for role, pair in datastore["spec"]["tlsConfig"].items():
        for part, source in pair.items():
            where = source["secretReference"]
            content = cluster.secret(where["name"])[where["keyPath"]]
            (tmp_path / f"{role}.{part}").write_bytes(content)
    ca, client = tmp_path / "certificateAuthority", tmp_path / "clientCertificate"
    ca_file = ca.with_suffix(".certificate")
    tenant = Credentials(ca_file, tmp_path / "tenant.crt", tmp_path / "tenant.key")
    node.command(
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", "-subj", "/CN=ann"),
        *("-CA", ca_file, "-CAkey", ca.with_suffix(".privateKey"), "-config", "/dev/null"),
        *("-addext", "extendedKeyUsage=clientAuth", "-keyout", tenant.key, "-out", tenant.cert),
    )
    own = Credentials(ca_file, *map(client.with_suffix, (".certificate", ".privateKey")))
    root, ann = node.Etcdctl(cluster, tls=own), node.Etcdctl(cluster, tls=tenant)
    assert "Authentication Status: true" in root("auth", "status")
    root("user", "add", "ann", "--no-password")
    root("role", "add", "ann")
    root("role", "grant-permission", "ann", "readwrite", "/ann/", "--prefix")
    root("user", "grant-role", "ann", "ann")
    ann("put", "/ann/k", "v")
    assert "permission denied" in ann.attempt("put", "/bob/k", "v").stderr
    namespace.apply(etcd_tenant)
    Tenant(namespace, "ann").wait_for("Serving")
    assert "petcd:tenant" in root("user", "get", "ann")
    ann("put", "/ann/k", "v")

    # Nor does a tenant's certificate open the peer port.
    with node.connected(cluster, "tenants-0", tenant, port=2380) as peer:
        peer.sendall(b"hello")
        until(lambda: "cover none of tenants-0" in namespace.kubectl("logs", "tenants-0"))

    cluster.scale(2)
    assert len(cluster.settle().member_ids()) == 2
    namespace.kubectl("delete", "etcdtenant/ann")
    cluster.edit(auth={"enabled": False})
    cluster.settle()
    ann("put", "/bob/k", "v")


@pytest.mark.soak
def test_a_user_s_secrets_are_checked_used_and_followed(cluster, namespace, tmp_path):
    namespace.kubectl("apply", "--filename", ROOT / "manifests/examples/own-certificates.yaml")
    assert "own-server" in cluster.wait_for("Reconciling", "WaitingForSecret")["message"]
    pki = Authority(tmp_path, "issuing", parent=Authority(tmp_path))
    suffix = f"{namespace.name}.svc.{node.domain()}"
    hosts = [f"e.{suffix}", f"*.e-peers.{suffix}"]
    store_leaf(namespace, "own-client", pki.issue("root", ()))
    store_leaf(namespace, "own-peer", pki.issue("peer", hosts[1:]))
    store_leaf(namespace, "own-server", pki.issue("server", ["elsewhere.test"]))
    assert f"does not name e.{suffix}" in cluster.wait_for("Stalled", "BadCertificate")["message"]
    assert not cluster.pods()

    store_leaf(namespace, "own-server", pki.issue("server", hosts))
    writer, before, first = Writer(cluster.settle()), cluster.processes(), serials(cluster)
    assert len(namespace.items("secrets")) == 3
    store_leaf(namespace, "own-server", pki.issue("server", hosts, rsa_bits=2048))
    until(lambda: not serials(cluster) & first)
    assert cluster.settle().processes() == before
    writer.check()


@pytest.mark.soak
def test_a_user_s_ca_signs_everything(cluster, namespace, tmp_path):
    files = {"tls.crt": tmp_path / "ca.crt", "tls.key": tmp_path / "ca.key"}
    node.command(
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", "-subj", "/CN=corporate"),
        *("-keyout", files["tls.key"], "-out", files["tls.crt"]),
    )
    store(namespace, "corporate", files)
    cluster.create(replicas=2, tls={"caSecretName": "corporate"}).settle()
    own = node.client_files(cluster)
    shutil.copy(files["tls.crt"], own.ca)
    assert is_let_in(cluster, own)
    assert namespace.get("secret/e-ca-tls") is None


@pytest.mark.soak
def test_short_certificates_are_renewed_without_an_outage_and_after_they_expire(cluster, operator):
    """Three lifetimes of one minute stand for three of ten."""
    cluster.create(tls={"certificateLifetime": "1m"}).settle()
    writer, before, seen = Writer(cluster), cluster.processes(), set()
    deadline = time.monotonic() + 180
    while time.monotonic() < deadline:
        writer.refresh_files()
        # A fresh connection to each member, and a write that needs the others.
        for pod in before:
            node.Etcdctl(cluster, pod)("put", "k", "v")
        seen |= serials(cluster)
        time.sleep(3)
    assert len(seen) >= 4

    with operator.stopped():
        stale = node.client_files(cluster)
        # Of the Secret: the last renewal may not have reached the pods yet.
        last = x509.load_pem_x509_certificate(cluster.secret("e-server-tls")["tls.crt"])
        end = last.not_valid_after_utc
        until(lambda: datetime.now(UTC) > end + timedelta(seconds=10))
        with pytest.raises(ssl.SSLCertVerificationError, match="expired"):
            node.served_certificate(cluster, "e-0", stale)
        # Connections between members outlast their certificates; these two must make new ones.
        cluster.namespace.kubectl("delete", "pods", "e-0", "e-1")
        until(lambda: not cluster.ready_pods())
    cluster.wait_for("Ready", "Serving")
    until(lambda: len(cluster.ready_pods()) == 3)
    cluster.edit(tls={"certificateLifetime": None})
    cluster.settle()
    writer.refresh_files()
    writer.check()
    assert cluster.processes()["e-2"] == before["e-2"]
