import pytest

from tests.harness.binaries import ETCD, SERVER
from tests.integration.standby.pairs import await_following, follow


@pytest.fixture(params=[ETCD, SERVER], ids=["etcd", "petcd"])
def source_binary(request):
    return request.param


@pytest.fixture
def new_standby(new_cluster):
    """`new_standby(source, size, flags={...})` starts a standby, and waits until it follows."""

    def start(source, size=1, **options):
        standby = follow(new_cluster(size, **options), source)
        await_following(standby)
        return standby

    return start
