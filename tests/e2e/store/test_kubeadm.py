"""Real kubeadm's check of an external etcd, under mutual TLS."""

import subprocess

import yaml

from tests.harness.binaries import ETCD, PETCD, clean_environment
from tests.harness.cluster import Cluster
from tests.harness.pki import Authority

API = "kubeadm.k8s.io/v1beta4"


def etcd_complaints(tools, directory, binary):
    """This machine is no fit node, so every failure is made a warning, and etcd's picked out."""
    pki = Authority(directory)
    client = pki.issue("kube-apiserver-etcd-client")
    version = subprocess.check_output([tools / "kubeadm", "version", "-o", "short"], text=True)
    with Cluster(directory, 3, binary=binary, pki=pki) as cluster:
        external = {
            "endpoints": [member.client_url for member in cluster.start()],
            "caFile": str(client.ca),
            "certFile": str(client.cert),
            "keyFile": str(client.key),
        }
        node = {
            "name": "localhost",
            "criSocket": f"unix://{directory}/no-runtime",
            "imagePullPolicy": "Never",
            "ignorePreflightErrors": ["all"],
        }
        documents = (
            {"apiVersion": API, "kind": "InitConfiguration", "nodeRegistration": node},
            {
                "apiVersion": API,
                "kind": "ClusterConfiguration",
                "kubernetesVersion": version.strip(),
                "etcd": {"external": external},
            },
        )
        config = directory / "kubeadm.yaml"
        config.write_text(yaml.safe_dump_all(documents))
        result = subprocess.run(
            [
                tools / "kubeadm",
                "init",
                "phase",
                "preflight",
                "--dry-run",
                "-v=1",
                "--config",
                config,
            ],
            env=clean_environment() | {"KUBEADM_INIT_DRYRUN_DIR": str(directory)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
    assert result.returncode == 0, result.stdout
    assert "validating the external etcd version" in result.stdout
    return [line for line in result.stdout.splitlines() if "ExternalEtcd" in line]


def test_the_preflight_passes(tools, tmp_path):
    assert etcd_complaints(tools, tmp_path, PETCD) == []


def test_the_same_preflight_finds_etcd_3_5_too_old(tools, tmp_path):
    complaints = etcd_complaints(tools, tmp_path, ETCD)
    assert ["only supports external etcd version" in line for line in complaints] == [True] * 3
