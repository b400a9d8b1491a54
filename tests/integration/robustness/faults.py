"""What is done to the cluster: outages, which last a while, and chores, done during an outage."""

import shutil
import time
from contextlib import contextmanager, suppress

from petcd.api.errors import EtcdError
from tests.integration.robustness.traffic import wait_for_beat

_LONGEST_OUTAGE_S = 2.5
_MOST_ADDED_VOTERS = 2


class Faults:
    def __init__(self, stage, rng):
        self.count = 0
        self._stage, self._rng = stage, rng
        self._outages = self._deal(
            {
                "kill": self._kill,
                "pause": self._pause,
                "isolate": self._isolate,
                "cut one way": self._cut_one_way,
                "cut one link": self._cut_one_link,
                "terminate": self._terminate,
            }.items()
        )
        chores = [self._compact, self._defragment, self._change_members, self._move_leader]
        self._companions = self._deal([*chores, self._second_outage, self._kill_all])

    def _deal(self, cards):
        """Like a deck of cards, so that a short run sees most kinds."""
        while True:
            yield from self._rng.sample(list(cards), len(cards))

    def _note(self, kind, member):
        self.count += 1
        self._stage.note(kind, member)

    def strike(self):
        """One outage, and something else meanwhile. Returns when every member serves again."""
        stage, rng = self._stage, self._rng
        victim = self._leader() if rng.random() < 0.6 else rng.choice(stage.voters)
        with self._outage(victim):
            companion = next(self._companions)
            companion([member for member in stage.voters if member is not victim])
        for member in stage.voters:
            stage.until(lambda member=member: stage.call(member, "KV.Range", key="any"))

    def _leader(self):
        def named():
            leader = self._stage.impatient[self._rng.choice(self._stage.voters)].status().leader
            return next((member for member in self._stage.voters if member.id == leader), None)

        return self._stage.until(named)

    # Outages

    @contextmanager
    def _outage(self, victim):
        kind, outage = next(self._outages)
        self._wait_for_requests()
        with outage(victim):
            self._note(kind, victim)
            lasting_s = self._rng.uniform(0, _LONGEST_OUTAGE_S)
            time.sleep(lasting_s / 2)
            yield
            time.sleep(lasting_s / 2)

    def _wait_for_requests(self):
        wait_for_beat()
        time.sleep(self._rng.uniform(0, 0.015))

    @contextmanager
    def _down(self, members, end):
        self._stage.stopped.update(members)
        for member in members:
            end(member.process)
        for member in members:
            self._stage.until(lambda member=member: not member.running)
        yield
        for member in members:
            self._stage.stopped.remove(member.start())

    def _kill(self, victim):
        return self._down([victim], lambda process: process.kill())

    def _terminate(self, victim):
        return self._down([victim], lambda process: process.terminate())

    @contextmanager
    def _pause(self, victim):
        victim.pause()
        yield
        victim.resume()

    @contextmanager
    def _cut(self, pairs):
        self._stage.relays.cut(pairs)
        yield
        self._stage.relays.mend(pairs, reset=self._rng.random() < 0.5)

    def _links(self, victim):
        return [(victim.name, other.name) for other in self._stage.voters if other is not victim]

    def _isolate(self, victim):
        return self._cut([link[::way] for link in self._links(victim) for way in (1, -1)])

    def _cut_one_way(self, victim):
        way = self._rng.choice([1, -1])
        return self._cut([link[::way] for link in self._links(victim)])

    def _cut_one_link(self, victim):
        link = self._rng.choice(self._links(victim))
        return self._cut([link, link[::-1]])

    # Meanwhile. Each is given the members that the outage has spared.

    def _second_outage(self, spared):
        with self._outage(self._rng.choice(spared)):
            pass

    def _kill_all(self, spared):
        self._wait_for_requests()
        running = [member for member in self._stage.voters if member.running]
        with self._down(running, lambda process: process.kill()):
            self._note("kill all", running[0])

    def _compact(self, spared):
        stage, rng = self._stage, self._rng
        revision = max(1, stage.witnessed - rng.choice([0, 0, 20]))
        member = rng.choice(spared)
        stage.call(member, "KV.Compact", revision=revision, physical=rng.random() < 0.5)
        self._note("compact", member)

    def _defragment(self, spared):
        member = self._rng.choice(spared)
        self._stage.until(lambda: member.client.call("Maintenance.Defragment"))
        self._note("defragment", member)

    def _move_leader(self, spared):
        """Only the leader agrees to, and that may be the victim."""
        target = self._rng.choice(spared)
        for member in set(spared) - {target}:
            with suppress(EtcdError):
                self._stage.impatient[member].call("Maintenance.MoveLeader", targetID=target.id)
                self._note("move leader", target)

    def _change_members(self, spared):
        added = len(self._stage.voters) - self._stage.least_voters
        if not added or (added < _MOST_ADDED_VOTERS and self._rng.random() < 0.3):
            self._add(spared)
        else:
            self._remove(spared)

    def _reconfigure(self, spared, done, method, **fields):
        """A change may time out and happen all the same, so the list of members decides."""

        def attempt():
            client = self._stage.impatient[self._rng.choice(spared)]
            if done(listed := client.members()):
                return listed
            client.call(f"Cluster.{method}", **fields)
            return None

        return self._stage.until(attempt)

    def _add(self, spared):
        stage = self._stage
        new = stage.new_member()
        listed = self._reconfigure(
            spared,
            lambda listed: any(new.peer_url in member.peerURLs for member in listed.values()),
            "MemberAdd",
            peerURLs=stage.peer_urls[new],
            isLearner=True,
        )
        (new.id,) = listed.keys() - {member.id for member in stage.voters}
        new.flags["initial-cluster"] = stage.initial_cluster((*stage.voters, new))
        new.flags["initial-cluster-state"] = "existing"
        new.start()
        self._reconfigure(
            spared, lambda listed: not listed[new.id].isLearner, "MemberPromote", ID=new.id
        )
        stage.voters = (*stage.voters, new)
        self._note("add member", new)

    def _remove(self, spared):
        stage, old = self._stage, self._rng.choice(spared)
        rest = [member for member in spared if member is not old]
        stage.stopped.add(old)
        self._reconfigure(rest, lambda listed: old.id not in listed, "MemberRemove", ID=old.id)
        stage.voters = tuple(member for member in stage.voters if member is not old)
        self._note("remove member", old)
        stage.until(lambda: not old.running)
        assert old.wait_exit() == 0, old.log()[-4000:]
        shutil.rmtree(old.data_dir)
