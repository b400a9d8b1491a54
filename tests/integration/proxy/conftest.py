from contextlib import ExitStack

import pytest

from tests.harness.binaries import ETCD, SERVER
from tests.harness.pki import Authority
from tests.harness.proxy import Proxy


def _proxy_factory(tmp_path_factory):
    with ExitStack() as stack:
        yield lambda members, **options: stack.enter_context(
            Proxy(tmp_path_factory.mktemp("proxy"), members, **options)
        )


@pytest.fixture
def new_proxy(tmp_path_factory):
    """`new_proxy(members, flags={...})` makes a proxy, not yet started, for this test."""
    yield from _proxy_factory(tmp_path_factory)


@pytest.fixture(scope="module")
def module_proxy(tmp_path_factory):
    yield from _proxy_factory(tmp_path_factory)


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(SERVER, id="petcd"),
        pytest.param(ETCD, id="etcd", marks=pytest.mark.soak),
    ],
)
def binary(request):
    """What stands behind the proxy."""
    return request.param


@pytest.fixture(scope="module")
def member(module_cluster, binary):
    return module_cluster(binary=binary, flags={"unsafe-no-fsync": "true"}).start()[0]


@pytest.fixture(scope="module")
def proxy(module_proxy, member):
    return module_proxy([member]).start().wait_ready()


@pytest.fixture(scope="session")
def pki(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("pki"))
