"""Opens the socket of a listen URL as etcd would, or says why it cannot."""

import asyncio
import errno
import os
import socket
import stat
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from petcd.config.urls import Url
from petcd.net.limits.pacing import InputPacer, PacedTransport
from petcd.net.tcp_keepalive import keep_alive
from petcd.net.tls.factory import TlsFactory
from petcd.system import resolver

_BACKLOG = 4096
_ADVICE = {
    errno.EADDRINUSE: "; stop what listens there, or choose another port",
    errno.EADDRNOTAVAIL: "; choose an address of this machine",
    errno.EACCES: "; choose a port above 1023",
}


@dataclass(frozen=True)
class Binding:
    tls: TlsFactory | None = None
    """It is used only for the URLs whose scheme asks for TLS."""

    reuse_port: bool = False

    plain_too: frozenset[str] = frozenset()
    """The addresses that are listed both with and without TLS, and so must serve both."""

    tcp_keepalive: bool = False
    """Whether the system probes idle connections, and ends those whose host has vanished."""


PLAIN = Binding()


@dataclass(frozen=True)
class Acceptor:
    url: Url
    port: int
    server: asyncio.Server

    def close(self) -> None:
        self.server.close()
        if self.url.is_unix:
            with suppress(OSError):
                os.unlink(self.url.host)


async def listen(
    url: Url,
    binding: Binding,
    accept: Callable[[], asyncio.Protocol],
    pacer: InputPacer | None = None,
) -> Acceptor:
    """Raises OSError. Without a `pacer`, input is never held back."""
    tls = binding.tls if url.is_tls else None
    if url.is_tls and not tls:
        raise OSError(errno.EINVAL, f"cannot listen on {url}: there is no certificate")
    try:
        bound = _bind_file(url.host) if url.is_unix else await _bind_port(url, binding.reuse_port)
    except OSError as error:
        code = error.errno or errno.EINVAL
        is_errno = error.errno and not isinstance(error, socket.gaierror)
        cause = os.strerror(code) if is_errno else error.strerror or str(error)
        advice = "" if url.is_unix else _ADVICE.get(code, "")
        raise OSError(code, f"cannot listen on {url.address}: {cause}{advice}") from error
    if binding.tcp_keepalive:
        keep_alive(bound)  # The accepted sockets inherit it.
    port = 0 if url.is_unix else bound.getsockname()[1]
    loop = asyncio.get_running_loop()
    create = loop.create_unix_server if url.is_unix else loop.create_server
    plain_too = url.address in binding.plain_too

    def factory() -> asyncio.Protocol:
        protocol = tls.accepting(accept(), plain_too=plain_too) if tls else accept()
        return PacedTransport(protocol, pacer) if pacer else protocol

    return Acceptor(url, port, await create(factory, sock=bound, backlog=_BACKLOG))


async def _bind_port(url: Url, reuse_port: bool) -> socket.socket:
    """As in Go, a wildcard takes both IP families, and a name its first IPv4 address if any."""
    both = url.is_wildcard and socket.has_dualstack_ipv6()
    hosts = await resolver.addresses("::" if both else url.host or "0.0.0.0")
    host = min(hosts, key=lambda host: ":" in host)
    # This asks no name server. It turns an IPv6 zone into its number.
    [(family, _, _, _, address), *_] = socket.getaddrinfo(
        host, url.port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST
    )
    return socket.create_server(
        address, family=family, backlog=_BACKLOG, reuse_port=reuse_port, dualstack_ipv6=both
    )


def _bind_file(path: str) -> socket.socket:
    if _is_abandoned(path):
        os.unlink(path)
    bound = socket.socket(socket.AF_UNIX)
    try:
        bound.bind(path)
        bound.listen(_BACKLOG)
    except OSError:
        bound.close()
        raise
    return bound


def _is_abandoned(path: str) -> bool:
    """Whether this is a socket left by a crash. One in use, or any other file, must stay."""
    if not (os.path.exists(path) and stat.S_ISSOCK(os.stat(path).st_mode)):
        return False
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        return probe.connect_ex(path) == errno.ECONNREFUSED
