"""`petcd launch`: starts a member that has data, and makes one that has none wait for a ticket.

An empty member that decided for itself could found a second cluster, or vote under an ID whose
promises it has forgotten. This runs at every start of the container, which an init container would
not.
"""

import asyncio
import contextlib
import logging
import math
import secrets
import shutil
import time
from dataclasses import replace

from petcd import __version__
from petcd.config.report import startup_fields
from petcd.config.settings import Config
from petcd.formats.tickets import ClusterState, FormatError, Phase, Report, Ticket
from petcd.launcher import member_config, prepared
from petcd.launcher.flags import LaunchFlags, parse
from petcd.launcher.mounts import Mounts
from petcd.launcher.rejection import REJECTIONS, Rejection
from petcd.launcher.retention import Retention
from petcd.launcher.standby import report_routes, standing_by
from petcd.logs.setup import configure_logging
from petcd.member.identity import Identity
from petcd.member.inspection import Contents, DataKind, inspect, set_aside
from petcd.member.member import LocalMember
from petcd.member.restore import from_survivor
from petcd.node.errors import MemberError, Removed
from petcd.state.machine import NewerClusterError
from petcd.storage.directory import DirectoryError
from petcd.storage.protocols import SnapshotError, StorageError

TICKET_POLL_S = 0.1
RETIRED_POLL_S = 0.5
REINSPECT_S = 5.0
SET_ASIDE_POLL_S = 60.0

_DISK_ERRORS = (
    DirectoryError,
    MemberError,
    NewerClusterError,
    OSError,
    SnapshotError,
    StorageError,
)

log = logging.getLogger(__name__)


async def launch(args: list[str], stop: asyncio.Event) -> None:
    launcher = _Launcher(parse(args), stop)
    while not stop.is_set():
        # A removed member stays up to say so: exiting would only make a crash loop.
        with contextlib.suppress(Removed):
            await launcher.run_once()


