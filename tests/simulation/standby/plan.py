"""What one seed does to a pair. As for one cluster, each seed draws only a few kinds of fault."""

from dataclasses import dataclass
from pathlib import Path
from random import Random

from petcd.api.pb.standby_pb2 import LOST, NONE, State
from petcd.config.settings import Config
from tests.simulation import plan
from tests.simulation.safety import Moment

MEMBER_FAULTS = (
    *("crash", "kill", "blackout", "partition", "isolate", "cut_one_way", "pause", "suspend"),
    *("lose_packets", "delay_packets", "stick_disk", "depose", "move_leader"),
)
LINK_FAULTS = (
    *("cut_clusters", "cut_leader", "reset_links", "slow_links", "delay_requests", "lose_answers"),
    "slow_watches",
)
_AIMED_FAULTS = (
    *("crash", "kill", "blackout", "pause", "suspend", "depose", "stick_disk"),
    *("cut_clusters", "cut_leader", "reset_links", "abort", "abort"),
)
STATES = [it for it in State.values() if it not in (NONE, LOST)]
DISASTERS = ("lose_source", "restore_source")

_SMALL_LIMITS = {
    "petcd.revisions.batches.BATCH_BYTES": (1, 300),
    "petcd.standby.seeding._COMPARED_VERSIONS": (2,),
    "petcd.state.replay.SLICE_EFFORT": (1,),
    "petcd.state.replay._CHECKS_PER_SLICE": (1,),
    **{name: plan.SMALL_LIMITS[name] for name in plan.SMALL_LIMITS if ".raft." not in name},
}
# With this, a watch that allows fragments gets one for every event or two.
_FRAGMENTS = {"petcd.services.rpc.watch.GRPC_OVERHEAD_BYTES": 60 - Config().max_request_bytes}


@dataclass(frozen=True)
class Plan:
    sizes: tuple
    settings: dict
    limits: dict
    # The source is written to, and compacted, for this long before the standby first reaches it.
    head_start_s: float
    faulty_s: float
    # These three are for each side's own `Faults`.
    faults: list
    faults_per_s: float
    timed_faults: dict
    link_faults: list
    # One of these faults may strike either side as soon as a side is in one of these states.
    aimed_faults: list
    aimed_at: list
    # The methods of `Administrator`.
    commands: list
    commands_per_s: float
    # What becomes of a source that was taken over from.
    afterwards: str
    requests_per_s: float
    leases: bool
    auth: bool
    quotas: bool
    # The method of `Disaster` that is then run on a second pair.
    disaster: str | None

    @classmethod
    def draw(cls, seed):
        rng = Random(f"standby plan {seed}")
        limits = {name: rng.choice(it) for name, it in _SMALL_LIMITS.items() if rng.random() < 0.4}
        auth = rng.random() < 0.35
        return cls(
            sizes=tuple(rng.choices([1, 3], [1, 3], k=2)),
            settings={
                "heartbeat_interval_s": 0.2,
                "pre_vote": rng.random() < 0.6,
                "snapshot_count": rng.choice([15, 10_000]),
                "snapshot_catchup_entries": rng.choice([1, 10]),
                "compaction_batch_limit": rng.choice([3, 1000]),
                "lease_checkpoint": rng.random() < 0.5,
                "watch_progress_notify_interval_s": rng.choice([2, 600]),
                "standby_compaction_delay_s": rng.choice([0, 3, 1500]),
                "client_cert_auth": auth,
                # No file is read. The fake `Dialer` is root by its certificate.
                "standby_cert": Path("root.crt") if auth else None,
            },
            limits=limits | (_FRAGMENTS if rng.random() < 0.4 else {}),
            head_start_s=rng.choice([0, 2, 4]),
            faulty_s=rng.uniform(10, 25),
            faults=rng.sample(MEMBER_FAULTS, rng.choice([1, 2, 4])),
            faults_per_s=rng.choice([0.05, 0.15, 0.4]),
            timed_faults={Moment.MIDWAY: ("crash", 0.05)} if rng.random() < 0.2 else {},
            link_faults=rng.sample(LINK_FAULTS, rng.choice([1, 2, 4])),
            aimed_faults=rng.sample(_AIMED_FAULTS, rng.choice([1, 2, 4])),
            aimed_at=rng.sample(STATES, rng.choice([1, 3, 6])),
            commands=rng.choice(
                [["dry_run"], ["promote"], ["promote"], ["promote", "promote", "dry_run", "abort"]]
            ),
            commands_per_s=rng.choice([0.2, 1, 2]),
            afterwards=rng.choices(["swap roles", "hand back", "nothing"], [5, 4, 1])[0],
            requests_per_s=rng.choice([5, 10, 25]),
            leases=rng.random() < 0.5,
            auth=auth,
            quotas=seed % 5 == 2,
            disaster=DISASTERS[seed // 3 % len(DISASTERS)] if seed % 3 == 0 else None,
        )

    small_limits = plan.Plan.small_limits
