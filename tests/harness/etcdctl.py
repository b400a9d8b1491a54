"""etcd's own command-line client, unmodified."""

import json
import subprocess

from tests.harness.binaries import ETCDCTL, clean_environment
from tests.harness.waiting import PATIENCE_S


class Etcdctl:
    def __init__(self, *members, tls=None):
        endpoints = ",".join(member.client_url for member in members)
        self._command = [ETCDCTL, f"--endpoints={endpoints}", f"--command-timeout={PATIENCE_S}s"]
        if tls := tls or members[0].tls:
            self._command += tls.etcdctl_args()

    def popen(self, *args):
        """For commands that do not end by themselves."""
        return subprocess.Popen(
            [*self._command, *map(str, args)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=clean_environment(),
        )

    def attempt(self, *args, stdin=""):
        with self.popen(*args) as process:
            try:
                stdout, stderr = process.communicate(stdin, timeout=2 * PATIENCE_S)
            finally:
                process.kill()
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def __call__(self, *args, stdin=""):
        """The output of a command that must succeed."""
        result = self.attempt(*args, stdin=stdin)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def json(self, *args):
        return json.loads(self(*args, "--write-out=json"))
