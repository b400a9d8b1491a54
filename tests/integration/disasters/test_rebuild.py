"""The wrong ways to bring one member back."""

import shutil

import pytest

from tests.integration.disasters.leftovers import LENIENT, serve_on, stops, wipe

pytestmark = pytest.mark.unlike_etcd_3_5("runs on in each case, of no use")


def test_a_copy_of_another_members_directory_is_refused_and_harms_nobody(new_cluster):
    cluster = new_cluster(3).start()
    broken, source, other = cluster
    source.client.put("k", "v")
    broken.kill()
    wipe(broken)
    source.stop()
    shutil.copytree(source.data_dir, broken.data_dir)
    source.start().wait_ready()
    stops(broken.start(), f"belongs to member {source.name}")
    serve_on([source, other], k="v")


@pytest.mark.soak
def test_a_copy_that_is_started_as_an_added_member_stops_and_not_its_source(new_cluster, tmp_path):
    cluster = new_cluster(3, flags=LENIENT).start()
    source = cluster[1]
    source.client.put("k", "v")
    source.stop()
    shutil.copytree(source.data_dir, tmp_path / "copy")
    source.start().wait_ready()
    added = cluster.add(learner=True)
    (tmp_path / "copy").rename(added.data_dir)
    stops(added.start(), "belongs to another member")
    source.stop()
    source.start().wait_ready()
    serve_on(cluster.running, k="v")


def test_an_added_member_that_is_told_to_found_a_cluster_leaves_its_directory_empty(new_cluster):
    cluster = new_cluster(1, flags=LENIENT).start()
    added = cluster.add(learner=True)
    added.flags["initial-cluster-state"] = "new"
    stops(added.start(), "Set it to existing")
    added.flags["initial-cluster-state"] = "existing"
    added.start().wait_ready()
