"""Runs real members under traffic and faults, then checks the history.

    python -m tests.integration.robustness.run --seed 1 --seconds 1800 --faults 200
    python -m tests.integration.robustness.run --members 5 --slow syncs look-ups links

The seed fixes the choices, not the timing: to look at a failure again, check its history.
"""

import argparse
import json
import random
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from tests.harness.messages import EVERYTHING
from tests.integration.robustness.check import check
from tests.integration.robustness.faults import Faults
from tests.integration.robustness.history import History, Recorder
from tests.integration.robustness.stage import Stage
from tests.integration.robustness.surroundings import KINDS
from tests.integration.robustness.traffic import Kubernetes, Random, Reader
from tests.integration.robustness.watchers import Watcher, Witness

_WRITES_BETWEEN_FAULTS = 15


def run(directory, seed, seconds, least_faults, **options):
    """Goes on until both the time and the faults are done. Returns counts."""
    path = directory / "history.jsonl"
    try:
        with (
            closing(Recorder(path)) as recorder,
            Stage(directory, recorder, random.Random(seed), **options) as stage,
        ):
            _play(stage.start(), random.Random(seed), seconds, least_faults)
        logs = [log.read_text(errors="replace") for log in directory.glob("*.log")]
        assert not any("Traceback" in log for log in logs), "a member logged a traceback"
        return check(History.load(path)) | {
            "seconds": round(stage.now_s()),
            "snapshots installed": sum(log.count('"applied snapshot"') for log in logs),
        }
    except Exception as error:
        error.add_note(
            f"Seed {seed}. The members' logs and data are in {directory}. To check again:\n"
            f"python -m tests.integration.robustness.check {path}"
        )
        raise


def _play(stage, rng, seconds, least_faults):
    def seated(kind, count):
        return [kind(stage, seat, random.Random(rng.random())) for seat in range(count)]

    users = seated(Kubernetes, 3) + seated(Random, 3) + seated(Reader, 4) + seated(Watcher, 2)
    with acting(seated(Witness, 2)):
        with acting(users):
            faults, end_s = Faults(stage, rng), stage.now_s() + seconds
            while True:
                goal = stage.witnessed + _WRITES_BETWEEN_FAULTS
                stage.until(lambda goal=goal: stage.witnessed >= goal)
                if stage.now_s() >= end_s and faults.count >= least_faults:
                    break
                faults.strike()
        revision = _compare_members(stage)
        stage.until(lambda: stage.witnessed >= revision)


@contextmanager
def acting(users):
    stopping = threading.Event()
    with ThreadPoolExecutor(len(users)) as pool:
        running = [pool.submit(user.run, stopping) for user in users]
        try:
            yield
        finally:
            stopping.set()
            for each in running:
                each.result()


def _compare_members(stage):
    """Puts each member's keys in the history, and compares hashes. Returns the last revision."""
    revisions = [
        stage.until(lambda m=member: stage.call(m, "KV.Range", **EVERYTHING)).header.revision
        for member in stage.voters
    ]

    def hashed_alike():
        hashes = [m.client.call("Maintenance.HashKV", revision=revisions[0]) for m in stage.voters]
        return len({each.compact_revision for each in hashes}) == 1 and hashes

    assert len({each.hash for each in stage.until(hashed_alike)}) == 1, "the members' hashes differ"
    return max(revisions)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--faults", type=int, default=1, help="go on until there were this many")
    parser.add_argument("--members", type=int, choices=range(3, 8), default=3, help="at least")
    parser.add_argument("--slow", nargs="+", choices=KINDS, default=())
    arguments = parser.parse_args()
    directory = Path(tempfile.mkdtemp(prefix="petcd-robustness-"))
    print(f"Recording in {directory}", flush=True)
    options = {"size": arguments.members, "slow": arguments.slow}
    counts = run(directory, arguments.seed, arguments.seconds, arguments.faults, **options)
    print(json.dumps(counts, indent=2))
