"""kube-apiserver on three members, whose leader is killed under it."""

import itertools
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from petcd.api import errors
from tests.e2e.store.apiserver import ApiError, running_apiserver
from tests.harness.cluster import Cluster
from tests.harness.messages import prefix
from tests.harness.waiting import eventually

CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"
SECRETS = "/api/v1/namespaces/default/secrets"


def version(item):
    return int(item["metadata"]["resourceVersion"])


def versions(listing):
    return {item["metadata"]["name"]: version(item) for item in listing["items"]}


class Workload:
    """Creates ConfigMaps while it checks that each list holds all that were acknowledged."""

    def __init__(self, api):
        self.api = api
        self.created = {}  # name -> resource version
        self.lists = []  # (resource version, what the list held)
        self.stop = threading.Event()

    def write(self):
        for name in (f"n{n}" for n in itertools.count()):
            if self.stop.wait(0.01):
                return
            try:
                self.created[name] = version(self.api.create(CONFIG_MAPS, name))
                # Moves the store past the cache of ConfigMaps, which must then ask for progress.
                self.api.create(SECRETS, name)
            except ApiError as error:
                # A write that was on its way to the killed member is in doubt.
                if error.status < 500:
                    raise

    def read(self):
        while not self.stop.wait(0.01):
            acknowledged = self.created.copy()
            listing = self.api.get(CONFIG_MAPS)
            assert acknowledged.items() <= versions(listing).items(), "a stale list"
            self.lists.append((version(listing), versions(listing)))

    def wait_for_more(self, *workers):
        writes, lists = len(self.created) + 50, len(self.lists) + 10

        def progressed():
            for worker in workers:
                assert not worker.done(), worker.result()
            return len(self.created) >= writes and len(self.lists) >= lists

        eventually(progressed, timeout_s=60)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("members"), 3) as cluster:
        yield cluster.start()
    assert not [member for member in cluster if "Traceback" in member.log_path.read_text()]


@pytest.fixture(scope="module")
def api(tools, cluster, tmp_path_factory):
    with running_apiserver(
        tools / "kube-apiserver", tmp_path_factory.mktemp("api"), cluster
    ) as api:
        yield api


def cached_consistent_reads(api):
    """How many consistent lists of ConfigMaps the cache served, by whether it could."""
    pattern = r'watch_cache_consistent_read_total\{.*resource="configmaps".*success="(\w+)"\} (\d+)'
    return {success: int(count) for success, count in re.findall(pattern, api.text("/metrics"))}


def test_lists_stay_consistent_and_a_watch_gapless_while_leaders_are_killed(api, cluster):
    start = version(api.get(CONFIG_MAPS))
    workload = Workload(api)
    with (
        api.open("GET", f"{CONFIG_MAPS}?watch=true&resourceVersion={start}") as watch,
        ThreadPoolExecutor(3) as pool,
    ):

        def watch_until(name):
            events = []
            for line in watch:
                event = json.loads(line)
                assert event["type"] == "ADDED", event
                events.append((event["object"]["metadata"]["name"], version(event["object"])))
                if events[-1][0] == name:
                    return events
            pytest.fail("the watch ended")

        watching = pool.submit(watch_until, "last")
        workers = [pool.submit(workload.write), pool.submit(workload.read)]
        try:
            for _ in range(2):
                workload.wait_for_more(watching, *workers)
                cluster.leader().kill()
                workload.wait_for_more(watching, *workers)
                cluster.start()
        finally:
            workload.stop.set()
        for worker in workers:
            worker.result()
        api.create(CONFIG_MAPS, "last")
        events = watching.result()

    stored = cluster.leader().client.get(
        **prefix("/registry/configmaps/default/"), sort_target="MOD"
    )
    assert events == [(kv.key.decode().rpartition("/")[2], kv.mod_revision) for kv in stored.kvs]
    assert workload.created.items() <= set(events)
    for at, listed in workload.lists:
        assert listed == {name: revision for name, revision in events if revision <= at}
    assert cached_consistent_reads(api).get("true"), "progress requests were never relied on"


def test_a_list_in_pages_is_one_view(api):
    path = "/api/v1/namespaces/kube-public/configmaps"
    names = [f"n{n:02}" for n in range(25)]
    for name in names:
        api.create(path, name)
    pages = [api.get(f"{path}?limit=10")]
    while token := pages[-1]["metadata"].get("continue"):
        api.create(path, f"z{len(pages)}")
        pages.append(api.get(f"{path}?limit=10&continue={token}"))
    assert [name for page in pages for name in versions(page)] == names
    assert [page["metadata"].get("remainingItemCount") for page in pages] == [15, 5, None]


def test_the_api_server_compacts_the_store_and_calls_older_versions_gone(api, cluster):
    old = version(api.create(SECRETS, "old"))

    def compacted():
        try:
            cluster.leader().client.get("any key", revision=old)
        except errors.Compacted:
            return True

    eventually(compacted)
    with pytest.raises(ApiError) as caught:
        api.get(f"{SECRETS}?resourceVersion=2&resourceVersionMatch=Exact")
    assert caught.value.status == 410
