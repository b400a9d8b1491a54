import pytest

from tests.harness.web import Web


@pytest.fixture
def web(server, client):
    return Web(server)
