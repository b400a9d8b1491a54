"""What is asked of every kind of discovery."""

from tests.harness.waiting import eventually

BRISK = {"heartbeat-interval": 50, "election-timeout": 500}


def unlisted(cluster, flags):
    """Its members now know of each other only through `flags`."""
    for member in cluster:
        del member.flags["initial-cluster"]
        member.flags |= BRISK | flags
    return cluster


def assert_forms_and_restarts(cluster, stop_service):
    cluster.start()[0].client.put("k", "v")
    names = {member.id: member.name for member in cluster}
    assert {key: it.name for key, it in cluster[1].client.members().items()} == names
    stop_service()
    for member in cluster:
        member.kill()
    # One keeps its flags, as most do in real life.
    for member in cluster[1:]:
        member.flags = {name: it for name, it in member.flags.items() if "discovery" not in name}
    assert cluster.start().agreed_contents()[b"k"].value == b"v"
    assert len(cluster[2].client.members()) == 3
    assert cluster[0].logged("skipping discovery, since this member has data")


def refusal(member, env=()):
    assert member.start(env=env).wait_exit() == 1
    assert not (member.data_dir / "member").exists()
    [record] = member.logged("the member cannot run")
    return record["error"]


def said(member, message):
    """The latest such record, once there is one."""

    def latest():
        assert member.running, member.log()
        return member.logged(message)

    return eventually(latest)[-1]


def complaint(member):
    return said(member, "waiting for the discovery service")["error"]
