import subprocess
import sys

import pytest

from tests.harness.binaries import ROOT
from tests.integration.hosts.playbook import TOOLS
from tests.integration.packaging.conftest import UV


@pytest.fixture(scope="session")
def tools():
    """Ansible, in an environment of its own."""
    subprocess.run([UV, "venv", "-q", "--allow-existing", "-p", sys.executable, TOOLS], check=True)
    lock = ROOT / "requirements/ansible.txt"
    subprocess.run([UV, "pip", "sync", "-q", "--compile-bytecode", "-p", TOOLS, lock], check=True)
