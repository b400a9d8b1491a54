"""`petcd ctl standby`, and what `petcd ctl alarm` makes of a fence."""

import json
import signal

import pytest

from petcd.api import errors
from petcd.api.pb.standby_pb2 import FOLLOWING, LOST, PROMOTED, Attempt
from tests.harness.binaries import ETCD
from tests.harness.etcdctl import Etcdctl
from tests.harness.waiting import eventually
from tests.integration.ctl import conftest as ctl_fixtures
from tests.integration.ctl.tools import OURS, finish, started
from tests.integration.standby.pairs import await_status, follow, status

ctl, nobody = ctl_fixtures.ctl, ctl_fixtures.nobody


@pytest.fixture
def source(new_cluster):
    cluster = new_cluster(binary=ETCD, flags={"election-timeout": 500, "heartbeat-interval": 50})
    cluster.start()[0].client.put("k", "v")
    return cluster


def flat(text):
    """The text without its line breaks and columns."""
    return " ".join(text.split())


def urls(cluster):
    return ",".join(member.client_url for member in cluster)


def test_from_status_to_promotion_and_a_fence_that_stays(ctl, source, new_standby):
    [old], [new] = source, new_standby(source)
    told = flat(ctl(new, "standby status").text)
    assert "State: following" in told
    assert "Source revision: 2 Own revision: 2 Lag: 0 revisions Safe to promote: yes" in told
    assert "A quiet watch that moves here in the next 20 min" in told
    found = json.loads(ctl(new, "standby status -w json").text)
    expected = {"state": "FOLLOWING", "safe_to_promote": True, "lag_revisions": 0, "attempt": None}
    assert found.items() >= expected.items()
    assert "is etcd, or an older petcd" in ctl(old, "standby promote").err
    assert "no promotion or hand-back is under way" in ctl(new, "standby abort").err
    assert "the source answers" in ctl(new, "standby promote --force").err

    old.client.call("Maintenance.Alarm", action="ACTIVATE", memberID=1, alarm="NOSPACE")
    refused = ctl(new, "standby promote")
    assert refused.code == 1
    assert "FAILED alarms" in flat(refused.out.decode())
    assert "The source is as it was" in refused.err
    assert "--force" not in refused.err
    assert not ctl(old, "alarm list").err
    assert ctl(old, "endpoint health").err.endswith("Error: unhealthy cluster\n")
    assert ctl(old, "alarm disarm").code == 0

    told = flat(ctl(new, "standby promote --dry-run").text)
    assert "ok hashes" in told
    assert "Nothing was changed" in told
    old.client.put("k", "the source is still open")

    told = flat(ctl(new, "standby promote").text)
    assert "Promoted at revision 3, with nothing lost" in told
    assert f"Stop the source, {old.client_url}" in told
    assert "still serves stale reads and renews leases" in told
    for again in ("", "--dry-run", "--force"):
        assert "already promoted" in ctl(new, f"standby promote {again}").text
    attempt = json.loads(ctl(new, "standby promote -w json").text)["attempt"]
    assert (attempt["kind"], attempt["outcome"]) == ("PROMOTION", "SUCCEEDED")
    assert new.client.put("k", "new").header.revision == 4

    for line in ("put k stale", "endpoint health"):
        refused = ctl(old, line)
        assert (refused.code, "no fault but a fence" in refused.err) == (1, True), refused.err
    listed = ctl(old, "alarm list")
    assert sorted(listed.text.splitlines()) == sorted(Etcdctl(old)("alarm", "list").splitlines())
    assert f"memberID {int(attempt['tag'], 16)} are no fault but a fence" in listed.err
    refused = ctl(old, "alarm disarm")
    assert (refused.code, "--lift-fence" in refused.err) == (1, True)
    with pytest.raises(errors.Corrupt):
        old.client.put("k", "old")
    assert ctl(old, "alarm disarm --lift-fence").code == 0
    old.client.put("k", "old")


@pytest.mark.parametrize(
    ("line", "code", "complaint"),
    [
        ("promote --dry-run --force", 128, "exclude each other"),
        ("hand-back", 128, "needs --to"),
        ("hand-back --to 127.0.0.1:1", 1, 'invalid argument "127.0.0.1:1" for --to'),
        ("status -w table", 4, "prints simple, json"),
    ],
)
def test_bad_arguments_are_refused_before_anybody_is_asked(ctl, nobody, line, code, complaint):
    outcome = ctl(nobody, f"standby {line}")
    assert outcome.code == code
    assert complaint in outcome.err


def test_a_cluster_that_is_no_standby_says_so(ctl, server):
    assert "this cluster is no standby" in ctl(server, "standby status").text
    assert not json.loads(ctl(server, "standby status -w json").text)["safe_to_promote"]
    refused = ctl(server, "standby promote")
    assert (refused.code, "not a standby" in refused.err) == (1, True)


