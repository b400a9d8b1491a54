"""What a member shows right after it was killed, before it has heard from anybody."""

import pytest

from petcd.api.errors import EtcdError
from tests.harness.waiting import eventually
from tests.integration.disasters.leftovers import kill


@pytest.mark.unlike_etcd_3_5("serves nothing without a quorum")
@pytest.mark.parametrize("size", [1, 3])
def test_it_has_applied_every_write_that_it_acknowledged(new_cluster, size):
    # The state is written at each heartbeat, so a slow one leaves the last writes in the log alone.
    flags = {"heartbeat-interval": 500, "election-timeout": 2500}
    cluster = new_cluster(size, flags=flags).start()
    member = cluster[0]
    last = [member.client.put("k", str(n)) for n in range(5)][-1]
    kill(cluster)
    member.start()
    kv = eventually(lambda: [member.connect().kv("k", serializable=True)], despite=EtcdError)[0]
    assert kv.mod_revision == last.header.revision
