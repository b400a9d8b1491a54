"""A seed is a test, so `-k seed-17` replays one and `-k seed-1` takes a slice of the long run."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from itertools import zip_longest

import pytest

from tests.harness.binaries import ETCD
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
QUICK = [pytest.param(seed, 4_000, id=f"seed-{seed:02}") for seed in range(2)]
LONG = [
    pytest.param(seed, 20_000, id=f"seed-{seed}", marks=pytest.mark.soak) for seed in range(10, 60)
]


@pytest.fixture(scope="module")
def players():
    # A process for each, or they would wait for one another's interpreter lock.
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


@pytest.mark.parametrize(("seed", "count"), QUICK + LONG)
def test_random_requests_get_etcds_answers(new_cluster, players, tmp_path, seed, count):
    flags, jwt = dict(FLAGS), seed % 2 == 1
    if jwt:
        (tmp_path / "key").write_bytes(b"k" * 32)
        flags["auth-token"] = f"jwt,sign-method=HS256,priv-key={tmp_path / 'key'},ttl=10h"
    members = [
        new_cluster(flags=flags)[0].start(),
        new_cluster(flags=flags, binary=ETCD)[0].start(),
    ]
    urls = [member.wait_ready().client_url for member in members]
    games = [players.submit(play, url, seed, count, jwt) for url in urls]
    ours, theirs = (game.result() for game in games)

    for number, (our, their) in enumerate(zip_longest(ours, theirs)):
        if our != their:
            before = "\n".join(map(str, theirs[max(number - 3, 0) : number]))
            report = f"seed {seed}, line {number}\npetcd: {our}\netcd:  {their}\nafter:\n{before}"
            pytest.fail(report, pytrace=False)
    assert not [line for line in ours if "Traceback" in str(line.outcome)], str(ours[-1])
    served = sum(isinstance(line.outcome, bytes) for line in theirs)
    assert served > count // 3, "agreeing to refuse nearly everything shows little"
