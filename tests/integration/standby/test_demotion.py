"""The status tells a cluster that began as a standby from one that once took the writes."""

from petcd.api.pb.standby_pb2 import FOLLOWING
from tests.integration.standby.pairs import await_status, follow, promote, status


def test_an_old_primary_names_the_promotion_that_made_it_a_standby(new_cluster, new_standby):
    old = new_cluster(1).start()
    old[0].client.put("k", "v")
    new = new_standby(old)
    assert status(new[0].client).demoted_by == 0
    attempt = promote(new[0].client)
    old[0].stop()
    follow(old, new)
    assert await_status(old[0].client, lambda it: it.state == FOLLOWING).demoted_by == attempt.tag
