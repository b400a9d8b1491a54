"""Decides whether this member is the one to stop, when peers and it cannot work together.

Only a majority stops a member that holds data, and it leaves no mark that would keep the member
from starting again. So a member that is left over from before a restore harms nobody.
"""

from petcd.api.pb.peer_pb2 import Standing
from petcd.node.faults import OddOneOut
from petcd.node.protocols import Runtime
from petcd.raft.quorum import majority_of

# A refused peer dials again twice a second, so an older refusal is from one that has gone.
_FRESH_S = 3.0


class Disputes:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        # Each by peer, with the time.
        self._refusals: dict[int, float] = {}
        self._claims: dict[int, float] = {}

    def _fresh(self, times: dict[int, float], peer: int) -> set[int]:
        times[peer] = now_s = self._runtime.now_s()
        return {each for each, time_s in times.items() if now_s - time_s < _FRESH_S}

    def drop_refusal(self, peer: int) -> None:
        self._refusals.pop(peer, None)

    def drop_claim(self, peer: int) -> None:
        self._claims.pop(peer, None)

    def refused(self, peer: int, voters: set[int], reason: str) -> None:
        """This member dialled `peer`, and one of the two refused the other's data."""
        against = self._fresh(self._refusals, peer) & voters
        if len(against) >= majority_of(len(voters)):
            self._runtime.stop(OddOneOut(against, reason))

    def outnumbering(self, peer: int, theirs: Standing, own_voters: int) -> set[int]:
        """`peer` is of another history, and takes this member for one of its own.

        Returns the peers that do, if they are a majority of their cluster and more than all of
        ours. A member that was restored or forced alone dials nobody, and learns it only this way.
        """
        claimants = self._fresh(self._claims, peer)
        enough = max(majority_of(theirs.voters), own_voters + 1)
        return claimants if len(claimants) >= enough else set()
