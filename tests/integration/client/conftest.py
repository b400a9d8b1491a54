"""Every test here that needs a server runs against petcd, and against etcd itself."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from petcd.client import Client
from tests.harness.binaries import ETCD, PETCD
from tests.harness.waiting import PATIENCE_S
from tests.integration.client.cuts import Door

# Brings elections sooner, and lets a lease be as short as a second.
QUICK = {"election-timeout": 500, "heartbeat-interval": 50}


@pytest.fixture(scope="module", params=[PETCD, ETCD], ids=["petcd", "etcd"])
def binary(request):
    return request.param


@pytest.fixture(scope="module")
def lone(binary, module_cluster):
    return module_cluster(binary=binary, flags=QUICK).start()[0]


@pytest.fixture
def namespace():
    return f"{uuid.uuid4().hex}/"


@pytest.fixture
def background():
    """Runs a function in a thread, and returns its future."""
    with ThreadPoolExecutor(16) as pool:
        yield pool.submit


@pytest.fixture
def connect(namespace, background):
    """Makes clients that share this test's namespace. Closing them frees the threads."""
    with ExitStack() as stack:
        yield lambda endpoints, **options: stack.enter_context(
            Client(endpoints, **{"namespace": namespace, "timeout_s": PATIENCE_S} | options)
        )


@pytest.fixture
def etcd(connect, lone):
    return connect(lone.client_url)


@pytest.fixture
def door(lone):
    with closing(Door(lone)) as door:
        yield door
