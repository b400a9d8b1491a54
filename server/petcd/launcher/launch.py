"""`petcd launch`: starts a member that has data, and makes one that has none wait for a ticket.

An empty member that decided for itself could found a second cluster, or vote under an ID whose
promises it has forgotten. This runs at every start of the container, which an init container would
not.
"""

import asyncio
import contextlib
import logging
import secrets
from dataclasses import replace

from petcd.api.tickets import FormatError, Phase, Report, Ticket
from petcd.config import logs
from petcd.config.report import startup_fields
from petcd.config.settings import Config
from petcd.launcher import command, member_config
from petcd.launcher.standby import report_routes, standing_by
from petcd.member.inspection import Contents, Identity, Kind, inspect, set_aside
from petcd.member.member import Member, Removed

TICKET_POLL_S = 0.1
REINSPECT_S = 5.0

_PHASES = {Kind.EMPTY: Phase.EMPTY, Kind.REMOVED: Phase.REMOVED}

log = logging.getLogger(__name__)


async def launch(args: list[str], stop: asyncio.Event) -> None:
    launcher = _Launcher(command.parse(args), stop)
    while not stop.is_set():
        # A removed member stays up to say so: exiting would only make a crash loop.
        with contextlib.suppress(Removed):
            await launcher.run_once()


class _Launcher:
    def __init__(self, launch: command.Launch, stop: asyncio.Event) -> None:
        self._launch = launch
        self._stop = stop
        self._report = Report(launch.pod_uid, Phase.INSPECTING)
        self._config = member_config.write(launch, ticket=None)
        logs.configure(self._config)
        for warning in self._config.warnings:
            log.warning("%s", warning)

    async def run_once(self) -> None:
        self._report = Report(self._launch.pod_uid, Phase.INSPECTING)
        async with standing_by(self._config, lambda: self._report):
            start = await self._prepare()
        if start and not self._stop.is_set():
            await self._run(*start)

    async def _prepare(self) -> tuple[Config, Identity] | None:
        """What to start, or None if told to stop first."""
        data_dir = self._config.data_dir
        contents = await self._inspect()
        if contents is None:
            return None
        if contents.kind is Kind.MEMBER:
            assert contents.identity is not None
            return member_config.write(self._launch, ticket=None), contents.identity

        # Held only in memory, so no ticket outlives the wait that it was issued for.
        nonce = secrets.token_hex(16)
        self._enter(_PHASES[contents.kind], contents.identity, nonce, contents.reason)
        fields = {"data-dir": str(data_dir), "found": self._report.phase, "reason": contents.reason}
        log.info("waiting for the operator's start ticket", extra={"fields": fields})
        ticket = await self._ticket_for(nonce)
        if ticket is None:
            return None

        identity = Identity(ticket.cluster_id, ticket.member_id)
        self._enter(Phase.STARTING, identity)
        if contents.kind is Kind.REMOVED:
            kept = await asyncio.to_thread(set_aside, data_dir)
            log.info("set a removed member's data aside", extra={"fields": {"path": str(kept)}})
        return member_config.write(self._launch, ticket), identity

    async def _inspect(self) -> Contents | None:
        """Unusable data is looked at again: the cause may be a lock, a full disk or permissions."""
        while not self._stop.is_set():
            contents = await asyncio.to_thread(inspect, self._config.data_dir, self._config.wal_dir)
            if contents.kind is not Kind.CORRUPT:
                return contents
            if contents.reason != self._report.reason:
                fields = {"data-dir": str(self._config.data_dir), "reason": contents.reason}
                log.error("cannot use the data; leaving it untouched", extra={"fields": fields})
            self._enter(Phase.CORRUPT, contents.identity, reason=contents.reason)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._stop.wait(), REINSPECT_S)
        return None

    def _enter(
        self, phase: Phase, identity: Identity | None, nonce: str = "", reason: str = ""
    ) -> None:
        ids = identity or Identity(cluster_id=0, member_id=0)
        self._report = Report(
            self._launch.pod_uid, phase, nonce, ids.cluster_id, ids.member_id, reason
        )

    async def _ticket_for(self, nonce: str) -> Ticket | None:
        seen = b""
        while not self._stop.is_set():
            text = await asyncio.to_thread(self._read_ticket_file)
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

    def _read_ticket_file(self) -> bytes:
        try:
            return self._launch.ticket_file.read_bytes().strip()
        except FileNotFoundError:
            return b""

    async def _run(self, config: Config, identity: Identity) -> None:
        self._enter(Phase.STARTING, identity)
        starting = replace(self._report, settings=startup_fields(config))

        def report() -> Report:
            return replace(starting, phase=Phase.RUNNING) if member.serving else starting

        member = Member(config, expected=identity, http_routes=report_routes(report))
        await member.run(self._stop)
