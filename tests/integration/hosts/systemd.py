"""A real systemd that is ours alone. It needs root, and an empty cgroup below the caller's."""

import os
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.harness.waiting import eventually
from tests.integration.packaging.commands import attempt, output

_JOIN = 'echo $$ >"$0/cgroup.procs" && exec "$@"'
# Everything in the namespaces ends with pytest, however that ends.
_TIED = ("setpriv", "--pdeathsig=KILL")
_UNSHARE = ("unshare", "--cgroup", "--mount", "--pid", "--mount-proc", "--kill-child")


class Systemd:
    """Its /srv is `scratch`/srv, its units are in /srv/units, and their logs in `scratch`/log."""

    def __init__(self, scratch, first_pid):
        self.scratch = scratch
        self.enter = ("nsenter", f"--target={first_pid}", "--mount", "--pid", "--cgroup")

    def ctl(self, *arguments):
        return output(*self.enter, "systemctl", *arguments, cwd="/").strip()

    def show(self, unit, name):
        return self.ctl("show", unit, "--value", f"--property={name}")


def _own_cgroup():
    mount = output("findmnt", "--types=cgroup2", "--noheadings", "--output=TARGET", cwd="/")
    own = Path("/proc/self/cgroup").read_text().rpartition("0::")[2]
    return Path(mount.split()[0] + own.strip())


def _remove(cgroup):
    with suppress(OSError):  # It is busy until the last process is gone.
        for directory, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(directory)
    return not cgroup.exists()


@contextmanager
def running(scratch):
    cgroup = _own_cgroup() / f"petcd-test-{os.getpid()}"
    cgroup.mkdir()
    script = Path(__file__).with_suffix(".sh")
    process = subprocess.Popen(["sh", "-c", _JOIN, cgroup, *_TIED, *_UNSHARE, script, scratch])
    try:
        eventually(lambda: process.poll() is not None or (cgroup / "init.scope").exists())
        assert process.poll() is None, "systemd did not start"
        children = output("ps", "--ppid", str(process.pid), "-o", "pid=", cwd="/")
        systemd = Systemd(scratch, int(children))
        status = (*systemd.enter, "systemctl", "is-active", "multi-user.target")
        eventually(lambda: attempt(*status, cwd="/").returncode == 0)
        # As PID 1's is: a user instance expects no service of another account.
        output(*systemd.enter, "chmod", "777", "/run/systemd/notify", cwd="/")
        yield systemd
    finally:
        process.kill()
        process.wait()
        eventually(lambda: _remove(cgroup))
