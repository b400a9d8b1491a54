"""`petcd backup run` as a process, and the other commands of a continuous backup."""

import json
import subprocess
import urllib.request

from petcd.backup.points import parse_time
from tests.harness import forking
from tests.harness.binaries import PETCD, clean_environment
from tests.harness.ports import Port
from tests.harness.waiting import PATIENCE_S, eventually

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def attempt(*args, env=()):
    """`petcd backup ARGS...`"""
    command = [PETCD, "backup", *map(str, args)]
    return forking.run(command, env=clean_environment() | dict(env), timeout_s=4 * PATIENCE_S)


def run(*args, **options):
    result = attempt(*args, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def refusal(*args, **options):
    result = attempt(*args, **options)
    assert result.returncode in (1, 2), result.stdout + result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result.stderr


def listed(place, **options):
    return json.loads(run("list", f"--from={place}", "-w", "json", **options))


def founder_flags(member):
    names = ("name", "data-dir", "initial-cluster", "initial-advertise-peer-urls")
    return [f"--{name}={member.flags[name]}" for name in names]


def access_flags(cluster):
    tls = cluster[0].tls.etcdctl_args() if cluster[0].tls else []
    return [f"--endpoints={','.join(it.client_url for it in cluster)}", *tls]


class Backup:
    """It is not started yet. `flags` may be changed between starts."""

    def __init__(self, cluster, place, log_path, *flags, env=()):
        self.place, self.log_path, self.process = place, log_path, None
        self.flags, self.env = [*access_flags(cluster), *flags], dict(env)
        self._port = Port()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.running:
            self.kill()
        self._port.release()
        assert "Traceback" not in self.log(), self.log()

    def start(self):
        assert not self.running
        own = f"--to={self.place}", f"--listen-metrics-url={self._port.url}"
        with self.log_path.open("ab") as log:
            self.process = forking.Popen(
                [PETCD, "backup", "run", *own, *self.flags],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=clean_environment() | self.env,
            )
        return self

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def kill(self):
        self.process.kill()
        self.process.wait(PATIENCE_S)

    def stop(self):
        """SIGTERM. Returns the exit status."""
        self.process.terminate()
        return self.process.wait(PATIENCE_S)

    def log(self):
        return self.log_path.read_text() if self.process else ""

    def page(self, path):
        assert self.running, self.log()
        with _DIRECT.open(self._port.url + path, timeout=PATIENCE_S) as response:
            return response.read().decode()

    def status(self):
        return json.loads(self.page("/status"))

    def wait(self, condition, timeout_s=PATIENCE_S):
        """The first status that meets `condition`."""

        def met():
            return condition(status := self.status()) and status

        return eventually(met, despite=OSError, timeout_s=timeout_s)

    def wait_restorable(self, revision=0, unix_ms=0, **options):
        def reaches(status):
            last = status["state"] == "Following" and status["windows"][-1]["to"]
            return last and last["revision"] >= revision and parse_time(last["time"]) >= unix_ms

        return self.wait(reaches, **options)
