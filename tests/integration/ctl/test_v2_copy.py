"""`petcd ctl v2 copy`, from etcd 3.5, and what says that v2 keys would stay behind."""

import json
from datetime import datetime

import pytest

from petcd.api.pb.standby_pb2 import Attempt, Check
from tests.harness import snapshots
from tests.harness.binaries import ETCD, PETCD
from tests.harness.messages import prefix
from tests.harness.pki import Authority
from tests.harness.v2 import V2
from tests.harness.waiting import eventually
from tests.integration.standby.pairs import await_following, await_status, follow, promote
from tests.integration.v2 import clients

WITH_V2 = {"enable-v2": "true", "heartbeat-interval": 20, "election-timeout": 200}
COMMAND = "`petcd ctl v2 copy"


@pytest.fixture(scope="module")
def pair(module_cluster):
    return [module_cluster(binary=it, flags=WITH_V2).start()[0] for it in (ETCD, PETCD)]


@pytest.fixture
def top(request):
    """A directory of the test's own."""
    return f"/{request.node.name}"


@pytest.fixture
def old(pair):
    return V2(pair[0].client_url)


@pytest.fixture
def new(pair):
    return V2(pair[1].client_url)


@pytest.fixture
def copy(ctl, pair, top):
    source, target = pair
    return lambda flags="": ctl(target, f"v2 copy --from={source.client_url} {flags}", top)


def tree(client, path):
    """Each node's value, and its expiration to the microsecond, by path."""
    left, found = [client.get(path, recursive=True).node], {}
    while left:
        node = left.pop()
        left += node.get("nodes", ())
        expiration = node.get("expiration") and datetime.fromisoformat(node["expiration"])
        found[node.get("key")] = node.get("value"), expiration
    return found


def counts(outcome):
    assert outcome.code == 0, outcome.err
    return {name: it for name, it in json.loads(outcome.out).items() if it and name != "index"}


def test_values_directories_ttls_and_hidden_keys_arrive_and_a_rerun_changes_nothing(
    copy, old, new, top
):
    old.put(f"{top}/a b/%?é", value="line\n&=☃")
    old.put(f"{top}/blank", value="")
    old.put(f"{top}/empty", dir=True)
    old.put(f"{top}/brief", dir=True, ttl=600)
    old.put(f"{top}/brief/lease", value="x", ttl=86400)
    old.put(f"{top}/_hidden/deep/_too", value="h")
    assert counts(copy("-w json --dry-run")) == {"created": 10, "has_all_hidden": True}
    assert new.get(top).error == 100
    assert counts(copy("-w json")) == {"created": 10, "has_all_hidden": True}
    for path in (top, f"{top}/_hidden", f"{top}/_hidden/deep/_too"):
        assert tree(new, path) == tree(old, path)
    assert counts(copy("-w json")) == {"unchanged": 10, "has_all_hidden": True}


def test_a_copied_directory_expires_or_is_pruned_whole(copy, old, new, pair, top):
    old.put(f"{top}/pruned", dir=True, ttl=600)
    old.put(f"{top}/brief", dir=True, ttl=2)
    old.put(f"{top}/brief/k", value="v")
    assert counts(copy("-w json"))["created"] == 4
    eventually(lambda: old.get(f"{top}/brief/k").error == new.get(f"{top}/brief/k").error == 100)
    old.delete(f"{top}/pruned", dir=True)
    assert counts(copy("--prune -w json"))["deleted"] == 1
    assert len(pair[1].client.get(**prefix(f"/_v2{top}/")).kvs) == 1


def test_only_a_petcd_without_v2_is_warned_of_whatever_api_is_exported(
    ctl, pair, old, new_cluster, top
):
    old.put(top, value="v")
    line, env = f"v2 copy --dry-run --from={pair[0].client_url}", {"ETCDCTL_API": "2"}
    outcomes = [ctl(it, line, top, env=env) for it in (*pair, new_cluster().start()[0])]
    warned = [(it.code, "--enable-v2" in it.err) for it in outcomes]
    assert warned == [(0, False), (0, False), (0, True)]


def test_a_queue_keeps_its_order_and_later_posts_come_last(copy, old, new, top):
    for _ in range(60):  # The source's index passes the target's revision.
        old.put(f"{top}/spent", value="")
    for name in "cab":
        old.put(f"{top}/by-age/{name}", value=name)
        old.post(f"{top}/queue", value=name)
    assert "Restart the clients that watch" in copy().err
    new.post(f"{top}/queue", value="later")
    queue = new.get(f"{top}/queue", sorted=True).node["nodes"]
    assert [it["value"] for it in queue] == [*"cab", "later"]
    by_age = sorted(new.get(f"{top}/by-age").node["nodes"], key=lambda it: it["createdIndex"])
    assert [it["value"] for it in by_age] == [*"cab"]


