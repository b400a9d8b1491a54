"""Writers that run through a fault and remember what they were promised."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

from petcd.api.errors import Code, EtcdError
from tests.harness.client import Client
from tests.harness.waiting import eventually

# UNKNOWN is etcd's "raft proposal dropped".
_IN_DOUBT = {Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED, Code.CANCELLED, Code.UNKNOWN}


class Traffic:
    """Puts through each of `members`, each of a key never used before, and never sent again."""

    def __init__(self, members, in_flight=16, pause_s=0):
        self.acknowledged = {}  # key -> revision
        self.failures = []
        self._members = list(members)
        self._in_flight = in_flight
        self._pause_s = pause_s  # between a writer's batches
        self._stopping = False

    def __enter__(self):
        self._pool = ThreadPoolExecutor(len(self._members))
        self._writers = [self._pool.submit(self._write, member) for member in self._members]
        return self

    def __exit__(self, *_):
        self._stopping = True
        self._pool.shutdown()
        for writer in self._writers:
            writer.result()

    def _write(self, member):
        keys = (f"traffic/{member.name}/{n}".encode() for n in itertools.count())
        with Client(member.client_url) as client:
            while not self._stopping:
                batch = itertools.islice(keys, self._in_flight)
                answers = {key: client.begin("KV.Put", key=key, value=key * 8) for key in batch}
                for key, answer in answers.items():
                    self._record(key, answer)
                if not any(key in self.acknowledged for key in answers):
                    time.sleep(0.05)  # a member that is down refuses at once
                time.sleep(self._pause_s)

    def _record(self, key, answer):
        try:
            self.acknowledged[key] = answer().header.revision
        except EtcdError as error:
            if error.code not in _IN_DOUBT:
                raise
            self.failures.append(error)

    def wait_for_more(self, count=200):
        goal = len(self.acknowledged) + count
        eventually(lambda: len(self.acknowledged) >= goal)

    def check(self, contents):
        """Each acknowledged put is there at its revision, and no put was applied twice."""
        stored = {key: kv for key, kv in contents.items() if key.startswith(b"traffic/")}
        assert self.acknowledged
        assert not self.acknowledged.keys() - stored.keys(), "acknowledged, but lost"
        assert {key: stored[key].mod_revision for key in self.acknowledged} == self.acknowledged
        assert not [kv for kv in stored.values() if kv.version != 1], "applied twice"
        assert not [kv for kv in stored.values() if kv.value != kv.key * 8]
        assert len({kv.mod_revision for kv in stored.values()}) == len(stored)
