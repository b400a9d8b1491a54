"""Clients that others wrote, each driven by a script in an environment that has no petcd."""

import subprocess
from pathlib import Path

import pytest

from tests.harness.binaries import ROOT, clean_environment
from tests.harness.soak import in_soak

PYTHON = ROOT / ".cache/clients/bin/python"


@pytest.fixture(scope="module", params=[in_soak(()), ("root", "secret")], ids=["open", "auth"])
def account(request):
    return request.param


@pytest.fixture(scope="module")
def cluster(module_cluster, account):
    """The scripts keep to keys of their own."""
    cluster = module_cluster(3, flags={"bcrypt-cost": 4}).start()
    if account:
        client = cluster.leader().client
        client.call("Auth.UserAdd", name=account[0], password=account[1])
        client.call("Auth.UserGrantRole", user=account[0], role="root")
        client.call("Auth.AuthEnable")
    return cluster


@pytest.mark.parametrize("script", ["with_aetcd.py", "with_patroni.py"])
def test_client_works(cluster, account, script):
    address = cluster[0].client_url.removeprefix("http://")
    result = subprocess.run(
        [PYTHON, "-I", Path(__file__).with_name(script), address, *account],
        env=clean_environment(),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (result.returncode, result.stdout) == (0, "done\n"), result.stderr
