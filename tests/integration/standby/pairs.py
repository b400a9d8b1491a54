"""A source and its standby, and what the tests ask of the two."""

from petcd.api.errors import EtcdError
from petcd.api.pb.standby_pb2 import FOLLOWING, Attempt
from tests.harness.messages import EVERYTHING
from tests.harness.waiting import eventually


def follow(standby, source):
    """Starts the standby's members, and returns at once. `source` is a cluster, or its URLs."""
    urls = ",".join(getattr(it, "client_url", it) for it in source)
    for member in standby:
        member.flags["standby-of"] = urls
        member.start()
    return standby


def status(client):
    return client.call("Standby.Status")


def await_status(client, condition):
    def met():
        found = status(client)
        return found if condition(found) else None

    return eventually(met, despite=EtcdError)


def await_following(standby):
    for member in standby.running:
        member.wait_ready()
        await_status(member.client, lambda it: it.state == FOLLOWING and not it.obstacles)


def outcome(client, attempt):
    """The attempt, once it has ended."""

    def has_ended(found):
        return found.attempt.tag == attempt.tag and found.attempt.outcome != Attempt.RUNNING

    return await_status(client, has_ended).attempt


def promote(client, **fields):
    return outcome(client, client.call("Standby.Promote", **fields).attempt)


def assert_same(source, standby):
    """Both are clients. The two have the same keys, and the same history since a compaction."""
    theirs, ours = source.get(**EVERYTHING), standby.get(**EVERYTHING)
    assert (ours.header.revision, ours.kvs) == (theirs.header.revision, theirs.kvs)

    def hashed(client):
        response = client.call("Maintenance.HashKV")
        return response.compact_revision, response.hash

    eventually(lambda: hashed(standby)[0] == hashed(source)[0])
    assert hashed(standby) == hashed(source)
