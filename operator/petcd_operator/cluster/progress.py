"""Tells whether the steps taken on a cluster get anywhere, or only go round in a cycle."""

import re
from dataclasses import dataclass

from petcd_operator.cluster.observation import Observation
from petcd_operator.cluster.plan import steps
from petcd_operator.crd.reasons import Reason, Wait

# Without progress for this long, waiting is reported as Stalled. It goes on all the same.
PATIENCE_S = 300.0
# Once a cluster has been settled for this long, its earlier steps are forgotten.
SETTLED_S = 30.0
TIMES_THAT_MAKE_A_CYCLE = 3
CYCLE_PAUSE_S = 30.0

# A member that is added again has another ID, and it is still the same step.
_MEMBER_ID = re.compile(r" \([0-9a-f]+\)")


@dataclass
class _Taken:
    times: int
    last_s: float
    # The step begins a round of the cycle, so holding it back leaves nothing half done.
    may_be_held: bool


class Progress:
    """Only a step that has not been taken before is progress. Times are of a monotonic clock."""

    def __init__(self, now_s: float) -> None:
        self.start_over(now_s)

    def start_over(self, now_s: float) -> None:
        self._progress_s = now_s
        self._settled_since_s: float | None = None
        # The steps taken, by message, with the most recent last.
        self._taken: dict[str, _Taken] = {}
        self._failure = ""

    def settled(self, now_s: float) -> None:
        self._progress_s = now_s
        if self._settled_since_s is None:
            self._settled_since_s = now_s
        elif now_s - self._settled_since_s >= SETTLED_S:
            self.start_over(now_s)

    def advanced(self, now_s: float) -> None:
        """Notes progress that the members make by themselves, as in seeding a standby."""
        self._progress_s = now_s

    def taken(self, step: steps.Action, now_s: float) -> None:
        # These are repeated in the ordinary course of things, and bring no member any further.
        if isinstance(step, steps.Apply | steps.RefreshPod):
            return
        self._settled_since_s = None
        message = _MEMBER_ID.sub("", step.message)
        before = self._taken.pop(message, None)
        if before is None:
            self._progress_s = now_s
            # A long procedure, such as a move of every volume, repeats a step between new ones.
            for each in self._taken.values():
                each.times = 1
        times = before.times + 1 if before else 1
        self._taken[message] = _Taken(
            times, now_s, isinstance(step, steps.AddLearner | steps.ReplacePod)
        )

    def failed(self, step: steps.Action, error: str) -> None:
        """Notes the failure for the report of a cycle, since it may be what causes the cycle."""
        self._failure = f"{step.message}: {error}"

    def is_overdue(self, now_s: float) -> bool:
        return now_s - self._progress_s > PATIENCE_S

    def in_place_of(self, step: steps.Step, seen: Observation, now_s: float) -> steps.Step:
        """What to report: a cycle, unless the cluster is settled or otherwise stalled."""
        if isinstance(step, steps.Settled | steps.Paused):
            return step
        # A step that `held_back` puts off is reported by the planner as one that has failed.
        if isinstance(step, Wait) and step.stalled and not self.held_back(now_s):
            return step
        return self.cycle(seen, now_s) or step

    def cycle(self, seen: Observation, now_s: float) -> Wait | None:
        recent = {
            message: each
            for message, each in self._taken.items()
            if each.times > 1 and now_s - each.last_s < PATIENCE_S
        }
        if not any(each.times >= TIMES_THAT_MAKE_A_CYCLE for each in recent.values()):
            return None
        message = f"these steps keep being taken: {'; '.join(recent)}"
        words = set(re.findall(r"[\w-]+", message))
        for pod in seen.pods.values():
            if pod.name in words and pod.last_exit:
                message += f". {pod.name} last ended with {pod.last_exit}"
        if self._failure:
            message += f". The last to fail was {self._failure}"
        return Wait(Reason.StepsRepeat, message, stalled=True)

    def held_back(self, now_s: float) -> dict[str, str]:
        """The steps of a cycle that must pause. It goes on slowly, in case its cause is mended."""
        return {
            message: "it is held back, since it keeps being repeated"
            for message, each in self._taken.items()
            if each.may_be_held and each.times >= TIMES_THAT_MAKE_A_CYCLE
            if now_s - each.last_s < CYCLE_PAUSE_S
        }
