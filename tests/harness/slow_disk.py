"""Makes every sync of a process slow. strace does it, since nothing can be preloaded into etcd."""

from tests.harness.binaries import ROOT

STRACE = ROOT / ".cache/strace/bin/strace"
_SYNCS = "fsync,fdatasync"


def slow_syncs(delay_s):
    """Put before a command, which keeps its process ID. Its other system calls are not stopped."""
    return [
        *("env", f"LD_LIBRARY_PATH={STRACE.parents[1] / 'lib'}", STRACE, "--env=LD_LIBRARY_PATH"),
        *("--daemonize", "--follow-forks", "--seccomp-bpf", "--output=/dev/null", "--quiet=all"),
        *(f"--trace={_SYNCS}", f"--inject={_SYNCS}:delay_exit={round(delay_s * 1e6)}"),
    ]
