"""Counts how often runs reach the paths that a healthy cluster never takes.

The server names each such path with `rare_paths.mark`, and the names are read from its source.
"""

import re
from collections import Counter
from pathlib import Path
from unittest.mock import patch

from petcd import rare_paths
from petcd.api.pb.standby_pb2 import State
from tests.simulation.disasters import KINDS
from tests.simulation.plan import FAULTS
from tests.simulation.standby.disasters import OUTCOMES
from tests.simulation.standby.plan import LINK_FAULTS, STATES

# These have no mark in the server. The simulation counts them in `Outcome.reached`.
_SEEN_OUTSIDE = (
    "crash: midway through an entry",
    "crash: log writes are lost",
    "crash: state writes are lost",
    "log: news of a commit is held back",
    "wiped member: removed",
    "auth: a token is served",
    "auth: a revoked right is denied",
    "auth: an old password is refused",
    "quota: a write does not fit",
    *(f"fault: {fault}" for fault in FAULTS),
    *(f"disaster: {kind}" for kind in KINDS),
)
_SEEN_OUTSIDE_A_PAIR = (
    "link: a request comes late",
    "link: an answer is lost",
    "hand-back: done",
    "fence: a straggler is refused",
    "auth: a token is served",
    "auth: a revoked right is denied",
    *(f"fault when {State.Name(state).lower()}" for state in STATES),
    *(f"fault: {fault}" for fault in LINK_FAULTS),
    *(f"disaster: {outcome}" for outcome in OUTCOMES),
)

_MARKS = [
    name
    for module in Path(rare_paths.__file__).parent.glob("*/**/*.py")
    for name in re.findall(r'\bmark\(\s*"(.+?)"', module.read_text())
]

# These take two clusters, so the runs in standby/ account for them.
_STANDBY_MARKS = {it for it in _MARKS if it.startswith("standby: ")}

NAMES = sorted({*_MARKS, *_SEEN_OUTSIDE} - _STANDBY_MARKS)
STANDBY_NAMES = sorted({*_STANDBY_MARKS, *_SEEN_OUTSIDE_A_PAIR})


def counting():
    """A context manager that turns the marks on, and gives the Counter that they add to."""
    return patch.object(rare_paths, "counts", Counter())
