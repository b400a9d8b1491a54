"""Opens real connections to a source, with the TLS files and the password as they are now."""

import asyncio
import socket
from weakref import WeakSet

from petcd.config.checks import security, standby
from petcd.config.settings import Config
from petcd.config.urls import Url
from petcd.net import dialling
from petcd.net.http2.client import GrpcClient
from petcd.net.tls.factory import TlsFactory
from petcd.revisions.errors import Unreachable
from petcd.revisions.link import Link
from petcd.system.coroutines import Future
from petcd.system.tasks import TaskSet

# macOS lacks the first of these options.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 2, "TCP_KEEPCNT": 4}


def _probe_while_idle(transport: asyncio.Transport) -> None:
    """A firewall or a NAT forgets a connection that is idle, and tells neither end.

    The watch on a quiet source is such a one. Its silence would be taken for a gap in the source's
    revisions, which costs a new snapshot.
    """
    sock = transport.get_extra_info("socket")
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEP_ALIVE.items():
        if option := getattr(socket, name, None):
            sock.setsockopt(socket.IPPROTO_TCP, option, value)


class NetworkDialer:
    def __init__(self, tls: TlsFactory, login: tuple[str, str] | None = None) -> None:
        self._tls = tls
        self._login = login
        self._tasks = TaskSet()
        self._clients: WeakSet[GrpcClient] = WeakSet()

    def credentials(self) -> tuple[str, str] | None:
        return self._login

    def dial(self, endpoint: str, linked: Future[Link]) -> None:
        async def run() -> None:
            try:
                client = await self._connect(Url.parse(endpoint))
            except (OSError, ValueError) as error:
                linked.fail(Unreachable(str(error) or "no connection was made in time"))
                return
            self._clients.add(client)
            if linked.done:
                client.abort()
            linked.reply(client)

        self._tasks.start(run())

    async def _connect(self, url: Url) -> GrpcClient:
        authority = "localhost" if url.is_unix else url.address
        client = GrpcClient("https" if url.is_tls else "http", authority)
        transport = await dialling.connect(client, url, await dialling.look_up(url), self._tls)
        if not (url.is_unix or transport.is_closing()):
            _probe_while_idle(transport)
        return client

    async def close(self) -> None:
        self._tasks.cancel()
        await self._tasks.wait()
        for client in list(self._clients):
            client.abort()


class SourceDialer(NetworkDialer):
    """A standby's, which goes by its options."""

    def __init__(self, config: Config) -> None:
        """Raises ConfigError for a TLS file that cannot be used."""
        super().__init__(TlsFactory(config, security.standby_side(config)))
        self._config = config

    def credentials(self) -> tuple[str, str] | None:
        path = self._config.standby_password_file
        try:
            return (self._config.standby_user, standby.read_password(path)) if path else None
        except ValueError as error:
            raise Unreachable(str(error)) from None

    async def _connect(self, url: Url) -> GrpcClient:
        # The endpoints may come from the log, where a member with other settings has put them.
        for error in standby.endpoint_errors(self._config, [url]):
            raise ValueError(error)
        return await super()._connect(url)