class _Launcher:
    def __init__(self, flags: LaunchFlags, stop: asyncio.Event) -> None:
        self._flags = flags
        self._stop = stop
        self._report = Report(flags.pod_uid, Phase.INSPECTING)
        # Why the member last stopped, if that was because its peers refuse its data.
        self._rejection: Rejection | None = None
        self._config = member_config.write(flags, ticket=None)
        self._mounts = Mounts(flags, self._config)
        self._retention = Retention(self._config.data_dir)
        configure_logging(self._config)
        for warning in self._config.warnings:
            log.warning("%s", warning)

    async def run_once(self) -> None:
        self._report = Report(self._flags.pod_uid, Phase.INSPECTING)
        async with standing_by(self._config, lambda: self._public_report(self._current_report())):
            await self._sweep_set_aside(has_quorum=False)
            start = await self._prepare()
        if start and not self._stop.is_set():
            try:
                await self._run(*start)
            except REJECTIONS as error:
                log.error("the member has stopped", extra={"fields": {"error": str(error)}})
                self._rejection = Rejection.of(error, time.time())

    async def _prepare(self) -> tuple[Config, Identity] | None:
        """Returns the member to start, or None if the data is to be inspected again."""
        data_dir = self._config.data_dir
        contents = await self._usable_contents()
        if contents is None:
            return None
        rejection, retry_s, own = self._rejection, math.inf, contents.identity
        if contents.kind is not DataKind.MEMBER or own is None:
            self._rejection = None
        elif self._mounts.is_retired(own.cluster_id):
            self._rejection = None
            self._retention.note_retired(own.cluster_id)
            contents = replace(contents, reason="a recovery has retired its cluster")
        elif rejection is None or time.time() >= rejection.retry_s:
            return member_config.write(self._flags, ticket=None), own
        elif rejection.is_rolled_back:
            contents, retry_s = replace(contents, reason=rejection.reason), rejection.retry_s
        else:
            self._enter(Phase.CORRUPT, contents)
            await self._pause(rejection.retry_s - time.time())
            return None

        # The nonce is only in memory, so a ticket is void once the wait that it was for has ended.
        nonce = secrets.token_hex(16)
        is_empty = contents.kind is DataKind.EMPTY
        self._enter(Phase.EMPTY if is_empty else Phase.REMOVED, contents, nonce)
        fields = {"data-dir": str(data_dir), "found": self._report.phase, "reason": contents.reason}
        log.info("waiting for the operator's start ticket", extra={"fields": fields})
        ticket = await self._ticket_for(nonce, retry_s)
        if ticket is None:
            return None

        self._rejection = None
        identity = Identity(ticket.cluster_id, ticket.member_id)
        self._enter(Phase.STARTING, Contents(DataKind.MEMBER, identity))
        if ticket.state is ClusterState.RECOVERED:
            return await self._recover(contents, identity)
        if ticket.state is ClusterState.RESTORED:
            return await self._take_prepared(contents, identity, ticket.token)
        if not is_empty:
            kept = await asyncio.to_thread(set_aside, data_dir)
            log.info("set a removed member's data aside", extra={"fields": {"path": str(kept)}})
        return member_config.write(self._flags, ticket), identity

    async def _recover(self, old: Contents, own: Identity) -> tuple[Config, Identity] | None:
        flags, data_dir = self._flags, self._config.data_dir
        try:
            await asyncio.to_thread(
                from_survivor.refound, data_dir, own, flags.name, flags.peer_url
            )
        except _DISK_ERRORS as error:
            await self._report_unusable(replace(old, reason=f"cannot recover from it: {error}"))
            return None
        log.warning("formed a new cluster from this member's data")
        return member_config.write(flags, ticket=None), own

    async def _take_prepared(
        self, old: Contents, own: Identity, token: str
    ) -> tuple[Config, Identity] | None:
        data_dir = self._config.data_dir
        try:
            await asyncio.to_thread(from_survivor.adopt, data_dir, prepared.path(data_dir, token))
        except _DISK_ERRORS as error:
            await self._report_unusable(replace(old, reason=f"cannot restore in place: {error}"))
            return None
        log.warning("formed a new cluster from the data that a restore had prepared")
        return member_config.write(self._flags, ticket=None), own

    async def _usable_contents(self) -> Contents | None:
        """Inspects until the data is usable, since a lock or a full disk may be temporary."""
        while not self._stop.is_set():
            contents = await asyncio.to_thread(self._inspect)
            if contents.kind is not DataKind.CORRUPT:
                return contents
            await self._report_unusable(contents)
        return None

    def _inspect(self) -> Contents:
        try:
            from_survivor.complete(self._config.data_dir)
        except _DISK_ERRORS as error:
            return Contents(DataKind.CORRUPT, reason=f"cannot finish its recovery: {error}")
        return inspect(self._config.data_dir, self._config.wal_dir)

    async def _report_unusable(self, contents: Contents) -> None:
        if contents.reason != self._report.reason:
            fields = {"data-dir": str(self._config.data_dir), "reason": contents.reason}
            log.error("cannot use the data; leaving it untouched", extra={"fields": fields})
        self._enter(Phase.CORRUPT, contents)
        await self._pause(REINSPECT_S)

    async def _sweep_set_aside(self, *, has_quorum: bool) -> None:
        clocks_s, orders = (time.time(), time.monotonic()), self._mounts.restore_orders()
        await asyncio.to_thread(self._retention.sweep, *clocks_s, orders, has_quorum=has_quorum)
        if has_quorum:
            data_dir = self._config.data_dir
            await asyncio.to_thread(prepared.delete_unwanted, data_dir, orders, time.time())

    async def _pause(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._stop.wait(), seconds)

    def _enter(self, phase: Phase, contents: Contents, nonce: str = "") -> None:
        ids = contents.identity or Identity(cluster_id=0, member_id=0)
        self._report = Report(
            *(self._flags.pod_uid, phase, nonce, ids.cluster_id, ids.member_id, contents.reason),
            term=contents.log_end.term,
            index=contents.log_end.index,
        )

    def _current_report(self) -> Report:
        free_bytes = 0
        with contextlib.suppress(OSError):
            free_bytes = shutil.disk_usage(self._config.data_dir).free
        return replace(
            self._report,
            mounted=self._mounts.digest(),
            free_bytes=free_bytes,
            set_aside=self._retention.kept,
            prepared=prepared.complete_tokens(self._config.data_dir),
            release=__version__,
        )

    def _public_report(self, report: Report) -> Report:
        return self._rejection.shown_in(report, time.time()) if self._rejection else report

    async def _ticket_for(self, nonce: str, until_s: float) -> Ticket | None:
        seen = b""
        while not self._stop.is_set() and time.time() < until_s:
            text = await asyncio.to_thread(self._mounts.ticket)
            if text and text != seen:
                seen = text
                try:
                    ticket = Ticket.decode(text)
                except FormatError as error:
                    log.warning("ignoring the ticket file", extra={"fields": {"error": str(error)}})
                    continue
                if ticket.nonce == nonce:
                    return ticket
                log.info("ignoring a ticket for an earlier start")
            await asyncio.sleep(TICKET_POLL_S)
        return None

    async def _run(self, config: Config, identity: Identity) -> None:
        self._enter(Phase.STARTING, Contents(DataKind.MEMBER, identity))
        self._report = replace(self._report, settings=startup_fields(config))

        def report() -> Report:
            phase = Phase.RUNNING if member.serving else Phase.STARTING
            term, index = member.log_end or (0, 0)
            return replace(
                self._current_report(),
                phase=phase,
                term=term,
                index=index,
                quota_compaction=member.quota_compaction,
            )

        async def until_it_must_stop() -> None:
            while not (self._stop.is_set() or self._mounts.is_retired(identity.cluster_id)):
                await self._pause(RETIRED_POLL_S)
            leave.set()

        async def keep_sweeping() -> None:
            while True:
                await self._sweep_set_aside(has_quorum=member.has_quorum)
                await asyncio.sleep(SET_ASIDE_POLL_S)

        leave = asyncio.Event()
        # A ticket is never for an ID that has been used, so no old peer can claim this one.
        member = LocalMember(
            config,
            expected=identity,
            http_routes=report_routes(lambda: self._public_report(report())),
            claim_wait_s=0,
        )
        guard = asyncio.create_task(until_it_must_stop())
        sweeping = asyncio.create_task(keep_sweeping())
        try:
            await member.run(leave)
        finally:
            guard.cancel()
            sweeping.cancel()
