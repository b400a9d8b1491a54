import pstats

import pytest

from tests.harness.waiting import eventually
from tests.harness.web import Web

PROFILE = "/debug/pprof/profile"


@pytest.fixture(scope="module")
def member(module_cluster):
    return module_cluster(flags={"enable-pprof": "true"}).start()[0]


def test_profile_shows_the_work_done_meanwhile(member, tmp_path):
    with Web(member).send(f"{PROFILE}?seconds=2&format=pstats", method="GET") as connection:
        for _ in range(20):
            member.client.put("k")
        (tmp_path / "profile").write_bytes(connection.getresponse().read())
    functions = pstats.Stats(str(tmp_path / "profile")).get_stats_profile().func_profiles
    assert functions["apply_put"].ncalls == "20"


def test_one_profile_at_a_time_until_its_client_leaves(member):
    def second():
        return member.http(f"{PROFILE}?seconds=1")

    with Web(member).send(f"{PROFILE}?seconds=600", method="GET"):
        member.http("/version")
        assert second()[0] == 409
    assert "tottime" in eventually(lambda: (answer := second())[0] == 200 and answer[1])


@pytest.mark.parametrize("seconds", ["0", "601", "soon", "", "9" * 5000], ids=lambda it: it[:5])
def test_bad_duration_is_refused(member, seconds):
    status, text = member.http(f"{PROFILE}?seconds={seconds}")
    assert (status, "from 1 to 600" in text) == (400, True)


def test_stacks_name_every_thread(member):
    assert "/debug/pprof/goroutine" in member.http("/debug/pprof/")[1]
    stacks = member.http("/debug/pprof/goroutine")[1]
    assert "thread MainThread:" in stacks
    assert "runtime.py" in stacks.partition("thread sync:")[2]
