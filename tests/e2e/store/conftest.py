import os
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.harness.binaries import ROOT, SERVER

K8S = ROOT / "tests/testbed/k8s"


@pytest.fixture(scope="session")
def tools():
    """The folder with the test bed's Kubernetes programs."""
    subprocess.run([K8S, "install"], check=True)
    return Path(os.environ.get("K8S_CACHE") or Path.home() / ".cache/k8s-testbed") / "tools/bin"


@pytest.fixture(scope="module")
def bed_state(tmp_path_factory):
    return tmp_path_factory.mktemp("bed")


@pytest.fixture(scope="module")
def on_node(tools, bed_state):
    """Runs a command, and returns its output, in a test bed whose store is petcd."""
    env = os.environ | {"K8S_STATE": str(bed_state), "K8S_STORE_CMD": shlex.quote(str(SERVER))}

    def k8s(*args):
        result = subprocess.run([K8S, *args], env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    try:
        k8s("up")
        yield lambda *command: k8s("exec", *command)
    finally:
        k8s("down")
