"""Answers a call with a read that may take many slices."""

from collections.abc import Callable

from petcd.api import errors
from petcd.net.call import LONG_MESSAGE_BYTES, Call
from petcd.node.protocols import Runtime
from petcd.node.replica import Replica
from petcd.node.scheduler import Read, Scheduler
from petcd.services.guards.access import Access
from petcd.state.slices import Sliced

# The sweeper is one for all keys, and history counts against quotas until it is swept. So a
# tenant's read may go on for only this long once its revision has been compacted.
TENANT_GRACE_S = 2.0
_NO_HISTORY = 1 << 63


class LongReads:
    def __init__(
        self, replica: Replica, scheduler: Scheduler, runtime: Runtime, access: Access
    ) -> None:
        self._replica = replica
        self._scheduler = scheduler
        self._runtime = runtime
        self._access = access
        self._tenant_reads: list[Read] = []
        # When the tenants' reads of compacted revisions will be ended, if there are any.
        self._deadline_s: float | None = None
        replica.on_tick.append(self._tick)

    def serve(
        self, call: Call, work: Sliced, effort: Callable[[], int], oldest: int = _NO_HISTORY
    ) -> None:
        """`work` gives the response without its header, and `effort` estimates all of `work`.

        `oldest` is the oldest revision that `work` needs.
        """
        header, store = self._replica.header(), self._replica.machine.store

        def answer(parts: list[bytes]) -> None:
            if sum(map(len, parts)) < LONG_MESSAGE_BYTES:
                call.reply(b"".join([header, *parts]))
            else:
                call.send_parts([header, *parts])
                call.finish()

        user = self._access.sharing_user(call)
        scheduler = self._scheduler.share_of(user) if user else self._scheduler
        read = Read(store, work, effort, lambda: not call.ended, answer, call.fail)
        is_tenant = user in self._replica.machine.auth.tenants
        if is_tenant:
            read.pin = oldest
        scheduler.read(read)
        if is_tenant and not read.ended:
            self._tenant_reads.append(read)

    def _tick(self) -> None:
        self._tenant_reads = [it for it in self._tenant_reads if not it.ended]
        overtaken = [it for it in self._tenant_reads if it.pin < it.store.compacted]
        if not overtaken:
            self._deadline_s = None
        elif self._deadline_s is None:
            self._deadline_s = self._runtime.now_s() + TENANT_GRACE_S
        elif self._runtime.now_s() >= self._deadline_s:
            self._deadline_s = None
            for read in overtaken:
                read.end()
                read.fail(errors.Compacted())
