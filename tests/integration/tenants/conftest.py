import pytest

from tests.harness.pki import Authority
from tests.integration.auth.realm import Realm
from tests.integration.limits.watched import MIB, probed_binary

LIMIT = 20
"""The member's limit on a tenant's leases, watches and streams."""


@pytest.fixture(scope="session")
def pki(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("pki"))


@pytest.fixture(scope="module")
def realm(module_cluster, pki, tmp_path_factory):
    constants = {
        "services.rpc.lease.MAX_TENANT_LEASES": LIMIT,
        "services.rpc.watch.MAX_TENANT_WATCHES": LIMIT,
        "services.guards.interceptor.MAX_LASTING_CALLS": LIMIT,
        "services.guards.write_weights.MAX_TENANT_EFFORT": 5 * LIMIT,
    }
    directory = tmp_path_factory.mktemp("probe")
    binary = probed_binary(directory, memory_bytes=512 * MIB, constants=constants)

    def make_cluster(size, **options):
        return module_cluster(size, binary=binary, **options)

    return Realm(make_cluster, pki, flags={"enable-pprof": "true", "unsafe-no-fsync": "true"})
