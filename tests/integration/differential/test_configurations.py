"""A seed is a test, so `-k seed-17` replays one. Odd seeds make a config file."""

import pytest

from petcd.api import errors
from tests.harness.binaries import ETCD, SERVER
from tests.harness.messages import put_op
from tests.harness.waiting import eventually
from tests.integration.differential.configurations import draw

QUICK = [pytest.param(seed, id=f"seed-{seed:03}") for seed in range(4)]
LONG = [pytest.param(seed, id=f"seed-{seed:03}", marks=pytest.mark.soak) for seed in range(4, 400)]

LOGGED = (
    *("name", "heartbeat-interval", "election-timeout", "initial-election-tick-advance"),
    *("initial-cluster-state", "initial-cluster-token", "quota-backend-bytes", "pre-vote"),
    *("max-request-bytes", "max-concurrent-streams", "auto-compaction-retention"),
    *("initial-corrupt-check", "corrupt-check-time-interval"),
    *("compact-check-time-enabled", "compact-check-time-interval"),
)
# Their defaults are not those of 3.5.
LOGGED_IF_GIVEN = {"snapshot-count", "auto-compaction-mode", "cors", "host-whitelist"}


def settings_in_effect(member, seed):
    """None if it refuses to start."""
    drawn = draw(seed, member)
    arguments = drawn.flags + ([] if member.binary == ETCD else drawn.flags_for_petcd)
    if drawn.file is not None:
        path = member.log_path.with_name("etcd.yaml")
        path.write_bytes(drawn.file.encode())
        arguments.append(f"--config-file={path}")
    member.start(arguments, drawn.variables)
    eventually(lambda: not member.running or member.logged("ready to serve client requests"))
    if not member.running:
        return None
    [line] = member.wait_ready().logged("starting an etcd server")
    assert line["listen-client-urls"] == [member.client_url]
    return {key: line.get(key) for key in (*LOGGED, *(LOGGED_IF_GIVEN & drawn.given))} | {
        "profiles": member.http("/debug/pprof/")[0],
        "Txns taken": [takes_a_txn(member, size) for size in (2, 3, 129)],
    }


def takes_a_txn(member, size):
    try:
        member.client.txn(success=[put_op(str(key)) for key in range(size)])
    except errors.TooManyOps:
        return False
    return True


@pytest.mark.parametrize("seed", QUICK + LONG)
def test_random_settings_have_etcds_effect(new_cluster, seed):
    ours, theirs = (new_cluster(binary=binary)[0] for binary in (SERVER, ETCD))
    drawn = draw(seed, ours)
    our_effect, their_effect = (settings_in_effect(member, seed) for member in (ours, theirs))
    if drawn.slip and their_effect:
        assert our_effect is None, drawn
        assert drawn.slip in ours.log(), drawn
    else:
        assert our_effect == their_effect, drawn
