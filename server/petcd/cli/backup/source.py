"""Turns etcdctl's connection flags into the dialer that the stream of revisions reads through."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from petcd.cli.console.syntax import CommandLine
from petcd.cli.ctl import access
from petcd.config import ConfigError
from petcd.config.checks.security import KeyFiles, TlsSide
from petcd.config.settings import Config
from petcd.config.urls import Url
from petcd.member.runtime import LoopRuntime
from petcd.net.tls.factory import TlsFactory
from petcd.revisions.dialer import NetworkDialer


@dataclass(frozen=True)
class SourceAccess:
    runtime: LoopRuntime
    dialer: NetworkDialer
    endpoints: tuple[str, ...]


@asynccontextmanager
async def reaching(line: CommandLine) -> AsyncIterator[SourceAccess]:
    """Raises ConfigError. It connects to nothing yet."""
    access.check_flags(line)
    flags = line.flags
    if bool(flags.cert) != bool(flags.key):
        raise ConfigError("--cert and --key go together")
    wants_tls = flags.cacert or flags.cert or flags.insecure_skip_tls_verify
    scheme = "https" if wants_tls or not flags.insecure_transport else "http"
    endpoints = await access.discover(flags) if flags.discovery_srv else flags.endpoints
    try:
        urls = [Url.parse(it if ":/" in it else f"{scheme}://{it}") for it in endpoints]
    except ValueError as error:
        raise ConfigError(f"--endpoints: {error}") from None
    for url in urls:
        if scheme == "https" and url.scheme == "http":
            raise ConfigError(
                f"{url} would be reached without TLS, despite its flags; write https://"
            )
    side = TlsSide(
        name="standby",
        flag_prefix="--",
        listen_urls=(),
        pair=KeyFiles(flags.cert, flags.key) if flags.cert else None,
        auto_tls=False,
        ca_file=flags.cacert,
        cert_auth=False,
        crl_file=None,
        allowed_hostnames=(),
        server_name="" if flags.insecure_discovery else flags.discovery_srv,
        trusts_any_server=flags.insecure_skip_tls_verify,
        asks_for_http2=True,
    )
    dialer = NetworkDialer(TlsFactory(Config(), side), access.login_of(flags))
    runtime, task = LoopRuntime(), asyncio.current_task()
    assert task

    def on_stop() -> None:
        # An exception in one of the runtime's coroutines stops it, and nothing would wake the task.
        if runtime.cause:
            task.cancel()

    runtime.on_stop.append(on_stop)
    try:
        yield SourceAccess(runtime, dialer, tuple(map(str, urls)))
    finally:
        await dialer.close()
        await runtime.close()
        if runtime.cause:
            raise runtime.cause
