import sys

from tests.harness.binaries import ROOT

# As the role's action plugin does.
sys.path.append(str(ROOT / "ansible/roles/petcd/controller"))
