"""One whole run, from its seed."""

from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass

from petcd.node.errors import MemberError
from petcd.storage.protocols import StorageError
from tests.simulation.checks import Check, Violation
from tests.simulation.clients import Clients
from tests.simulation.cluster import Cluster
from tests.simulation.disasters import Disaster
from tests.simulation.faults import Faults
from tests.simulation.plan import Plan
from tests.simulation.recovery import Recovery
from tests.simulation.traffic import auth
from tests.simulation.traffic.keys import Keys
from tests.simulation.traffic.leases import Leases
from tests.simulation.traffic.quotas import Quotas
from tests.simulation.traffic.watches import Watches


@dataclass(frozen=True)
class Outcome:
    """Equal seeds give equal outcomes."""

    totals: Counter
    reached: Counter
    # The next random number. Any difference between two runs would have changed it.
    fingerprint: int


@contextmanager
def survival():
    """The server's own assertions, and its reasons to stop, are checks too."""
    try:
        yield
    except Violation:
        raise
    except (AssertionError, MemberError, StorageError) as error:
        raise Violation(Check.SURVIVAL, repr(error)) from error


def simulate(seed):
    plan = Plan.draw(seed)
    try:
        with plan.small_limits(), survival():
            outcome = _run(Cluster(seed, plan.size, **plan.settings), plan)
            if plan.disaster:
                getattr(Disaster(seed), plan.disaster)()
                outcome.reached[f"disaster: {plan.disaster}"] += 1
            return outcome
    except BaseException as error:
        error.add_note(f"replay it with: python -m tests.simulation.run {seed}")
        raise


def _run(cluster, plan):
    clients = Clients(cluster)
    keys = Keys(clients)
    if plan.auth:
        auth.enable(cluster)
        auth.Auth(clients, keys)
    leases = Leases(clients, keys) if plan.leases else None
    quotas = Quotas(clients, keys) if plan.quotas else None
    keys.start(plan.requests_per_s)
    watches, faults = Watches(clients), Faults(clients, plan)
    cluster.clock.run(plan.faulty_s)

    faults.heal()
    clients.stopped = True
    leader = Recovery(clients, keys, watches, faults.membership).await_it()

    for revision, (events, at_s) in cluster.safety.stored_events.by_revision.items():
        clients.history.record(revision, events, at_s)
    answers = clients.history.verify()
    watches.verify()
    if leases:
        leases.verify()
    if quotas:
        quotas.verify(leader)
    totals = {
        "simulated seconds": round(cluster.clock.now_s),
        "faults": faults.done.total(),
        "leaders": len(cluster.safety.leaders),
        "revisions": clients.history.floor,
        "answers checked": answers,
    }
    struck = Counter({f"fault: {fault}": count for fault, count in faults.done.items()})
    return Outcome(Counter(totals), cluster.reached + struck, cluster.clock.rng.getrandbits(64))
