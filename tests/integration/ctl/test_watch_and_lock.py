"""The commands that last, and the user's command that they run."""

import json
import signal

import pytest

from tests.harness.messages import delete_op, put_op
from tests.harness.waiting import eventually
from tests.integration.ctl.tools import OURS, THEIRS, etcdctl, finish, started

# It prints what it was given, and ends the watch at the first delete.
REPORT = 'sh -c \'env | grep -E "^(ETCD_|GRPC_)" | sort; [ $ETCD_WATCH_EVENT_TYPE = \\"PUT\\" ]\''


@pytest.fixture
def since(client):
    """The one revision of some changes. Several could come in any number of responses."""
    client.put_all([(b"k\xff", "é"), ("k3", "old")])
    odd = put_op(b"k\xff", b'$(id) "\n\0')
    return client.txn(success=[odd, put_op("k2"), put_op("other"), delete_op("k3")]).header.revision


def queue(client):
    return client.get("l/", range_end="l0").kvs


@pytest.mark.parametrize(
    "line",
    [
        *(f"k --prefix --prev-kv -w {form}" for form in ("simple", "json", "fields", "protobuf")),
        "k l --hex",
        "'' --prefix",
    ],
)
def test_events_and_what_a_command_is_told_of_them(ctl, server, since, line):
    line = f"watch {line} --rev {since} -- {REPORT}"
    ours = ctl(server, line)
    assert (ours, ours.code) == (etcdctl(server, line), 1)
    assert rb'ETCD_WATCH_VALUE="$(id) \"\n\x00"' in ours.out


def test_variables_name_what_is_watched(ctl, server, since):
    env, line = {"ETCDCTL_WATCH_KEY": "k", "ETCDCTL_WATCH_RANGE_END": "l"}, f"watch --rev {since}"
    ours = ctl(server, f"{line} -- false", env=env)
    assert (ours, ours.out[:4]) == (etcdctl(server, f"{line} -- false", env=env), b"PUT\n")
    assert ctl(server, f"{line} k", env=env).code == 128


@pytest.mark.parametrize(
    "line", ["watch", "watch a b --prefix", "watch a --", "lock", "lock l /absent"]
)
def test_mistakes_end_with_etcdctls_code(ctl, server, line):
    ours = ctl(server, line)
    assert (ours, bool(ours.code)) == (etcdctl(server, line), True)


def test_a_watch_from_compacted_history_says_where_history_starts(ctl, server, client, since):
    client.compact(client.put("k").header.revision)
    line = f"watch k --rev {since}"
    assert ctl(server, line) == etcdctl(server, line)
    ours, theirs = (run(server, f"{line} -w json") for run in (ctl, etcdctl))
    assert (ours.code, "compacted" in ours.err) == (5, True)
    assert json.loads(ours.out) | {"Header": {}} == json.loads(theirs.out) | {"Header": {}}


def test_a_watch_prints_at_once_and_outlasts_its_member(trio):
    first, second = trio.followers()
    revision = second.client.put("k", "1").header.revision
    both = f"{first.client_url},{second.client_url}"
    with started(OURS, both, f"watch k --rev {revision}") as process:
        assert process.stdout.read(8) == b"PUT\nk\n1\n"
        first.kill()
        second.client.put("k", "2")
        assert process.stdout.read(8) == b"PUT\nk\n2\n"
        process.send_signal(signal.SIGINT)
        outcome = finish(process)
    assert (outcome.code, outcome.out, outcome.err) == (130, b"", "")


def test_progress_is_printed_only_if_asked_for(new_cluster):
    member = new_cluster(flags={"watch-progress-notify-interval": "100ms"}).start()[0]
    member.client.put("k", "1")
    with started(OURS, member, "watch k --rev 2") as quiet:
        assert quiet.stdout.read(8) == b"PUT\nk\n1\n"
        member.client.put("other")
        for program in (OURS, THEIRS):
            with started(program, member, "watch k --progress-notify") as process:
                assert process.stdout.readline() == b"progress notify: 3\n"
        member.client.put("k", "2")
        assert quiet.stdout.read(8) == b"PUT\nk\n2\n"


@pytest.mark.parametrize(("script", "code"), [("true", 0), ("exit 7", 7), ("kill -9 $$", 255)])
def test_lock_ends_as_its_command_does_and_lets_go(ctl, server, client, script, code):
    line = ("lock l -- sh -c", f'echo "$1"; {script}', "sh", "; $HOME *")
    ours = ctl(server, *line)
    assert (queue(client), client.leases()) == ([], set())
    assert (ours.code, ours.out, ours) == (code, b"; $HOME *\n", etcdctl(server, *line))


@pytest.mark.parametrize(("holder", "waiter"), [(OURS, THEIRS), (THEIRS, OURS)])
def test_etcdctl_and_petcd_ctl_wait_for_each_other(server, client, holder, waiter):
    with started(holder, server, "lock l --ttl 60") as first:
        said = first.stdout.readline() + first.stdout.readline()
        [held] = queue(client)
        assert (said, client.time_to_live(held.lease).grantedTTL) == (held.key + b"\n\n", 60)
        script = 'echo "$ETCD_LOCK_KEY $ETCD_LOCK_REV"; "$@"'
        look = [*THEIRS, f"--endpoints={server.client_url}", "get", held.key]
        with started(waiter, server, "lock l -- sh -c", script, "sh", *look) as second:
            [waiting] = eventually(lambda: [kv for kv in queue(client) if kv.key != held.key])
            first.terminate()
            assert finish(first).code == 0
            # Nothing follows, since the first one's key was gone when the command ran.
            key, revision = finish(second).out.split()
    assert key == waiting.key
    assert waiting.create_revision <= int(revision) <= client.revision()


def test_one_that_is_interrupted_while_it_waits_leaves_the_queue(server, client):
    client.put("l/0")
    with started(OURS, server, "lock l echo ran") as process:
        eventually(lambda: len(queue(client)) == 2)
        process.send_signal(signal.SIGINT)
        outcome = finish(process)
    assert (outcome.code, outcome.out, len(queue(client))) == (1, b"", 1)


@pytest.mark.parametrize("cause", ["signal", "loss"])
def test_the_command_is_stopped_by_a_signal_and_by_the_loss_of_the_lock(server, client, cause):
    script = "trap 'echo stopped; exit 9' TERM; echo ready; while :; do sleep 0.05; done"
    with started(OURS, server, "lock l -- sh -c", script) as process:
        assert process.stdout.readline() == b"ready\n"
        process.terminate() if cause == "signal" else client.revoke(queue(client)[0].lease)
        outcome = finish(process)
    assert (outcome.out, outcome.code) == (b"stopped\n", 9 if cause == "signal" else 1)
    assert ("is lost" in outcome.err) == (cause == "loss")
    assert not queue(client)