def test_what_the_target_holds_is_replaced_or_deleted_only_on_request(copy, old, new, top):
    old.put(f"{top}/value", value="old")
    old.put(f"{top}/file", value="f")
    old.put(f"{top}/dir/k", value="k")
    for path in ("value", "file/below", "dir", "own/k", "_own"):
        new.put(f"{top}/{path}", value="new")
    new.put(f"{top}-beside", value="new")
    before = tree(new, top)

    refused = copy()
    assert (refused.code, tree(new, top)) == (1, before)
    assert f'"{top}/value", "{top}/file", "{top}/dir", and nothing was copied' in refused.err

    assert "--prune would delete them" in copy("--overwrite").err
    assert tree(new, top) == tree(old, top) | {it: before[it] for it in before if "/own" in it}
    assert counts(copy("--prune -w json"))["deleted"] == 3
    assert tree(new, top) == tree(old, top)
    assert (new.get(f"{top}/_own").error, new.get(f"{top}-beside").error) == (100, None)


def test_a_rerun_lengthens_a_ttl_and_never_shortens_one(copy, old, new, top):
    for name in "ab":
        old.put(f"{top}/{name}", value="v", ttl=100)
    copy()
    old.put(f"{top}/a", refresh=True, ttl=1000, prevExist=True)
    new.put(f"{top}/b", refresh=True, ttl=1000, prevExist=True)
    assert counts(copy("-w json"))["renewed"] == 1
    assert all(new.get(f"{top}/{name}").node["ttl"] > 100 for name in "ab")


def test_a_copy_of_some_paths_does_not_say_that_nothing_stays_behind(copy, old, top, pair):
    old.put(f"{top}/k", value="v")
    old.put(f"{top}-beside", value="v")
    assert copy().code == 0
    assert not pair[1].client.get("/_v2.copied").kvs


def test_a_copy_that_was_stopped_goes_on(copy, ctl, old, new, top, pair):
    for name in "abc":
        old.put(f"{top}/{name}", value=name * 1000)
    ctl(pair[1], f"quota set /_v2{top}/ --bytes=2000")
    stopped = copy()
    assert stopped.code == 1
    assert f'stopped at "{top}/b"' in stopped.err
    ctl(pair[1], f"quota remove /_v2{top}/")
    assert counts(copy("-w json"))["created"] == 2
    assert tree(new, top) == tree(old, top)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "needs --from"),
        ("--from={old} ''", "must not be empty"),
        ("--from={old} /absent", "has no v2 key /absent"),
        ("--from={old} --from-data-dir=/absent", "holds no .wal file"),
        ("--from={old} --from-cacert=ca.crt", "need https URLs"),
        ("--from={nobody}", "cannot read the v2 keys"),
        ("--from={without_v2}", "is --enable-v2 set there?"),
    ],
)
def test_a_mistake_is_named(ctl, pair, nobody, line, cause):
    old, new = pair
    urls = {"old": old.client_url, "nobody": nobody, "without_v2": old.metrics_url}
    outcome = ctl(new, "v2 copy " + line.format(**urls))
    assert outcome.code
    assert cause in outcome.err


@pytest.mark.soak
@pytest.mark.parametrize("snapshot_count", [300, 10_000], ids=["in a snap file", "in the log"])
def test_an_old_hidden_key_is_found_by_name_or_in_the_files(
    new_cluster, ctl, pair, new, top, snapshot_count
):
    flags = WITH_V2 | {"snapshot-count": snapshot_count, "unsafe-no-fsync": "true"}
    source = new_cluster(binary=ETCD, flags=flags).start()[0]
    old, line = V2(source.client_url), f"v2 copy --from={source.client_url}"
    for name in ("_named", "_unnamed"):
        old.put(f"{top}/{name}", value="v")
    for _ in range(1001):
        old.put(f"{top}/_recent", value="v")

    def present():
        return [new.get(f"{top}/_{it}").status == 200 for it in ("recent", "named", "unnamed")]

    assert "add --from-data-dir" in ctl(pair[1], line, top, f"{top}/_named").err
    assert present() == [True, True, False]
    assert "hidden" not in ctl(
        pair[1], f"{line} --from-data-dir={source.data_dir}", top
    ).err.replace(top, "")
    assert present() == [True, True, True]


