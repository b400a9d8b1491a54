import pytest

from tests.harness.pki import Authority


@pytest.fixture
def pki(tmp_path):
    return Authority(tmp_path / "pki")


@pytest.fixture
def start(new_cluster, pki):
    """`start(flags)` gives a running member under mutual TLS."""
    return lambda flags=(): new_cluster(pki=pki, flags=flags).start()[0]
