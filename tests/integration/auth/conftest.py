import pytest

from tests.harness.pki import Authority
from tests.integration.auth.realm import Realm


@pytest.fixture(scope="session")
def pki(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("pki"))


@pytest.fixture(scope="module")
def realm(module_cluster, pki):
    """One member. A test that disables auth enables it again."""
    return Realm(module_cluster, pki, flags={"enable-pprof": "true"})
