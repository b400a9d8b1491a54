"""Reports what a host holds of petcd, and what its member says of the cluster. Changes nothing."""

from __future__ import annotations

import json
import pwd
import socket
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.petcd_host import ENDPOINT, Admin, NotYet, read_variables

# Longer than an election, so that a healthy member is not taken for one that is down.
_PATIENCE_S = 5
_VERSION = "import ensurepip, sys; print(*sys.version_info[:2], sep='.')"


def holds_member(data_dir: str) -> bool:
    member = Path(data_dir, "member")
    return member.is_dir() and any(member.iterdir())


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def user_exists(name: str) -> bool:
    try:
        pwd.getpwnam(name)
    except KeyError:
        return False
    return True


def listens(url: str) -> bool:
    parts = urlsplit(url)
    try:
        socket.create_connection((parts.hostname, parts.port), timeout=2).close()
    except OSError:
        return False
    return True


def releases(module: AnsibleModule) -> dict[str, Any]:
    python, install_dir = module.params["python"], Path(module.params["install_dir"])
    status, version, complaint = module.run_command([python, "-c", _VERSION])
    version = version.strip()
    if status or not (3, 11) <= tuple(map(int, version.split("."))) < (3, 15):
        module.fail_json(
            f"petcd_python {python}: petcd needs Python 3.11 to 3.14 with venv (on Debian, the "
            f"package python3-venv), and found: {version or complaint.strip()}"
        )
    # An upgrade of the system's Python breaks the virtual environments of the old one.
    release = install_dir / "releases" / f"{module.params['digest']}-python{version}"
    others = release.parent.glob("*-python3.*")
    return {
        "release": release.name,
        "installed": (release / "installed").exists(),
        "is_current": (install_dir / "current").resolve() == (release / "venv").resolve(),
        "other_releases": [path.name for path in others if path != release],
    }


def data(data_dir: str, former_dir: str) -> dict[str, Any]:
    has_data = holds_member(data_dir)
    moved = Path(former_dir).resolve() != Path(data_dir).resolve()
    return {
        "has_data": has_data,
        "data_owner": user_name(Path(data_dir, "member").stat().st_uid) if has_data else None,
        "left_data": moved and holds_member(former_dir),
    }


def is_foreign(directory: Path, user: str) -> bool:
    """Whether to make it the account's, with mode 0700, would lock others out of their files."""
    if not directory.is_dir() or user_name(directory.stat().st_uid) == user:
        return False
    entries = {path.name for path in directory.iterdir()} - {"lost+found"}
    return bool(entries) and entries.isdisjoint({"member", "petcd.env"})


def directories(private_dirs: list[str], unit_dir: str, user: str) -> dict[str, Any]:
    private = [Path(text) for text in private_dirs]
    public = {Path(unit_dir), *(path.parent for path in private)}
    return {
        "missing_dirs": sorted(str(path) for path in public if not path.is_dir()),
        "foreign_dirs": [str(path) for path in private if is_foreign(path, user)],
    }


def ask(admin: Admin, endpoint: str | None) -> dict[str, Any]:
    answer = {"endpoint": endpoint, "ready": False, "cluster": None, "silence": None}
    deadline = time.monotonic() + _PATIENCE_S
    while endpoint and listens(endpoint) and time.monotonic() < deadline:
        try:
            admin.check_ready(endpoint)
            answer["ready"] = True
            answer["cluster"] = admin.cluster([endpoint])
            break
        except NotYet as error:
            answer["silence"] = str(error)
            time.sleep(0.2)
    return answer


def standby_state(admin: Admin, endpoint: str) -> str:
    try:
        status = json.loads(admin.ctl([endpoint], "standby", "status", "--write-out=json"))
    except NotYet:
        # Release 0.1.0 has no such command.
        return "NONE"
    return str(status["state"])


def main() -> None:
    texts = ("config_dir", "data_dir", "install_dir", "unit_dir", "peer_url", "user", "python")
    spec = {name: {"type": "str", "required": True} for name in (*texts, "digest")}
    spec["private_dirs"] = {"type": "list", "elements": "str", "required": True}
    spec["needs_systemd"] = spec["is_standby"] = {"type": "bool", "required": True}
    module = AnsibleModule(spec, supports_check_mode=True)
    params = module.params
    if params["needs_systemd"] and not Path("/run/systemd/system").is_dir():
        module.fail_json("systemd does not run here; petcd_manage_service=false only writes files")
    former = read_variables(params["config_dir"])
    ca = Path(params["config_dir"], "ca.crt")
    admin = Admin(params["config_dir"], params["install_dir"])
    answer = ask(admin, former.get(ENDPOINT))
    changes_role = answer["cluster"] and params["is_standby"] != ("ETCD_STANDBY_OF" in former)
    module.exit_json(
        former=former,
        standby_state=standby_state(admin, former[ENDPOINT]) if changes_role else None,
        ca=ca.read_text(errors="replace") if ca.exists() else None,
        has_user=user_exists(params["user"]),
        port_taken=not former and listens(params["peer_url"]),
        **releases(module),
        **directories(params["private_dirs"], params["unit_dir"], params["user"]),
        **data(params["data_dir"], former.get("ETCD_DATA_DIR", params["data_dir"])),
        **answer,
    )


if __name__ == "__main__":
    main()
