"""Reads this member's certificates and the source's HTTP side, for the checks of a promotion.

`cryptography` is slow to load and most members never get here, so TLS is imported where it is used.
"""

import time
from typing import TYPE_CHECKING

from petcd.config import ConfigError
from petcd.config.checks import security
from petcd.config.settings import Config
from petcd.config.urls import Url
from petcd.revisions.errors import Unreachable
from petcd.standby.inspector import Certificates
from petcd.system import resolver
from petcd.system.coroutines import Future
from petcd.system.tasks import TaskSet

if TYPE_CHECKING:
    from petcd.net.tls.client import ClientTls
    from petcd.net.x509.certificate import Certificate

_METRICS_TIMEOUT_S = 3.0


class SourceInspector:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._tasks = TaskSet()

    async def close(self) -> None:
        self._tasks.cancel()
        await self._tasks.wait()

    def _source_tls(self) -> "ClientTls":
        from petcd.net.tls.client import ClientTls

        config = self._config
        files = config.standby_cacert, config.standby_cert, config.standby_key
        return ClientTls("--standby-", *files, skip_verify=False)

    def certificates(self) -> Certificates:
        from petcd.net.tls.files import TrustStore
        from petcd.net.x509 import chains
        from petcd.net.x509.alerts import Rejected

        config, now_s = self._config, time.time()
        side = security.client_side(config)
        server, client = _chain(side.pair), _chain(security.standby_side(config).pair)
        server_refusal = client_refusal = ""
        try:
            if server:
                trusted = self._source_tls().trust.rules().trusted
                server = [*chains.verify(server, trusted, chains.ExtendedUsage.SERVER, now_s)]
        except Rejected as error:
            server_refusal = str(error)
        try:
            if client and side.requires_certificate:
                trust = TrustStore(side.ca_file, side.crl_file, (), side.allowed_hostnames)
                client = [*trust.rules().check(client, None, now_s)]
        except Rejected as error:
            client_refusal = str(error)
        hosts = sorted({it.tls_name for it in config.advertise_client_urls if it.is_tls})
        return Certificates(
            server_refusal,
            client_refusal,
            str(server[0].sans) if server else "",
            tuple(it for it in hosts if server and not server[0].sans.cover(it)),
            {
                option: min(it.not_after_s for it in chain)
                for option, chain in (("--cert-file", server), ("--standby-cert", client))
                if chain
            },
        )

    def metrics(self, endpoint: str, page: Future[str]) -> None:
        def get() -> bytes:
            from petcd.net import metrics_page

            url = Url.parse(endpoint)
            return metrics_page.get(url, self._source_tls().current() if url.is_tls else None)

        async def run() -> None:
            try:
                content = await resolver.shared_within(_METRICS_TIMEOUT_S, (self, endpoint), get)
            except (OSError, ValueError, ConfigError) as error:
                page.fail(Unreachable(str(error)))
            else:
                page.reply(content.decode(errors="replace"))

        self._tasks.start(run())

    def v2_notice(self, endpoint: str, copied: bytes | None, notice: Future[str]) -> None:
        from petcd.v2_copy import source

        async def run() -> None:
            config = self._config
            try:
                tls = source.tls_for(config.standby_cacert, config.standby_cert, config.standby_key)
                notice.reply(await source.notice_of(Url.parse(endpoint), tls, copied) or "")
            except (OSError, ValueError, ConfigError) as error:
                notice.fail(Unreachable(str(error)))

        self._tasks.start(run())


def _chain(pair: security.KeyFiles | None) -> "list[Certificate]":
    from petcd.net.tls import files
    from petcd.net.x509.certificate import parse

    def read(chain_file: bytes, key_file: bytes) -> "list[Certificate]":
        return [parse(it) for it in files.key_pair(chain_file, key_file).chain]

    if not pair:
        return []
    return files.ReloadingFiles("the key pair", [pair.cert_file, pair.key_file], read).current()
