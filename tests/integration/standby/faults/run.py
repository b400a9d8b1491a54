"""One pair's life: clients on both sides, a script, and then a promotion that must succeed."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace

from petcd.api import errors
from petcd.api.pb.standby_pb2 import FOLLOWING, PROMOTED, Attempt
from tests.harness.messages import EVERYTHING
from tests.integration.robustness.check import check
from tests.integration.robustness.history import History, Recorder
from tests.integration.robustness.run import acting
from tests.integration.robustness.traffic import Kubernetes, Random, Reader
from tests.integration.robustness.watchers import Watcher, Witness
from tests.integration.standby.faults.stage import PairStage

_FENCED = {errors.Corrupt.message, errors.NoSpace.message}


class Run:
    def __init__(self, stage, rng):
        self.stage, self.rng = stage, rng
        self.aborts = 0
        # When the latest promotion was asked for.
        self.asked_s = 0.0
        self.ending = None

    def await_writes(self, count=8):
        goal = self.stage.witnessed + count
        self.stage.until(lambda: self.stage.witnessed >= goal)

    def await_following(self):
        def is_ready():
            status = self.stage.status()
            assert not status or not status.problem.startswith("the standby has lost"), status
            return status and status.state == FOLLOWING and not status.obstacles

        self.stage.until(is_ready)

    def promote(self):
        """Returns the attempt as it begins. `ending` is the future of how it ends."""
        self.await_following()
        self.asked_s = self.stage.now_s()
        attempt = self.stage.leader(self.stage.standby).client.call("Standby.Promote").attempt

        def ended():
            time.sleep(0.3)
            status = self.stage.status()
            is_over = status and status.attempt.outcome != Attempt.RUNNING
            return is_over and status.attempt.tag == attempt.tag and status.attempt

        pool = ThreadPoolExecutor(1)
        self.ending = pool.submit(self.stage.until, ended)
        pool.shutdown(wait=False)
        return attempt

    def outcome(self):
        """The last attempt, once it has ended. A failed one must have left the source as it was."""
        ended = self.ending.result()
        if ended.outcome == Attempt.FAILED:
            self.aborts += 1
            self._require_sound_source(ended.tag)
        return ended

    def _require_sound_source(self, tag):
        stage = self.stage
        stage.until(
            lambda: all(raiser != tag for it in stage.source for raiser, _ in it.client.alarms())
        )
        if alarms := stage.source[0].client.alarms():
            raise AssertionError(f"the source is left with the alarms {alarms}")
        self.await_writes()
        revision = max(stage.until(it.client.revision) for it in stage.source)

        def hashed_alike():
            found = [it.client.call("Maintenance.HashKV", revision=revision) for it in stage.source]
            return len({it.compact_revision for it in found}) == 1 and found

        assert len({it.hash for it in stage.until(hashed_alike)}) == 1, (
            "the source's members differ"
        )

    @property
    def is_promoted(self):
        return self.stage.until(self.stage.status).state == PROMOTED


@contextmanager
def running(directory, seed, source_binary, round_trip_s=0.1, source_flags=()):
    """Gives a `Run` whose standby follows. Its `counts` are set once the history is checked."""
    directory.mkdir(exist_ok=True)
    path, rng = directory / "history.jsonl", random.Random(seed)
    with (
        closing(Recorder(path)) as recorder,
        PairStage(directory, recorder, source_binary, round_trip_s, source_flags) as stage,
    ):

        def seated(kind, *seats):
            return [kind(stage, seat, random.Random(rng.random())) for seat in seats]

        stage.source.start()
        for member in stage.standby:
            member.start()
        for member in stage.standby:
            member.wait_serving()
        run = Run(stage, rng)
        # The members of the source have the even seats.
        users = seated(Kubernetes, 0, 1, 3) + seated(Random, 2, 4, 5) + seated(Reader, 0, 1, 3, 5)
        with acting(seated(Witness, 0, 1)):
            with acting(users + seated(Watcher, 0)):
                run.await_following()
                yield run
                if not run.is_promoted:
                    run.promote()
                    ended = run.outcome()
                    assert ended.outcome == Attempt.SUCCEEDED, ended
                run.await_writes()
            final = stage.until(stage.status).attempt.final_revision
            last = max(
                stage.until(lambda it=it: stage.call(it, "KV.Range", **EVERYTHING)).header.revision
                for it in stage.standby
            )
            stage.until(lambda: stage.witnessed >= last)
        for member in stage.source:
            assert stage.until(member.client.revision) == final, "the source took a later write"
    for log in directory.glob("*/*.log"):
        assert "Traceback" not in log.read_text(errors="replace"), log
    run.counts = check(_promised(History.load(path), run.asked_s, final)) | {"aborts": run.aborts}


def _promised(history, asked_s, final_revision):
    """Leaves out the three things in which a pair is documented to differ from one cluster."""

    def is_read_behind_the_fence(call):
        at_source = call.member.startswith("source") and _only_reads(call)
        is_late = not call.answered or call.response.header.revision == final_revision
        return at_source and call.ended_s > asked_s and is_late

    # If a write that the fence refused had an effect after all, no call is left to explain it.
    calls = (
        it for it in history.calls if it.got not in _FENCED and not is_read_behind_the_fence(it)
    )
    # A standby repeats a compaction later, so nobody knows when one has taken effect on both sides.
    history.calls = [
        replace(it, code="UNKNOWN") if it.method == "KV.Compact" else it for it in calls
    ]
    history.watches = [replace(it, heard=_from_creation(it)) for it in history.watches]
    return history


def _only_reads(call):
    if call.method != "KV.Txn":
        return call.method == "KV.Range"
    return all(
        op.HasField("request_range") for op in (*call.request.success, *call.request.failure)
    )


def _from_creation(watch):
    """etcd 3.5 may answer a request for progress before it has confirmed the watch."""
    if not watch.member.startswith("source"):
        return watch.heard
    created = (place for place, (_, it) in enumerate(watch.responses) if it.created)
    return watch.heard[next(created, len(watch.heard)) :]
