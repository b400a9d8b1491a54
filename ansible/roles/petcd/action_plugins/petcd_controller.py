"""Runs a step of ../controller/petcd_role, with the code of the very petcd that is to be installed.

Each task has a process of its own, so the import path stays as it was for everything else.
"""

import json
import sys
from pathlib import Path
from typing import Any

from ansible.constants import DEFAULT_LOCAL_TMP
from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

_PATHS = ("package", "constraints", "controller_dir")
# These are empty if they are not set.
_OPTIONAL_PATHS = ("standby_cacert", "standby_cert", "standby_key", "standby_password_file")


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False

    def run(self, tmp: object = None, task_vars: Any = None) -> dict[str, Any]:
        if self._task.get_play().strategy.rpartition(".")[2] in ("free", "host_pinned"):
            raise AnsibleActionFail("the role petcd keeps hosts in step: use the linear strategy")
        arguments = json.loads(json.dumps(self._task.args, default=str))
        for key in arguments.keys() & {*_PATHS, *filter(arguments.get, _OPTIONAL_PATHS)}:
            path = Path(task_vars["playbook_dir"], Path(arguments[key]).expanduser())
            arguments[key] = path.resolve()
        sys.dont_write_bytecode = True
        sys.path.insert(0, str(Path(__file__).parents[1] / "controller"))
        from petcd_role import Refused, check_ansible, release

        try:
            check_ansible(task_vars["ansible_version"]["full"])
            sys.path[:0] = release.import_path(arguments["package"])
            result = self._step(task_vars, **arguments)
        except Refused as error:
            return {"failed": True, "msg": str(error)}
        for caution in result.pop("cautions", ()):
            Display().warning(caution)
        return {"changed": False, **result}

    def _step(self, variables: Any, step: str, package: Path, **arguments: Any) -> dict[str, Any]:
        from petcd_role import folder, plan, release, settings

        if step == "settings":
            settings.check_known(variables)
            constraints = arguments.pop("constraints")
            wanted = settings.Settings(**arguments).checked()
            scratch = Path(DEFAULT_LOCAL_TMP)
            files = release.prepare(package, constraints, scratch, tracing=wanted["tracing"])
            return wanted | {"release": files}
        if step == "plan":
            return plan.plan(**arguments)
        if step == "note_founded":
            return folder.note_founded(**arguments, dry=self._task.check_mode)
        from petcd_role import certificates

        return certificates.renew(**arguments, dry=self._task.check_mode)
