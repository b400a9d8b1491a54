import re
from pathlib import Path

import pytest
import yaml
from petcd_role import Refused, check_ansible, release
from petcd_role.settings import Settings

from petcd.config.sources import loader
from tests.harness.binaries import ROOT

ROLE = ROOT / "ansible/roles/petcd"
VARIABLES = {
    "controller_dir": Path("/secrets"),
    "group": "petcd",
    "name": "a",
    "address": "192.0.2.1",
    "listen_address": "",
    "client_port": 2379,
    "peer_port": 2380,
    "options": {},
    "tls": True,
    "extra_sans": [],
    "standby_of": [],
    "standby_cacert": "",
    "standby_cert": "",
    "standby_key": "",
    "standby_user": "",
    "standby_password_file": "",
    "service": "petcd",
    "manage_service": True,
    "user": "petcd",
    "install_dir": "/opt/petcd",
    "config_dir": "/etc/petcd",
    "data_dir": "/var/lib/petcd",
    "unit_dir": "/etc/systemd/system",
}


def config(**variables):
    return loader.load([], Settings(**VARIABLES | variables).checked()["variables"])


@pytest.mark.parametrize(
    ("address", "listen", "advertise"),
    [
        ("192.0.2.1", "https://192.0.2.1:2380", "https://192.0.2.1:2380"),
        ("2001:db8::1", "https://[2001:db8::1]:2380", "https://[2001:db8::1]:2380"),
        ("a.example.com", "https://0.0.0.0:2380", "https://a.example.com:2380"),
    ],
)
def test_urls_follow_from_the_address(address, listen, advertise):
    loaded = config(address=address)
    assert [str(*loaded.listen_peer_urls), str(*loaded.initial_advertise_peer_urls)] == [
        listen,
        advertise,
    ]


def test_a_client_certificate_does_not_open_the_peer_port():
    assert config().peer_cert_allowed_cn == ("petcd-member",)


def test_a_member_may_serve_v2_and_cannot_be_made_a_proxy():
    assert config(options=yaml.safe_load("{enable-v2: true, proxy: off}")).enable_v2
    with pytest.raises(Refused, match="proxy=on would start no member"):
        config(options=yaml.safe_load("proxy: on"))


def test_values_may_have_the_types_of_yaml():
    loaded = config(options={"pre_vote": False, "cors": ["http://a", "http://b"], "max-txn-ops": 9})
    assert (loaded.pre_vote, loaded.cors, loaded.max_txn_ops) == (
        False,
        ("http://a", "http://b"),
        9,
    )


