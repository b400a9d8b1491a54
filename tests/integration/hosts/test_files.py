"""The role with petcd_manage_service off: what it writes, and members started from that by hand."""

import getpass
import json
import re
import shutil
import stat
import subprocess
import sys
from contextlib import ExitStack

import pytest

from tests.harness.binaries import ROOT, clean_environment
from tests.harness.waiting import eventually
from tests.integration.hosts.playbook import (
    AWKWARD,
    AWKWARD_OPTION,
    TOOLS,
    Inventory,
    tool_environment,
)
from tests.integration.packaging.commands import attempt, output


@pytest.fixture(scope="module")
def inventory(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("hosts")
    output(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", scratch, cwd=ROOT)
    (wheel,) = scratch.glob("*.whl")
    with Inventory(
        scratch,
        scratch / "root",
        3,
        petcd_package=str(wheel),
        petcd_manage_service=False,
        petcd_user=getpass.getuser(),
        petcd_clients=["app"],
        petcd_options={"max-txn-ops": 77, **AWKWARD_OPTION},
    ) as inventory:
        inventory.run()
        yield inventory
    shutil.rmtree(inventory.root)


def unit_of(inventory, name):
    return inventory.root / f"units/petcd-{name}.service"


@pytest.fixture(scope="module")
def cluster(inventory):
    """Each unit's ExecStart, with its EnvironmentFile."""
    with ExitStack() as stack:
        for name in inventory.hosts:
            unit = dict(re.findall(r"(?m)^(\w+)=(.*)", unit_of(inventory, name).read_text()))
            command = [
                "sh",
                "-ac",
                '. "$0" && exec "$1"',
                unit["EnvironmentFile"],
                unit["ExecStart"],
            ]
            log = stack.enter_context((inventory.scratch / f"{name}.log").open("w"))
            process = subprocess.Popen(command, stderr=log, env=clean_environment())
            stack.callback(process.wait)
            stack.callback(process.kill)
        eventually(lambda: inventory.etcdctl().attempt("endpoint", "health").returncode == 0)
        yield inventory


def test_three_members_start_under_tls(cluster):
    cluster.etcdctl("h0")("put", "k", "v")
    assert cluster.etcdctl("h2", tls=cluster.credentials("clients/app"))("get", "k") == "k\nv\n"
    members = cluster.etcdctl().json("member", "list")["members"]
    assert sorted(member["name"] for member in members) == ["h0", "h1", "h2"]
    urls = [url for member in members for url in member["peerURLs"] + member["clientURLs"]]
    assert all(url.startswith("https://") for url in urls)


def test_options_reach_the_member_as_they_were_typed(cluster):
    lines = (cluster.scratch / "h1.log").read_text().split("\n")[:-1]
    settings = next(record for record in map(json.loads, lines) if "max-txn-ops" in record)
    assert settings["max-txn-ops"] == 77
    assert settings["distributed-tracing-service-name"] == AWKWARD


def test_a_second_run_changes_nothing(cluster):
    assert cluster.run().changes == 0


def test_a_host_that_leaves_the_inventory_is_refused_by_name(cluster, monkeypatch):
    members = cluster.etcdctl().json("member", "list")["members"]
    (member_id,) = (member["ID"] for member in members if member["name"] == "h2")
    monkeypatch.delitem(cluster.hosts, "h2")
    assert f"member remove {member_id:x}" in cluster.refusal()


def test_a_misspelt_option_is_refused_before_any_host_is_reached(inventory):
    printed = inventory.refusal(petcd_options={"quota-backend-byes": 1})
    assert "did you mean quota-backend-bytes?" in printed
    assert "Survey the host" not in printed


def test_a_misspelt_variable_is_refused(blank):
    assert "petcd_datadir; did you mean petcd_data_dir?" in blank.refusal("-C", petcd_datadir="/d")


@pytest.fixture
def blank(tmp_path):
    """One host that has neither petcd nor its account, but a mounted disk for the data."""
    variables = {"petcd_manage_service": False, "petcd_user": "petcd-absent"}
    with Inventory(tmp_path, tmp_path / "root", 1, petcd_package=str(ROOT), **variables) as blank:
        (blank.root / "h0-data/lost+found").mkdir(parents=True)
        yield blank


@pytest.mark.soak
def test_check_mode_foresees_a_first_run_and_writes_nothing(blank):
    assert '+ETCD_NAME="h0"' in blank.run("--check", "--diff").output
    assert [path.name for path in blank.root.rglob("*")] == ["h0-data", "lost+found"]
    assert not blank.secrets.exists()


def test_a_directory_that_holds_the_files_of_others_is_not_taken_over(blank):
    (blank.root / "h0-data/postgresql").mkdir()
    assert f"h0 has other files in {blank.root}/h0-data" in blank.refusal("--check")


def test_secrets_are_private_and_the_key_of_the_ca_stays_on_the_controller(inventory):
    folders = [inventory.secrets, *inventory.root.glob("h*")]
    paths = [*folders, *inventory.secrets.rglob("*"), *inventory.root.glob("h*-config/*")]
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in paths}
    assert modes == {(True, 0o700), (False, 0o600)}
    on_hosts = [path.read_bytes() for path in inventory.root.glob("h*-config/*")]
    assert (inventory.secrets / "members/h0.key").read_bytes() in on_hosts
    assert not any((inventory.secrets / "ca.key").read_bytes() in each for each in on_hosts)


def test_a_parent_that_the_role_made_stays_open_to_others(inventory):
    assert stat.S_IMODE(inventory.root.stat().st_mode) == 0o755


def test_the_dependencies_are_the_locked_ones(inventory):
    frozen = output(inventory.root / "opt/current/bin/pip", "freeze", cwd="/")
    pins = {line.lower().replace("_", "-") for line in frozen.splitlines() if "==" in line}
    locked = (ROOT / "requirements/runtime.txt").read_text().split()
    assert len(pins) > 10
    assert pins <= set(locked)


def test_systemd_finds_the_unit_sound_and_well_confined(inventory):
    unit = unit_of(inventory, "h0")
    result = attempt("systemd-analyze", "verify", unit, cwd="/")
    assert (result.returncode, result.stdout + result.stderr) == (0, "")
    output("systemd-analyze", "security", "--offline=true", "--threshold=25", unit, cwd="/")


def test_ansible_lint_passes(tmp_path):
    shutil.copytree(ROOT / "ansible", tmp_path / "ansible")
    command = [TOOLS / "bin/ansible-lint", "--offline", "--strict", "--profile=production"]
    result = attempt(*command, cwd=tmp_path / "ansible", **tool_environment(tmp_path))
    assert result.returncode == 0, result.stdout + result.stderr
    assert int(re.search(r"(\d+) files processed", result.stderr)[1]) > 10
