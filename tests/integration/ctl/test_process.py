"""What only a process meets: Ctrl-C, a hang-up, and output that cannot be written."""

import signal
import subprocess
from pathlib import Path

import pytest

from tests.harness.binaries import PETCD, clean_environment
from tests.harness.waiting import PATIENCE_S, eventually
from tests.integration.ctl.tools import OURS, finish, started, words

# It ends by itself. `timeout` would not do: a signal just after its fork ends it, not its command.
TRAP = "trap 'echo hup; exit 8' HUP; echo ready; for _ in $(seq 1200); do sleep 0.05; done"


@pytest.mark.parametrize("line", ["put k", "get k --user ann"])
def test_one_ctrl_c_ends_the_wait_for_input(nobody, line):
    with started(OURS, nobody, line) as process:
        # More than a pipe holds, so it has begun to read.
        process.stdin.write(bytes(2**18))
        process.stdin.flush()
        eventually(lambda: ") S " in Path(f"/proc/{process.pid}/stat").read_text())
        process.send_signal(signal.SIGINT)
        assert (process.wait(PATIENCE_S), process.stderr.read()) == (130, b"")


def test_a_hang_up_does_not_leave_the_command_running_without_its_lock(server, client):
    program = ("env", "--default-signal=HUP", *OURS)
    with started(program, server, "lock l -- sh -c", TRAP) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.SIGHUP)
        assert process.wait(PATIENCE_S) == 8
        assert process.stdout.readline() == b"hup\n"
    assert not client.leases()


def test_nohup_holds_for_lock_and_its_command(server, client):
    with started(("nohup", *OURS), server, "lock l -- sh -c", "kill -HUP $PPID $$") as process:
        assert finish(process).code == 0


def test_output_that_cannot_be_written_fails_in_one_line(server, client):
    for command in (
        [*OURS, *words(server, "put k v")],
        [*OURS, "--help"],
        [PETCD, "snapshot", "--help"],
    ):
        with Path("/dev/full").open("wb") as full:
            done = subprocess.run(
                command, stdout=full, stderr=subprocess.PIPE, env=clean_environment(), text=True
            )
        [complaint] = done.stderr.splitlines()
        assert done.returncode == 1
        assert complaint.endswith("cannot write the output: No space left on device")