@pytest.mark.parametrize("text", [" padded ", '"quoted"', "'quoted'"])
def test_text_keeps_what_the_member_would_strip_from_a_variable(text):
    loaded = config(options={"distributed-tracing-instance-id": text})
    assert loaded.distributed_tracing_instance_id == text


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"options": {"quota-backend-bytes": "8G"}}, 'invalid value "8G"'),
        ({"options": {"heartbeat-interval": 900}}, "at least as 5 times"),
        ({"options": {"initial-cluster-state": "new"}}, "the role manages the membership"),
        ({"options": {"force-new-cluster": True}}, "the role manages the membership"),
        ({"options": {"listen-client-urls": "http://[::]:1"}}, "petcd_client_port"),
        ({"options": {"peer-auto-tls": True}}, "the role manages TLS"),
        ({"options": {"max-txn-ops": None}}, "max-txn-ops: expected text"),
        ({"options": {"max-txn-ops": [1]}}, "not list"),
        ({"options": {"max-txn-ops": 1, "max_txn_ops": 2}}, "given twice"),
        ({"options": {"auth-token": ""}}, "counts as unset"),
        ({"options": {"auth-token": "a\rb"}}, "control character"),
        ({"options": {"proxy": "on"}}, "proxy=on would start no member"),
        ({"options": {"proxy": "readonly"}}, "proxy=readonly would start no member"),
        ({"options": {"log-outputs": "/var/log/petcd"}}, "its log goes to the journal"),
        ({"options": {"wal-dir": "wal"}}, 'wal-dir "wal": use an absolute path'),
        ({"name": "a,b=c"}, 'petcd_name "a,b=c"'),
        ({"user": "a\nUser=root"}, "petcd_user"),
        ({"data_dir": "/srv/%h"}, "petcd_data_dir"),
        ({"data_dir": "/srv/../etc"}, "petcd_data_dir"),
        ({"data_dir": "/var/lib/"}, "give petcd one of its own"),
        ({"data_dir": "/home/me/data"}, "the unit hides"),
        ({"address": "0.0.0.0"}, "cannot dial a wildcard"),
        ({"address": "a:2379"}, "expected an IP address or a DNS name"),
        ({"listen_address": "a.example.com"}, "expected an IP address"),
        ({"extra_sans": "a.example.com"}, "petcd_extra_sans: expected a list"),
        ({"client_port": 443}, "from 1024"),
        ({"client_port": 2380}, "must differ"),
        ({"options": {"standby-of": "http://old:2379"}}, "set petcd_standby_of"),
        ({"standby_of": "http://old:2379"}, "petcd_standby_of: expected a list"),
        ({"standby_of": ["old:2379"]}, "petcd_standby_of: "),
        ({"standby_of": ["https://192.0.2.1:2379"]}, "own client URL"),
        ({"standby_of": ["http://old:2379"], "standby_cacert": __file__}, "write https://"),
        ({"standby_user": "root"}, "both petcd_standby_user and petcd_standby_password_file"),
        ({"standby_cacert": ROLE / "none"}, "petcd_standby_cacert: there is no file"),
    ],
)
def test_bad_variables_are_refused_by_name(variables, message):
    with pytest.raises(Refused, match=re.escape(message)):
        config(**variables)


def test_a_standbys_files_are_named_by_their_place_on_the_host():
    given = {"standby_user": "root", "standby_password_file": Path(__file__)}
    wanted = Settings(**VARIABLES | given | {"standby_of": ["http://old:2379"]}).checked()
    assert wanted["standby_files"] == {wanted["variables"]["ETCD_STANDBY_PASSWORD_FILE"]: __file__}


def test_an_old_ansible_is_refused():
    check_ansible("2.19.0rc1")
    with pytest.raises(Refused, match=r"2\.19 or later, not 2\.9\.27"):
        check_ansible("2.9.27")


def test_a_bare_name_is_no_package(tmp_path):
    with pytest.raises(Refused, match="on no package index"):
        release.import_path(tmp_path / "petcd")


def test_a_release_changes_with_its_source_its_lock_and_its_extras(tmp_path):
    for name in (
        "server/petcd/a.py",
        "server/__pycache__/a",
        "pyproject.toml",
        "README.md",
        "lock",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()

    def digest(edited, tracing=False):
        (tmp_path / edited).write_text("edited")
        return release.prepare(tmp_path, tmp_path / "lock", tmp_path, tracing=tracing)["digest"]

    first = digest("README.md")
    assert digest("README.md") == digest("server/__pycache__/a") == first
    assert len({first, digest("server/petcd/a.py"), digest("lock"), digest("lock", True)}) == 4


def test_every_variable_has_a_default_a_specification_and_a_row_in_the_manual():
    specs = yaml.safe_load((ROLE / "meta/argument_specs.yml").read_text())
    specified = set(specs["argument_specs"]["main"]["options"])
    defaults = yaml.safe_load((ROLE / "defaults/main.yml").read_text())
    rows = re.findall(r"(?m)^\| (`petcd_.*?) \|", (ROOT / "docs/server/hosts.md").read_text())
    assert specified == {"petcd_package", *defaults} == set(re.findall(r"\w+", " ".join(rows)))
