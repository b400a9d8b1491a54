"""`petcd backup run`: a daemon, which logs as a member does."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

from petcd.backup.archive import Archive
from petcd.backup.writing.job import Job
from petcd.backup.writing.monitoring import Monitoring
from petcd.backup.writing.settings import Settings
from petcd.cli.backup.places import archive_of
from petcd.cli.backup.source import reaching
from petcd.cli.console.syntax import CommandLine
from petcd.cli.daemon import process, systemd
from petcd.config import ConfigError
from petcd.config.settings import Config
from petcd.config.urls import Url
from petcd.logs.setup import configure_logging
from petcd.net.call import Routes
from petcd.net.limits.settings import Limits
from petcd.net.listener import Listener
from petcd.net.tls.files import ReloadingFiles, key_pair

log = logging.getLogger(__name__)


def run(line: CommandLine) -> None:
    flags = line.flags
    if flags.interval < 0 or flags.retention < 0:
        raise ConfigError("--interval and --retention must be above 0")
    if flags.listen_metrics_url and flags.listen_metrics_url.is_tls:
        raise ConfigError("--listen-metrics-url serves no TLS; write http://")
    archive, ca = archive_of(line), _ca(line)
    configure_logging(Config())
    process.run(partial(_serve, line, archive, ca))


def _ca(line: CommandLine) -> Callable[[], bytes] | None:
    certificates, key = line.flags.include_ca_cert, line.flags.include_ca_key
    if not (certificates or key):
        return None
    if not (certificates and key):
        raise ConfigError("--include-ca-cert and --include-ca-key go together")
    if not line.flags.recipient:
        raise ConfigError(
            "--include-ca-key needs --recipient: a CA's key is never kept in the clear"
        )
    return ReloadingFiles("the CA", [*map(Path, certificates), key], _ca_bundle).current


def _ca_bundle(*files: bytes) -> bytes:
    *certificates, key = files
    return b"".join(key_pair(b"\n".join(certificates), key).as_pem())


async def _serve(
    line: CommandLine, archive: Archive, ca: Callable[[], bytes] | None, stop: asyncio.Event
) -> None:
    flags = line.flags
    async with AsyncExitStack() as stack:
        source = await stack.enter_async_context(reaching(line))
        settings = Settings(
            endpoints=source.endpoints,
            retention_s=flags.retention,
            interval_s=flags.interval,
            ca=ca,
        )
        job = Job(source.runtime, source.dialer, archive, settings)
        if flags.listen_metrics_url:
            stack.push_async_callback((await _listen(flags.listen_metrics_url, job)).close)
        systemd.notify_ready()
        running, stopped = asyncio.create_task(job.run()), asyncio.create_task(stop.wait())
        try:
            await asyncio.wait((running, stopped), return_when=asyncio.FIRST_COMPLETED)
            await (running if running.done() else job.finish())
        finally:
            running.cancel()
            stopped.cancel()
            await asyncio.wait((running, stopped))
        tail = job.status.tail
        fields = {"revision": tail.end.revision, "pin": str(tail.pin)} if tail else {}
        log.info("stopped the backup", extra={"fields": fields})


async def _listen(url: Url, job: Job) -> Listener:
    try:
        listener = await Listener.bind(url, Limits())
    except OSError as error:
        raise ConfigError(f"--listen-metrics-url: {error.strerror or error}") from None
    listener.serve(Routes(http=Monitoring(job.status).routes()))
    return listener
