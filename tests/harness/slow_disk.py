"""Makes every sync of a process slow, and leaves its other system calls alone.

Nothing can be preloaded into etcd, and a tracer would stop it at other calls and at signals too.
So a seccomp filter holds each sync until another process lets it go on: see seccomp_unotify(2).
This needs Linux 5.19.
"""

import ctypes
import fcntl
import os
import select
import socket
import struct
import sys
import time
from collections import deque

# The numbers of seccomp, fsync and fdatasync.
_CALLS = {"x86_64": (317, 74, 75), "aarch64": (277, 82, 83)}
_PR_SET_TIMERSLACK, _PR_SET_NO_NEW_PRIVS = 29, 38
_SET_MODE_FILTER = 1
# Without SPEC_ALLOW, Linux may slow the processor. With WAIT_KILLABLE_RECV, as in a real sync, no
# signal but SIGKILL ends the wait.
_SPEC_ALLOW, _NEW_LISTENER, _WAIT_KILLABLE_RECV = 4, 8, 32
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_RET_ALLOW, _RET_USER_NOTIF = 0x7FFF0000, 0x7FC00000
_NOTIF_RECV, _NOTIF_SEND, _NOTIF_BYTES, _CONTINUE = 0xC0502100, 0xC0182101, 80, 1

_libc = ctypes.CDLL(None, use_errno=True)


def slow_syncs(delay_s):
    """Put before a command, which keeps its process ID."""
    return [sys.executable, "-I", "-S", __file__, str(delay_s)]


def _hold_syncs():
    """Returns the descriptor that is told of each sync, by this process or by what it runs."""
    seccomp, fsync, fdatasync = _CALLS[os.uname().machine]
    steps = [
        (_LOAD, 0, 0, 0),  # the number of the call
        (_JUMP_IF_EQUAL, 2, 0, fsync),
        (_JUMP_IF_EQUAL, 1, 0, fdatasync),
        (_RETURN, 0, 0, _RET_ALLOW),
        (_RETURN, 0, 0, _RET_USER_NOTIF),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    _libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    flags = _SPEC_ALLOW | _NEW_LISTENER | _WAIT_KILLABLE_RECV
    listener = _libc.syscall(seccomp, _SET_MODE_FILTER, flags, program)
    if listener < 0:
        sys.exit(f"slow syncs need seccomp as in Linux 5.19: {os.strerror(ctypes.get_errno())}")
    return listener


def _release_late(listener, delay_s):
    """Syncs of different threads wait side by side. Returns when the command has ended."""
    _libc.prctl(_PR_SET_TIMERSLACK, 1, 0, 0, 0)
    poll, held = select.poll(), deque()
    poll.register(listener, select.POLLIN)
    while True:
        # select() times to the microsecond, but only poll() tells the end from a sync.
        wait_s = max(0, held[0][0] - time.monotonic()) if held else None
        try:
            if not select.select([listener], [], [], wait_s)[0]:
                answer = struct.pack("QqiI", held.popleft()[1], 0, 0, _CONTINUE)
                fcntl.ioctl(listener, _NOTIF_SEND, answer)
            elif poll.poll(0) == [(listener, select.POLLHUP)]:
                return
            else:
                notice = fcntl.ioctl(listener, _NOTIF_RECV, bytes(_NOTIF_BYTES))
                held.append((time.monotonic() + delay_s, *struct.unpack_from("Q", notice)))
        except FileNotFoundError:
            pass  # The thread was killed meanwhile.


def _run(delay_s, *command):
    ours, theirs = socket.socketpair()
    # The child is made first. If it had the filter too, the filter would never lose its last user.
    if not os.fork():
        ours.close()
        for listener in socket.recv_fds(theirs, 1, 1)[1]:
            _release_late(listener, float(delay_s))
        return
    socket.send_fds(ours, [b"."], [_hold_syncs()])
    os.execvp(command[0], command)


if __name__ == "__main__":
    _run(*sys.argv[1:])
