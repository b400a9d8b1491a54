"""Either leader is killed, paused or cut off in each state, and the fence is put under strain."""

import itertools
import json
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest

from petcd.api import errors
from petcd.api.pb import standby_pb2
from petcd.api.pb.standby_pb2 import ABORTING, DRAINING, FENCING, FOLLOWING, HOLDING, Attempt
from tests.integration.standby.faults.run import running

pytestmark = [pytest.mark.soak, pytest.mark.timeout(3600)]

_SEEDS = "the standby needs a snapshot of its source"
# This is long enough for an election, and sometimes for a promotion to run out of time.
_OUTAGE_S = (0.5, 4)
# A state may be over before the fault strikes, and then the case is played again.
_MOST_MISSES = 12


@contextmanager
def _kill(run, victim):
    run.stage.stopped.add(victim)
    victim.kill()
    yield
    run.stage.stopped.remove(victim.start())


@contextmanager
def _pause(run, victim):
    victim.pause()
    yield
    victim.resume()


@contextmanager
def _cut(run, victim):
    """The source's leader loses its peers. The standby's loses its peers, or else the source."""
    stage, reset = run.stage, run.rng.random() < 0.5
    from_source = victim in stage.standby and run.rng.random() < 0.5
    with (
        stage.parted([victim], reset=reset) if from_source else stage.isolated(victim, reset=reset)
    ):
        yield


def _abort(member):
    with suppress(errors.EtcdError):
        member.client.call("Standby.Abort")


def _await_state(run, leader, state):
    """Returns early if the attempt ends without it."""
    changes, size_bytes = len(leader.logged("standby state changed")), 0
    name = standby_pb2.State.Name(state).lower()
    while not run.ending.done():
        if size_bytes != (size_bytes := leader.log_path.stat().st_size):
            since = {it["state"] for it in leader.logged("standby state changed")[changes:]}
            if since & {name, "following", "promoted"}:
                return
        time.sleep(0.005)


def _overtake(run, leader):
    """Returns once the standby's leader has found that the source has compacted past it."""
    stage, before = run.stage, len(leader.logged(_SEEDS))
    with stage.parted(stage.standby, reset=True):
        run.await_writes()
        stage.until(lambda: stage.call(stage.source[0], "KV.Compact", revision=stage.witnessed))
    stage.until(
        lambda: len(leader.logged(_SEEDS)) > before or stage.leader(stage.standby) is not leader
    )


def _strike(run, state, side, fault):
    """Returns whether the standby was in that state when the fault had struck."""
    stage, attempt = run.stage, None
    run.await_following()
    leader, victim = stage.leader(stage.standby), stage.leader(getattr(stage, side))
    other = next(it for it in stage.standby if it is not leader)
    with ExitStack() as outage:
        with ExitStack() as meanwhile:
            if state == standby_pb2.SEEDING:
                _overtake(run, leader)
            elif state != FOLLOWING:
                attempt = run.promote()
                if state == HOLDING:
                    # The leader waits a moment for a member that does not answer.
                    meanwhile.enter_context(_pause(run, other))
                if state == ABORTING:
                    _await_state(run, leader, run.rng.choice([FENCING, DRAINING]))
                    _abort(leader)
                else:
                    _await_state(run, leader, state)
            outage.enter_context(fault(run, victim))
            # A seeding begins with the fetching of a snapshot, in the state FOLLOWING.
            hit = stage.state_at(leader) in (state, FOLLOWING if not attempt else state)
        stage.note(f"{fault.__name__[1:]} {side}", victim)
        time.sleep(run.rng.uniform(*_OUTAGE_S))
        if attempt and run.rng.random() < 0.5:
            _abort(other)
    for member in stage.voters:
        stage.until(lambda member=member: stage.call(member, "KV.Range", key="any"))
    if attempt:
        run.outcome()
    return hit


@pytest.mark.parametrize(
    "state", ["SEEDING", "FOLLOWING", "HOLDING", "FENCING", "DRAINING", "ABORTING"]
)
def test_clients_see_one_history_whatever_happens_to_either_leader(tmp_path, source_binary, state):
    cases = list(itertools.product(["source", "standby"], [_kill, _pause, _cut]))
    misses = 0
    for seed in itertools.count():
        with running(tmp_path / str(seed), f"{state} {seed}", source_binary) as run:
            while cases and not run.is_promoted:
                if _strike(run, standby_pb2.State.Value(state), *cases[-1]):
                    cases.pop()
                else:
                    misses += 1
                assert misses <= _MOST_MISSES, f"no fault could be aimed at {state}"
        print(json.dumps(run.counts))
        if not cases:
            return


def test_the_fence_holds_though_a_put_passes_the_sources_quota(tmp_path, source_binary):
    """etcd then raises NOSPACE by itself, which must not take the place of CORRUPT."""
    flags = {"quota-backend-bytes": 1 << 20}
    with running(tmp_path, 1, source_binary, source_flags=flags) as run:
        stage = run.stage
        leader, client = stage.leader(stage.standby), stage.source[0].client
        attempt = run.promote()
        _await_state(run, leader, DRAINING)
        with pytest.raises(errors.NoSpace):
            client.put("large", bytes(1200 << 10))
        stage.until(lambda: any(raiser != attempt.tag for raiser, _ in client.alarms()))
        for member in stage.source:
            with pytest.raises(errors.Corrupt):
                member.client.delete("\0", range_end="\0")
        assert run.outcome().outcome == Attempt.SUCCEEDED


@pytest.mark.parametrize("alarms", [["CORRUPT"], ["CORRUPT", "NOSPACE"]], ids="+".join)
def test_an_alarm_that_is_cleared_in_a_promotion_aborts_it(tmp_path, source_binary, alarms):
    with running(tmp_path, 1, source_binary, 0.2) as run:
        stage = run.stage
        leader, member = stage.leader(stage.standby), stage.source[0]
        attempt = run.promote()
        _await_state(run, leader, DRAINING)
        with stage.parted(stage.standby, reset=False):
            for alarm in alarms:
                member.client.call(
                    "Maintenance.Alarm", action="DEACTIVATE", memberID=attempt.tag, alarm=alarm
                )
            assert stage.call(member, "KV.DeleteRange", key="\0", range_end="\0").deleted
        ended = run.outcome()
        assert ended.outcome == Attempt.FAILED
        assert "alarms cleared?" in ended.error
