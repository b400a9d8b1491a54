"""The member IDs under which a standby raises alarms at its source, to fence it.

Such an alarm stands for no fault. Whoever repairs alarms must leave it alone, or the source would
take writes beside the standby that has replaced it.
"""

from random import Random

_PREFIX = 0xFE9CED00


def new_tag(rng: Random) -> int:
    return _PREFIX << 32 | rng.getrandbits(32)


def is_fence(alarm_member_id: int) -> bool:
    return alarm_member_id >> 32 == _PREFIX
