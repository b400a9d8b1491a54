"""Answers a call with a read that may take many slices."""

from collections.abc import Callable

from petcd.net.call import LONG_MESSAGE_BYTES, Call
from petcd.node.replica import Replica
from petcd.node.scheduler import Read, Scheduler
from petcd.services.guards.access import Access
from petcd.state.slices import Sliced


class LongReads:
    def __init__(self, replica: Replica, scheduler: Scheduler, access: Access) -> None:
        self._replica = replica
        self._scheduler = scheduler
        self._access = access

    def serve(self, call: Call, work: Sliced, effort: Callable[[], int]) -> None:
        """`work` gives the response without its header, and `effort` estimates all of `work`."""
        header, store = self._replica.header(), self._replica.machine.store

        def answer(parts: list[bytes]) -> None:
            if sum(map(len, parts)) < LONG_MESSAGE_BYTES:
                call.reply(b"".join([header, *parts]))
            else:
                call.send_parts([header, *parts])
                call.finish()

        user = self._access.sharing_user(call)
        scheduler = self._scheduler.share_of(user) if user else self._scheduler
        scheduler.read(Read(store, work, effort, lambda: not call.ended, answer, call.fail))
