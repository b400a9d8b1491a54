"""The Python client's calls for quotas and usage."""

import pytest

from petcd.client import Client, NoSpace

pytestmark = pytest.mark.unlike_etcd_3_5("has no quotas by prefix")


def test_a_client_with_a_namespace_sees_only_the_quotas_and_usage_inside_it(new_cluster):
    [member] = new_cluster().start()
    member.client.call("Quotas.Set", quota={"prefix": b"other/"})
    member.client.put("other/k")
    with Client(member.client_url, namespace="app/") as client:
        assert client.set_quota("logs/", limit_bytes=200)
        client.put("logs/today/1", "started")
        with pytest.raises(NoSpace):
            client.put("logs/today/2", "stopped")
        [quota], usage = client.quotas(), client.usage(depth=2)
        assert (quota.prefix, quota.keys, quota.refusing) == (b"logs/", 1, "bytes")
        assert [it.prefix for it in usage.groups] == [b"logs/today/"]
        assert usage.total.live_bytes == quota.live_bytes
        assert [client.remove_quota("logs/") for _ in range(2)] == [True, False]
