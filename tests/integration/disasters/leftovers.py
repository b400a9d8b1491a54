"""What the tests of disasters do to members, and ask of them afterwards."""

import shutil

from petcd.api.errors import EtcdError
from tests.harness.client import Client
from tests.harness.waiting import eventually

LENIENT = {"strict-reconfig-check": "false"}


def wipe(member):
    shutil.rmtree(member.data_dir)


def copy(member):
    """Returns what puts the copy in the place of the member's data."""
    place = member.data_dir.with_suffix(".copy")
    if member.running:
        member.pause()
    shutil.copytree(member.data_dir, place)
    if member.running:
        member.resume()

    def put_back():
        wipe(member)
        shutil.copytree(place, member.data_dir)

    return put_back


def kill(members):
    for member in members:
        if member.running:
            member.kill()


def start(members):
    for member in members:
        member.start()
    for member in members:
        member.wait_ready()


def grow(cluster, count):
    for _ in range(count):
        learner = cluster.add(learner=True, through=cluster[0])
        learner.start().wait_serving()
        cluster.promote(learner, through=cluster[0])


def stops(member, why):
    assert member.wait_exit() == 1, member.log()
    assert why in member.log()


def serve_on(members, **expected):
    """Each takes a write, and holds these values."""
    for member in members:
        eventually(lambda m=member: m.client.put("alive"), despite=EtcdError)
        for key, value in expected.items():
            kv = member.client.kv(key)
            assert (kv and kv.value.decode()) == value
    assert all(member.running for member in members)


def acknowledged_until_exit(member):
    """How many writes it took between its start and its end."""
    taken = 0

    def ended():
        nonlocal taken
        if not member.running:
            return True
        with Client(member.client_url, timeout_s=2) as client:
            taken += bool(client.put("doomed"))
        return False

    eventually(ended, despite=EtcdError)
    return taken


def forced(member):
    """Starts it once with the option."""
    member.flags["force-new-cluster"] = "true"
    member.start()
    del member.flags["force-new-cluster"]
    return member
