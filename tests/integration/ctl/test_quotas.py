"""`petcd ctl quota` and `petcd ctl usage`, which etcdctl lacks."""

import json
import re

import pytest

from tests.harness.binaries import ETCD

pytestmark = pytest.mark.unlike_etcd_3_5("has no quotas by prefix")


def cells(text):
    return [re.split(r" *\| *", line)[1:-1] for line in text.splitlines() if line[0] == "|"][1:]


def test_a_quota_is_set_listed_and_removed(ctl, new_cluster):
    [member] = new_cluster().start()
    assert ctl(member, "quota set /a/ --bytes 1Ki").text == 'Quota of "/a/": 1.0 kB\n'
    assert "1.0 kB, 50 writes" in ctl(member, "quota set /a/ --writes-per-second 50").text
    assert "overlaps" in ctl(member, "quota set /a/b").err
    member.client.put("/a/k", bytes(900))
    assert "database space exceeded" in ctl(member, "put /a/more v").err
    assert cells(ctl(member, "quota list").text) == [
        ['"/a/"', "1", "983 B", "0 B", "1.0 kB", "17 MB", "50", "bytes"]
    ]
    [listed] = json.loads(ctl(member, "quota list -w json").text)["quotas"]
    assert (listed["prefix"], listed["limit_bytes"], listed["refusing"]) == ("/a/", 1024, "bytes")
    _, metrics = member.http("/metrics")
    assert 'petcd_quota_refused_total{limit="bytes",prefix="/a/"} 1.0' in metrics
    assert ctl(member, "quota remove /a/").code == 0
    assert "has no quota" in ctl(member, "quota remove /a/").err
    member.client.put("/a/more", "v")


def test_usage_is_a_table_or_json(ctl, server, client):
    for key, size_bytes in (("/u/small/1", 1), ("/u/large/1", 5000), ("/u/large/1", 2000)):
        client.put(key, bytes(size_bytes))
    rows = cells(ctl(server, "usage /u/").text)
    assert [row[:2] for row in rows] == [['"/u/large/"', "1"], ['"/u/small/"', "1"], ["total", "2"]]
    assert rows[0][2:] == ["2.1 kB", "5.1 kB"]
    document = json.loads(ctl(server, "usage /u/ --depth 0 -w json").text)
    assert (document["total"]["keys"], document["groups"], document["more"]) == (2, [], False)
    assert "32 at most" in ctl(server, "usage --depth 33").err


@pytest.mark.parametrize("size", ["-1", "1.5Gi", "1m", "9999999999Ti", ""])
def test_a_bad_size_is_refused_before_anything_is_dialled(ctl, nobody, size):
    assert "such as 1048576, 500MB or 1Gi" in ctl(nobody, "quota set /a/ --bytes", size).err


@pytest.mark.soak
def test_go_etcd_is_named_as_the_cause(ctl, new_cluster):
    [member] = new_cluster(binary=ETCD).start()
    for line in ("usage", "quota list", "quota set /a/"):
        assert "it is Go etcd" in ctl(member, line).err
