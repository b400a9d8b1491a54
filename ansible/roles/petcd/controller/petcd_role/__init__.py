"""What the role decides on the controller. None of it imports Ansible or reaches a host."""

import re
from typing import Any

Json = dict[str, Any]

#: Every member's certificate has this CN, and the peer port takes no other.
MEMBER_CN = "petcd-member"


class Refused(Exception):
    """The inventory asks for something wrong or unsafe. The message has the way out."""


def check_ansible(version: str) -> None:
    """An older one, such as Debian 12's, hands over numbers as text."""
    if tuple(map(int, version.split(".")[:2])) < (2, 19):
        raise Refused(f"the role petcd needs ansible-core 2.19 or later, not {version}")


def check_name(label: str, name: str) -> None:
    """Names go into file names, units and lists, each with a syntax of its own."""
    if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
        raise Refused(f'{label} "{name}": use letters, digits, "_", and then also "." and "-"')


def check_list(label: str, value: object) -> None:
    """Ansible's own check lets text pass for a list, and does not convert it."""
    if not isinstance(value, list):
        raise Refused(f"{label}: expected a list, not {value!r}")
