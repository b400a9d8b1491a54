"""One whole run of a pair, from its seed."""

from collections import Counter

from tests.simulation.simulate import Outcome, survival
from tests.simulation.standby.administrator import Administrator
from tests.simulation.standby.clients import (
    LastingLeases,
    MovingWatches,
    PairAuth,
    PairClients,
    Stragglers,
)
from tests.simulation.standby.disasters import Disaster
from tests.simulation.standby.faults import PairFaults
from tests.simulation.standby.pair import Pair
from tests.simulation.standby.plan import Plan
from tests.simulation.standby.recovery import Recovery
from tests.simulation.traffic import auth
from tests.simulation.traffic.keys import Keys
from tests.simulation.traffic.leases import Leases
from tests.simulation.traffic.quotas import Quotas


def simulate(seed):
    plan = Plan.draw(seed)
    try:
        with plan.small_limits(), survival():
            outcome = _run(Pair(seed, plan.sizes, **plan.settings), plan)
            if plan.disaster:
                outcome.reached[f"disaster: {getattr(Disaster(seed, plan), plan.disaster)()}"] += 1
            return outcome
    except BaseException as error:
        error.add_note(f"replay it with: python -m tests.simulation.run --standby {seed}")
        raise


def _run(pair, plan):
    clients = PairClients(pair)
    keys = Keys(clients)
    pair.links.cuts.append(set(pair.secondary.hosts))
    if plan.auth:
        auth.enable(pair.primary)
    pair.links.cuts.clear()
    if plan.auth:
        PairAuth(clients, keys)
    leases = Leases(clients, keys) if plan.leases else None
    lasting_leases = LastingLeases(clients)
    if plan.quotas:
        Quotas(clients, keys)
    keys.start(plan.requests_per_s)
    Stragglers(clients, keys)
    watches = MovingWatches(clients)
    faults = PairFaults(clients, plan, Administrator(clients, plan))
    faults.cut(set(pair.secondary.hosts), plan.head_start_s)
    pair.clock.run(plan.faulty_s)

    faults.heal()
    clients.stopped = True
    Recovery(clients, keys, watches).await_it()

    answers = clients.history.verify()
    watches.verify()
    lasting_leases.verify(pair.primary.leader())
    if leases:
        leases.verify()
    totals = {
        "simulated seconds": round(pair.clock.now_s),
        "faults": faults.done.total(),
        "switches": pair.switches,
        "revisions": clients.history.floor,
        "answers checked": answers,
    }
    struck = Counter({f"fault: {fault}": count for fault, count in faults.done.items()})
    return Outcome(Counter(totals), pair.reached + struck, pair.clock.rng.getrandbits(64))
