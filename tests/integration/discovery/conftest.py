import pytest

from tests.harness.dns import Dns
from tests.harness.pki import Authority


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("pki"))


@pytest.fixture
def dns(tmp_path):
    with Dns(tmp_path) as server:
        yield server
