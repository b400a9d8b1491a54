"""Starts, restarts or joins this host's member.

Whether it needs a restart is read from the running process, not from what this play has changed,
so a run that was cut short is finished by the next.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.petcd_host import ENDPOINT, Admin, NotYet, read_variables

_DIGEST = "PETCD_UNIT_DIGEST"
_CRASHES = 2


def in_effect(variables: dict[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in variables.items()
        if name.startswith(("ETCD_", _DIGEST)) and not name.startswith("ETCD_INITIAL_CLUSTER")
    }


class Member:
    def __init__(self, module: AnsibleModule) -> None:
        given = module.params["member"]
        self.changed = False
        self._module = module
        self._unit = f"{given['service']}.service"
        self._timeout_s = int(given["timeout_s"])
        self._admin = Admin(given["config_dir"], given["install_dir"])
        self._written = read_variables(given["config_dir"])
        unit_file = Path(given["unit_file"])
        text = unit_file.read_text() if unit_file.exists() else ""
        self._written.update(re.findall(rf"({_DIGEST})=(\w+)", text))

    def started(self) -> None:
        """Does not wait: with fewer forks than hosts, the others would never start."""
        running = self._running()
        # One that has come back since the survey waits for its turn.
        if not running or (self.is_stale() and not self._is_ready(running[ENDPOINT])):
            self._restart()
        self._enable()

    def healthy(self) -> None:
        self._await_health(lambda: True)

    def current(self) -> None:
        self._enable()
        if not self.is_stale():
            return
        if running := self._running():
            self._until("is left running, as the cluster cannot spare it", self._others, running)
        self._restart()
        self._await_health(lambda: not self.is_stale())

    def joined(self) -> None:
        endpoints = self._module.params["endpoints"]
        self._until("cannot be added to the cluster", self._add, endpoints)
        self.started()
        self._until("cannot be promoted", self._promote, endpoints)
        self.healthy()
        self.changed = True

    def is_stale(self) -> bool:
        return in_effect(self._running()) != in_effect(self._written)

    def _systemctl(self, *arguments: str) -> str:
        command = ["systemctl", *arguments]
        output: str = self._module.run_command(command, check_rc=True)[1]
        return output.strip()

    def _show(self, name: str) -> str:
        return self._systemctl("show", "--value", f"--property={name}", self._unit)

    def _running(self) -> dict[str, str]:
        """The environment of its process; empty if there is none."""
        try:
            content = os.fsdecode(Path(f"/proc/{self._show('MainPID')}/environ").read_bytes())
        except (FileNotFoundError, ProcessLookupError):
            return {}
        variables = dict(entry.split("=", 1) for entry in content.split("\0") if "=" in entry)
        return variables if ENDPOINT in variables else {}

    def _enable(self) -> None:
        if self._module.run_command(["systemctl", "is-enabled", "--quiet", self._unit])[0]:
            self._systemctl("enable", self._unit)
            self.changed = True

    def _restart(self) -> None:
        self._systemctl("daemon-reload")
        self._systemctl("restart", "--no-block", self._unit)
        self.changed = True

    def _is_ready(self, endpoint: str) -> bool:
        try:
            self._admin.check_ready(endpoint)
        except NotYet:
            return False
        return True

    def _others(self, running: dict[str, str]) -> None:
        for member in self._admin.cluster([running[ENDPOINT]])["members"]:
            if not member.get("isLearner"):
                if not member.get("clientURLs"):
                    raise NotYet(f"the member at {member['peerURLs'][0]} has never started")
                self._admin.check_ready(member["clientURLs"][0])

    def _entry(self, endpoints: list[str]) -> dict[str, Any] | None:
        urls = [self._written["ETCD_INITIAL_ADVERTISE_PEER_URLS"]]
        members = self._admin.cluster(endpoints)["members"]
        return next((member for member in members if member["peerURLs"] == urls), None)

    def _add(self, endpoints: list[str]) -> None:
        if not self._entry(endpoints):
            url = f"--peer-urls={self._written['ETCD_INITIAL_ADVERTISE_PEER_URLS']}"
            self._admin.ctl(
                endpoints, "member", "add", self._written["ETCD_NAME"], "--learner", url
            )

    def _promote(self, endpoints: list[str]) -> None:
        entry = self._entry(endpoints)
        if entry and entry.get("isLearner"):
            self._admin.ctl(endpoints, "member", "promote", f"{entry['ID']:x}")

    def _await_health(self, is_new: Callable[[], bool]) -> None:
        counts = []

        def check() -> None:
            counts.append(int(self._show("NRestarts")))
            if counts[-1] >= min(counts) + _CRASHES:
                self._fail("exits each time that it starts")
            running = self._running()
            if not (running and is_new() and self._show("ActiveState") == "active"):
                raise NotYet(f"it is {self._show('SubState')}")
            self._admin.check_ready(running[ENDPOINT])

        self._until("is not healthy", check)

    def _until(self, complaint: str, attempt: Callable[..., None], *arguments: object) -> None:
        deadline = time.monotonic() + self._timeout_s
        while True:
            try:
                return attempt(*arguments)
            except NotYet as error:
                if time.monotonic() > deadline:
                    self._fail(f"{complaint}, after {self._timeout_s} s: {error}")
            time.sleep(0.3)

    def _fail(self, what: str) -> None:
        command = ["journalctl", "--unit", self._unit, "--lines=10", "--output=cat", "--quiet"]
        log = self._module.run_command(command)[1].splitlines()
        self._module.fail_json(f"{self._unit} {what}", changed=self.changed, log=log)


def main() -> None:
    states = ("started", "healthy", "joined", "current")
    spec = {
        "member": {"type": "dict", "required": True},
        "state": {"choices": states, "required": True},
        "endpoints": {"type": "list", "elements": "str"},
    }
    module = AnsibleModule(spec, supports_check_mode=True)
    member, state = Member(module), module.params["state"]
    if module.check_mode:
        module.exit_json(changed=state in ("started", "joined") or member.is_stale())
    getattr(member, state)()
    module.exit_json(changed=member.changed)


if __name__ == "__main__":
    main()
