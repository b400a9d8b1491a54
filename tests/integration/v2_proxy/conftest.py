from contextlib import ExitStack

import pytest

from tests.harness.pki import Authority
from tests.harness.v2_proxy import V2Proxy


@pytest.fixture
def new_proxy(tmp_path_factory):
    """`new_proxy(members, flags={...})` makes a proxy, not yet started, for this test."""
    with ExitStack() as stack:
        yield lambda members, **options: stack.enter_context(
            V2Proxy(tmp_path_factory.mktemp("proxy"), members, **options)
        )


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("pki"))