@pytest.mark.soak
def test_each_side_has_its_own_tls_and_users(new_cluster, ctl, tmp_path):
    old_pki = Authority(tmp_path, "old")
    source = new_cluster(binary=ETCD, flags=WITH_V2, pki=old_pki).start()[0]
    target = new_cluster(flags=WITH_V2, pki=Authority(tmp_path, "new")).start()[0]
    old = V2(source.client_url, tls=source.tls)
    old.put("/k", value="v")
    for path, body in (
        ("users/root", {"user": "root", "password": "old"}),
        ("roles/guest", {"role": "guest", "permissions": {"kv": {"read": [], "write": []}}}),
        ("enable", {}),
    ):
        assert old.request("PUT", f"/v2/auth/{path}", json.dumps(body)).status < 300
    own = " ".join(target.tls.etcdctl_args())
    for line in ("user add root:new", "auth enable"):
        assert ctl(target, f"{line} {own}").code == 0
    theirs = " ".join(old_pki.issue("no-user").etcdctl_args()).replace("--", "--from-")
    line = f"v2 copy {own} --user=root:new --from={source.client_url} {theirs}"
    assert "name one with --from-user" in ctl(target, line).err
    assert ctl(target, line, env={"ETCDCTL_FROM_USER": "root:old"}).code == 0
    new = V2(target.client_url, tls=target.tls, account=("root", "new"))
    assert new.get("/k").node["value"] == "v"


@pytest.mark.soak
def test_patronis_leader_keeps_its_key_across_a_copy_and_a_swap(new_cluster, ctl):
    def move(cluster):
        [member] = cluster
        assert ctl(member, f"v2 copy --from={member.client_url}").code == 0
        member.stop()
        member.binary = PETCD
        member.start().wait_ready()

    cluster = new_cluster(binary=ETCD, flags=WITH_V2).start()
    clients.check_script("with_patroni.py", cluster, [cluster[0].client_url], meanwhile=move)


# What would stay behind


@pytest.fixture
def source(new_cluster):
    """An etcd with one v2 key."""
    source = new_cluster(binary=ETCD, flags=WITH_V2).start()[0]
    V2(source.client_url).put("/k", value="v")
    return source


@pytest.mark.soak
def test_a_swap_with_enable_v2_is_refused_until_the_keys_are_copied(source, ctl):
    source.stop()
    source.binary = PETCD
    assert source.start().wait_exit() == 1
    assert COMMAND in source.log()
    source.binary = ETCD
    assert ctl(source.start().wait_ready(), f"v2 copy --from={source.client_url}").code == 0
    source.stop()
    source.binary = PETCD
    assert COMMAND not in source.start().wait_ready().log()
    assert V2(source.client_url).get("/k").node["value"] == "v"


@pytest.mark.soak
def test_saving_and_restoring_say_so(source, ctl, new_cluster, tmp_path):
    def save():
        endpoints = f"--endpoints={source.client_url.removeprefix('http://')}"
        return snapshots.attempt(PETCD, "save", tmp_path / "db", endpoints).stderr

    def restored():
        return snapshots.restored(new_cluster(flags=WITH_V2), tmp_path / "db")[0]

    assert COMMAND in save()
    assert COMMAND in restored().log()
    ctl(source, f"v2 copy --from={source.client_url}")
    assert save() == ""
    member = restored()
    assert COMMAND not in member.log()
    assert V2(member.client_url).get("/k").node["value"] == "v"

    V2(source.client_url).put("/k", value="later")
    assert "may have changed" in save()
    source.stop()
    database, more = source.data_dir / "member/snap/db", f"--data-dir={tmp_path / 'new'}"
    report = snapshots.run(PETCD, "restore", database, "--skip-hash-check", more)
    assert "may have changed" in report.stdout


@pytest.mark.soak
def test_a_standby_says_so_until_the_keys_are_copied_through_it(source, ctl, new_cluster):
    standby = follow(new_cluster(flags=WITH_V2), [source])
    await_following(standby)
    [member] = standby
    await_status(member.client, lambda it: COMMAND in it.v2_notice)
    assert b"v2 API" in ctl(member, "standby status").out
    attempt = promote(member.client, dry_run=True)
    assert attempt.outcome == Attempt.SUCCEEDED
    assert next(it.verdict for it in attempt.checks if it.name == "v2") == Check.WARNING

    assert ctl(member, f"v2 copy --from={source.client_url}").code == 0
    await_status(member.client, lambda it: not it.v2_notice)
    V2(source.client_url).put("/later", value="v")
    assert b"may have changed" in b" ".join(ctl(member, "standby promote").out.split())
    assert ctl(member, f"v2 copy --from={source.client_url}").code == 0
    assert eventually(lambda: V2(member.client_url).get("/later").status == 200)
    assert V2(member.client_url).get("/k").node["value"] == "v"
