"""What one seed does.

Each seed draws its own few faults and kinds of traffic. With all of them at once they would get in
each other's way, and every run would look alike.
"""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from random import Random
from unittest.mock import patch

from petcd.state.mvcc.store import EMPTY_BYTES
from tests.simulation.disasters import KINDS
from tests.simulation.safety import Moment

FAULTS = (
    *("crash", "kill", "blackout", "partition", "isolate", "cut_one_way", "pause", "suspend"),
    *("lose_packets", "repeat_packets", "delay_packets", "stick_disk", "slow_disk"),
    *("depose", "skew_clock", "move_leader", "change_members", "wipe", "hang_up"),
    "roll_back",
)
_TIMED_FAULTS = ("crash", "crash", "kill", "blackout", "isolate", "depose", "pause", "stick_disk")
# A fault seldom strikes at the moments that come often, or the cluster would get nothing done.
_TIMED_FAULT_ODDS = {
    Moment.APPENDED: 0.05,
    Moment.COMMITTED: 0.05,
    Moment.MIDWAY: 0.1,
    Moment.LOG_TRUNCATED: 0.2,
}

# A few small keys cross these limits as gigabytes cross the real ones.
SMALL_LIMITS = {
    "petcd.raft.leadership.MAX_APPEND_BYTES": (1, 200),
    "petcd.raft.leadership.MAX_UNAPPLIED_BYTES": (400,),
    "petcd.raft.progress.MAX_INFLIGHT_MESSAGES": (1, 3),
    "petcd.raft.log.CACHE_BYTES": (1, 500),
    "petcd.node.node._APPLY_BYTES": (1, 200),
    "petcd.node.node._UNSAVED_ROWS": (1, 6),
    "petcd.node.chores.lessor._CHECKPOINT_S": (1,),
    "petcd.node.proposals.BATCH_BYTES": (1,),
    "petcd.state.watch.events.CATCH_UP_CHANGES": (1, 5),
    "petcd.state.watch.catch_up.BATCH_SLICES": (1, 3),
    "petcd.state.watch.feed._DISPATCHED_BYTES": (1,),
    "petcd.state.watch.feed._UNDISPATCHED_BYTES": (1,),
    "petcd.state.mvcc.index.BLOCK_GENERATIONS": (2, 6),
    "petcd.state.mvcc.ranges.SLICE_KEYS": (2,),
    "petcd.state.mvcc.store.SLICE_EFFORT": (1, 3),
    "petcd.state.machine.SLICE_EFFORT": (1, 3),
    "petcd.state.mvcc.history._LOADED_GENERATIONS": (2,),
}
_SMALL_COUNTS = {
    "petcd.state.mvcc.accounts.SLICE_ROWS": 1,
    "petcd.state.mvcc.usage._SLICE_ROWS": 2,
    "petcd.state.quotas._PAGE_KEYS": 1,
}
# The live keys fit, and leave room for a few dozen old versions.
_SMALL_QUOTA = {"quota_compaction": True, "quota_backend_bytes": EMPTY_BYTES + 8000}


@dataclass(frozen=True)
class Plan:
    size: int
    settings: dict
    limits: dict
    faulty_s: float
    faults: list
    faults_per_s: float
    # By moment: the fault that strikes the member then, and the odds that it does.
    timed_faults: dict
    requests_per_s: float
    leases: bool
    auth: bool
    quotas: bool
    # The method of `Disaster` that is then run on a second cluster, which has no other traffic.
    disaster: str | None

    @classmethod
    def draw(cls, seed):
        rng = Random(f"plan {seed}")
        faults = rng.sample(FAULTS, rng.choice([2, 3, 5, 8]))
        if rng.random() < 0.25:
            faults += ["change_members"] * len(faults)
        timed_faults = {
            moment: (rng.choice(_TIMED_FAULTS), _TIMED_FAULT_ODDS.get(moment, 0.6))
            for moment in Moment
            if rng.random() < 0.25
        }
        limits = {
            name: rng.choice(values) for name, values in SMALL_LIMITS.items() if rng.random() < 0.4
        }
        if rng.random() < 0.15:
            # Leaders that each last a moment leave logs that disagree in every way.
            timed_faults[Moment.ELECTED] = ("depose", 0.65)
            limits["petcd.raft.leadership.MAX_APPEND_BYTES"] = 1
        auth, quotas = rng.random() < 0.25, seed % 5 == 4
        return cls(
            size=rng.choices([1, 2, 3, 4, 5, 7], [4, 6, 70, 6, 12, 2])[0],
            settings={
                "heartbeat_interval_s": rng.choice([0.1, 0.2, 0.2, 0.2]),
                "pre_vote": rng.random() < 0.6,
                "strict_reconfig_check": rng.random() < 0.15,
                "snapshot_count": rng.choice([3, 15, 10_000]),
                "snapshot_catchup_entries": rng.choice([1, 10]),
                "compaction_batch_limit": rng.choice([3, 1000]),
                "lease_checkpoint": rng.random() < 0.5,
                "watch_progress_notify_interval_s": rng.choice([2, 600]),
                "client_cert_auth": auth,
                **(_SMALL_QUOTA if seed % 7 == 5 else {}),
            },
            limits=limits | (_SMALL_COUNTS if quotas else {}),
            faulty_s=60 if rng.random() < 0.01 else rng.uniform(5, 16),
            faults=faults,
            faults_per_s=rng.choice([0.5, 1, 2]),
            timed_faults=timed_faults,
            requests_per_s=rng.choice([3, 8, 20]),
            leases=rng.random() < 0.4,
            auth=auth,
            quotas=quotas,
            disaster=KINDS[seed // 3 % len(KINDS)] if seed % 3 == 0 else None,
        )

    @contextmanager
    def small_limits(self):
        with ExitStack() as stack:
            for name, value in self.limits.items():
                stack.enter_context(patch(name, value))
            yield
