"""The example playbook under real `ansible-playbook`, for hosts that are all this machine."""

import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

from tests.harness.binaries import ROOT, clean_environment
from tests.harness.etcdctl import Etcdctl
from tests.harness.pki import Credentials
from tests.harness.ports import HOST, Port

TOOLS = ROOT / ".cache/ansible"
# Debian's own: the tests' Python may lie in a home directory, which the unit hides.
PYTHON = "/usr/bin/python3"
AWKWARD = '\'a "b" $HOME `c` \\n %i {{ 1 }} # é\nETCD_NAME="d"\\\''

# JSON's spelling of YAML's !unsafe.
AWKWARD_OPTION = {"distributed-tracing-service-name": {"__ansible_unsafe": AWKWARD}}


def tool_environment(scratch):
    """No configuration but ours, and nothing written to the home directory."""
    (scratch / "ansible.cfg").touch()
    ours = {name: text for name, text in clean_environment().items() if "ANSIBLE" not in name}
    return ours | {
        "PATH": f"{TOOLS / 'bin'}:{ours['PATH']}:/usr/sbin",
        "LC_ALL": "C.UTF-8",
        "ANSIBLE_CONFIG": str(scratch / "ansible.cfg"),
        "ANSIBLE_HOME": str(scratch / "home"),
        "ANSIBLE_REMOTE_TMP": str(scratch / "home/remote"),
        "ANSIBLE_PIPELINING": "true",
        "ANSIBLE_NOCOLOR": "true",
    }


@dataclass(frozen=True)
class Run:
    status: int
    output: str

    @property
    def changes(self):
        counts = re.findall(r" changed=(\d+)", self.output)
        assert counts, self.output
        return sum(map(int, counts))


class Inventory:
    """`variables` and `hosts` may be changed between runs. The hosts' folders are under `root`."""

    def __init__(self, scratch, root, size, *, enter=(), **variables):
        self.scratch, self.root, self._enter = scratch, Path(root), enter
        self.secrets = scratch / "secrets"
        self.hosts = {}
        self._ports = []
        self.variables = {
            "ansible_connection": "local",
            "ansible_become": False,
            "ansible_python_interpreter": PYTHON,
            "petcd_python": PYTHON,
            "petcd_address": HOST,
            "petcd_controller_dir": str(self.secrets),
            "petcd_service": "petcd-{{ inventory_hostname }}",
            "petcd_install_dir": f"{root}/opt",
            "petcd_unit_dir": f"{root}/units",
            "petcd_config_dir": f"{root}/{{{{ inventory_hostname }}}}-config",
            "petcd_data_dir": f"{root}/{{{{ inventory_hostname }}}}-data",
            **variables,
        }
        for number in range(size):
            self.add(f"h{number}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for port in self._ports:
            port.release()

    def port(self):
        self._ports.append(Port())
        return self._ports[-1].number

    def add(self, name):
        self.hosts[name] = {"petcd_client_port": self.port(), "petcd_peer_port": self.port()}

    def attempt(self, *flags, **overrides):
        """Variables given here count for this run only."""
        path, extra = self.scratch / "inventory.json", self.scratch / "extra.json"
        path.write_text(json.dumps({"petcd": {"hosts": self.hosts, "vars": self.variables}}))
        extra.write_text(json.dumps(overrides))
        command = [TOOLS / "bin/ansible-playbook", "-i", path, "-e", f"@{extra}", *flags]
        result = subprocess.run(
            [*self._enter, *command, ROOT / "ansible/site.yml"],
            env=tool_environment(self.scratch),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return Run(result.returncode, result.stdout)

    def run(self, *flags, **overrides):
        run = self.attempt(*flags, **overrides)
        assert run.status == 0, run.output[-5000:]
        return run

    def refusal(self, *flags, **overrides):
        """The output of a run that must fail before it changes anything."""
        run = self.attempt(*flags, **overrides)
        assert (run.status, run.changes) == (2, 0), run.output[-5000:]
        return run.output

    def credentials(self, stem="clients/root"):
        pair = (self.secrets / f"{stem}.{suffix}" for suffix in ("crt", "key"))
        return Credentials(self.secrets / "ca.crt", *pair)

    def etcdctl(self, *names, tls=None):
        is_tls = self.variables.get("petcd_tls", True)
        ports = (self.hosts[name]["petcd_client_port"] for name in names or self.hosts)
        urls = (f"{'https' if is_tls else 'http'}://{HOST}:{port}" for port in ports)
        tls = tls or (self.credentials() if is_tls else None)
        return Etcdctl(*(SimpleNamespace(client_url=url, tls=tls) for url in urls))
