"""Options and gates that other releases of etcd have, and 3.6 does not.

`Config` has no fields for them. A value is accepted if it asks for what petcd does anyway.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from petcd.config.kinds import BOOL, LIST, STRING, ValueKind
from petcd.config.option import Option, Support

_NO_V2V3 = "use enable-v2, which keeps v2 keys in the v3 store under /_v2/"


@dataclass(frozen=True)
class Retired:
    kind: ValueKind[Any]
    #: Describes the accepted values, for the manual.
    taken: str = "Any"
    is_met: Callable[[Any], bool] = lambda _: True
    objection: str = ""
    #: Another value is refused as a flag, but only warned of in a file or a variable. etcd's sample
    #: files had such values, many files still do, and ignoring them puts no data or right at risk.
    only_flag_is_refused: bool = False

    def option(self, name: str) -> Option:
        return Option(self.kind, "", "", Support.RETIRED, field=name)


def _is_off(value: object) -> bool:
    return not value


def _all_at_info(levels: tuple[str, ...]) -> bool:
    return all(level.upper().endswith("=INFO") for level in levels)


OPTIONS = {
    "debug": Retired(BOOL, "`false`; `true` means `log-level=debug`"),
    "log-package-levels": Retired(
        LIST,
        "Empty, or all `INFO`",
        _all_at_info,
        "petcd has one level for all it logs; use log-level",
        only_flag_is_refused=True,
    ),
    "experimental-enable-v2v3": Retired(STRING, "Empty", _is_off, _NO_V2V3),
}

_EACH_GATE = "name each gate that you want"

GATES = {
    "AllAlpha": Retired(BOOL, "`false`", _is_off, _EACH_GATE),
    "AllBeta": Retired(BOOL, "`true`", bool, _EACH_GATE),
}

ALL = OPTIONS | GATES