@pytest.mark.soak
def test_force_says_what_may_be_lost_and_the_source_is_fenced_later(ctl, source, new_standby):
    [old], [new] = source, new_standby(source)
    old.kill()
    await_status(new.client, lambda it: not it.source_reachable)
    told = flat(ctl(new, "standby status").text)
    assert "Source revision: 2 or later" in told
    assert "Safe to promote: NO Obstacle: the source cannot be reached" in told
    refused = ctl(new, "standby promote")
    assert (refused.code, "`promote --force`" in refused.err) == (1, True), refused.err

    told = flat(ctl(new, "standby promote --force").text)
    assert f"The revision has moved from 2 to {new.client.revision()}" in told
    assert "last known to be at revision 2, and has not answered for" in told
    assert "will fence it if it comes back" in told
    assert "is not fenced yet" in flat(ctl(new, "standby status").text)
    old.start()
    await_status(new.client, lambda it: not it.attempt.fence_pending)
    assert "a fence" in ctl(old, "alarm list").err


@pytest.mark.soak
def test_a_lost_standby_names_the_ways_out(ctl, source, new_standby):
    [old], [new] = source, new_standby(source)
    old.kill()
    old.flags["data-dir"] = old.data_dir / "anew"
    old.start().wait_ready()
    await_status(new.client, lambda it: it.state == LOST)
    assert "Ways out: `promote --force`" in flat(ctl(new, "standby status").text)
    assert "it is NOT fenced" in flat(ctl(new, "standby promote --force").text)


@pytest.mark.soak
def test_status_answers_a_user_while_the_standby_seeds(ctl, new_cluster, nobody):
    [new] = follow(new_cluster(), [nobody])
    new.wait_serving()
    told = flat(ctl(new, "standby status --user root:secret").text)
    assert "State: seeding" in told
    assert "Source revision: unknown" in told
    assert "Safe to promote: NO" in told


@pytest.mark.soak
def test_a_member_without_a_leader_is_not_called_safe(ctl, source, new_standby):
    first, *others = new_standby(source, 3)
    for member in others:
        member.kill()
    eventually(lambda: "this member has no leader" in ctl(first, "standby status").text)
    assert not json.loads(ctl(first, "standby status -w json").text)["safe_to_promote"]


@pytest.mark.soak
def test_a_promotion_is_followed_past_the_death_of_the_leader(source, new_standby):
    standby = new_standby(source, 3)
    leader, followers = standby.leader(), standby.followers()
    # The checks wait for the source, so the attempt cannot end before the leader dies.
    source[0].pause()
    with started(OURS, urls([leader, *followers]), "standby promote") as command:
        assert b"Checking" in command.stderr.readline()
        leader.kill()
        source[0].resume()
        assert "Promoted at revision 2" in finish(command).text
    assert status(followers[0].client).state == PROMOTED


@pytest.mark.soak
def test_an_interrupted_promotion_goes_on_until_it_is_aborted(ctl, source, new_standby):
    [old], [new] = source, new_standby(source)
    old.pause()
    with started(OURS, new, "standby promote") as command:
        assert b"Checking" in command.stderr.readline()
        command.send_signal(signal.SIGINT)
        outcome = finish(command)
    assert outcome.code == 130
    assert "goes on without this command" in outcome.err
    assert "Aborted the promotion. The source is as it was" in ctl(new, "standby abort").text
    old.resume()
    found = status(new.client)
    assert (found.state, found.attempt.outcome) == (FOLLOWING, Attempt.FAILED)
    old.client.put("k", "the source is still open")


@pytest.mark.soak
def test_a_hand_back_waits_for_its_target_and_can_be_joined_or_aborted(ctl, new_cluster, tmp_path):
    [old], [target] = new_cluster().start(), new_cluster(binary=ETCD)
    old.client.put("k", "v")
    Etcdctl(old)("snapshot", "save", tmp_path / "back.db")
    line = f"standby hand-back --to {target.client_url}"

    impatient = ctl(old, line, "--command-timeout=3s")
    assert impatient.code == 1
    assert "Waiting for the target" in impatient.err
    assert "The cluster goes on without this command" in impatient.err
    assert "State: feeding" in flat(ctl(old, "standby status").text)
    with started(OURS, old, line) as joined:
        assert b"Waiting for the target" in joined.stderr.readline()
        assert "Aborted the hand-back" in ctl(old, "standby abort").text
        outcome = finish(joined)
    assert outcome.code == 1
    assert "it was aborted on request. This cluster takes writes as before" in outcome.err

    with started(OURS, old, line) as command:
        assert b"Waiting for the target" in command.stderr.readline()
        old.client.put("k", "after the snapshot")
        names = ("name", "data-dir", "initial-cluster", "initial-advertise-peer-urls")
        flags = (f"--{name}={target.flags[name]}" for name in names)
        Etcdctl(old)("snapshot", "restore", tmp_path / "back.db", *flags)
        target.start()
        told = flat(finish(command).text)
    assert "Handed back at revision 3, with nothing lost" in told
    assert f"Move the clients to {target.client_url}" in told
    assert target.client.kv("k").value == b"after the snapshot"
    assert "already a standby of the target" in ctl(old, line).text
    assert "quiet watch" not in ctl(old, "standby status").text
