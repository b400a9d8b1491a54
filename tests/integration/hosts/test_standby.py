"""The role sets up a standby of etcd, under a real systemd."""

import pytest

from tests.harness.binaries import ETCD
from tests.harness.cluster import Cluster
from tests.harness.etcdctl import Etcdctl
from tests.harness.pki import Authority
from tests.integration.hosts.test_systemd import Hosts, source, systemd  # noqa: F401
from tests.integration.packaging.commands import output

pytestmark = pytest.mark.soak


def test_a_standby_keeps_the_old_ca_and_its_source_until_it_is_promoted(systemd, source, tmp_path):  # noqa: F811
    pki = Authority(tmp_path / "secrets")
    (tmp_path / "secrets/ca.key").write_bytes(pki.key_pem)
    (tmp_path / "password").write_text("toor\n")
    shown, old_client = pki.issue(None, hosts=()), pki.issue("root", hosts=())
    with (
        Cluster(tmp_path / "old", binary=ETCD, pki=pki).start() as old,
        Hosts(systemd, tmp_path, 1, petcd_package=str(source)) as hosts,
    ):
        for command in (
            "put k v",
            "user add root:toor",
            "user grant-role root root",
            "auth enable",
        ):
            Etcdctl(*old)(*command.split())
        standby = {
            "petcd_standby_of": [old[0].client_url],
            "petcd_standby_cacert": str(shown.ca),
            "petcd_standby_cert": str(shown.cert),
            "petcd_standby_key": str(shown.key),
            "petcd_standby_user": "root",
            "petcd_standby_password_file": str(tmp_path / "password"),
        }
        hosts.run(**standby)
        etcdctl = hosts.etcdctl(tls=old_client)
        assert etcdctl("get", "k").split() == ["k", "v"]
        assert "cannot be unset" in hosts.refusal()

        url = f"--endpoints=https://127.0.0.1:{hosts.hosts['h0']['petcd_client_port']}"
        ctl = ("/srv/opt/current/bin/petcd", "ctl", url, *hosts.credentials().etcdctl_args())
        output(*systemd.enter, *ctl, "standby", "promote", cwd="/")
        old[0].kill()
        hosts.run()
        etcdctl("put", "k", "promoted")
