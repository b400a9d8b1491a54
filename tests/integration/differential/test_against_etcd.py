"""A seed is a test, so `-k seed-17` replays one and `-k seed-1` takes a slice of the long run."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from itertools import zip_longest

import pytest

from tests.harness.binaries import ETCD, SERVER
from tests.harness.proxy import Proxy
from tests.integration.differential.player import play
from tests.integration.differential.requests import MAX_REQUEST_BYTES, MAX_TXN_OPS

FLAGS = {
    "unsafe-no-fsync": "true",
    "bcrypt-cost": 4,
    "auth-token-ttl": 36_000,
    "max-txn-ops": MAX_TXN_OPS,
    "max-request-bytes": MAX_REQUEST_BYTES,
    "log-level": "error",
}
# Until it commits a batch, etcd may check a password against a user as it was earlier in that
# batch, even one that has since been deleted.
ETCD_FLAGS = {"backend-batch-limit": 1}
SOAK = pytest.mark.soak
QUICK = [pytest.param(1, 4_000, None, id="seed-01")]
LONG = [
    pytest.param(0, 4_000, None, id="seed-00", marks=SOAK),
    *(pytest.param(seed, 20_000, None, id=f"seed-{seed}", marks=SOAK) for seed in range(10, 60)),
]
# The third value is the server behind the gRPC proxy.
PROXIED = [
    pytest.param(2, 2_000, SERVER, id="proxy-02"),
    *(pytest.param(seed, 8_000, SERVER, id=f"proxy-{seed}", marks=SOAK) for seed in range(60, 64)),
    *(pytest.param(seed, 8_000, ETCD, id=f"proxy-{seed}", marks=SOAK) for seed in range(64, 66)),
]


@pytest.fixture(scope="module")
def players():
    # A process for each, or they would wait for one another's interpreter lock.
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.mark.parametrize(("seed", "count", "proxied"), QUICK + LONG + PROXIED)
def test_random_requests_get_etcds_answers(new_cluster, players, tmp_path, seed, count, proxied):
    flags, jwt = dict(FLAGS), seed % 2 == 1
    if jwt:
        (tmp_path / "key").write_bytes(b"k" * 32)
        flags["auth-token"] = f"jwt,sign-method=HS256,priv-key={tmp_path / 'key'},ttl=10h"

    def started(binary):
        own = ETCD_FLAGS if binary == ETCD else {}
        return new_cluster(flags=flags | own, binary=binary)[0].start().wait_ready()

    def game(server):
        return players.submit(play, server.client_url, seed, count, jwt)

    with ExitStack() as stack:
        server = started(proxied or SERVER)
        if proxied:
            server = stack.enter_context(Proxy(tmp_path, [server])).start().wait_ready()
        ours, theirs = (each.result() for each in [game(server), game(started(ETCD))])

    for number, (our, their) in enumerate(zip_longest(ours, theirs)):
        if our != their:
            before = "\n".join(map(str, theirs[max(number - 3, 0) : number]))
            report = f"seed {seed}, line {number}\npetcd: {our}\netcd:  {their}\nafter:\n{before}"
            pytest.fail(report, pytrace=False)
    assert not [line for line in ours if "Traceback" in str(line.outcome)], str(ours[-1])
    served = sum(isinstance(line.outcome, bytes) for line in theirs)
    assert served > count // 3, "agreeing to refuse nearly everything shows little"
