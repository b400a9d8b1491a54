import pytest

from tests.harness.web import Web


@pytest.fixture
def web(server, client):
    return Web(server)


@pytest.fixture
def rise(client, web):
    """How much a metric has risen since the test began."""
    before = web.metrics()
    return lambda name, /, **labels: web.metric(name, **labels) - (before(name, **labels) or 0)
