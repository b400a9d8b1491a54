import pytest

from tests.harness.v2 import V2

ENABLED = {"enable-v2": "true", "unsafe-no-fsync": "true"}
QUICK_ELECTIONS = {"heartbeat-interval": 50, "election-timeout": 500}


@pytest.fixture(scope="module")
def member(module_cluster):
    flags = {"cors": "http://ui.example", "host-whitelist": "127.0.0.1"}
    return module_cluster(flags=ENABLED | flags).start()[0]


@pytest.fixture
def v2(member):
    """A client of `member`, which has been emptied."""
    member.client.delete(b"\0", range_end=b"\0")
    return V2(member.client_url)
