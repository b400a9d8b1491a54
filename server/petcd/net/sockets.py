"""Opens the socket that a listen URL means to etcd, or says why it cannot."""

import asyncio
import errno
import os
import socket

BACKLOG = 4096
_WILDCARDS = ("", "0.0.0.0", "::")
_ADVICE = {
    errno.EADDRINUSE: "; stop what listens there, or choose another port",
    errno.EADDRNOTAVAIL: "; choose an address of this machine",
    errno.EACCES: "; choose a port above 1023",
}


async def listen(host: str, port: int) -> socket.socket:
    """As in Go, a wildcard takes both IP families, and a name its first IPv4 address if any."""
    try:
        if host in _WILDCARDS and socket.has_dualstack_ipv6():
            return socket.create_server(
                ("::", port), family=socket.AF_INET6, backlog=BACKLOG, dualstack_ipv6=True
            )
        found = await asyncio.get_running_loop().getaddrinfo(
            host or "0.0.0.0", port, type=socket.SOCK_STREAM
        )
        family, _, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        return socket.create_server(address, family=family, backlog=BACKLOG)
    except OSError as error:
        code = error.errno or errno.EINVAL
        cause = error.strerror if isinstance(error, socket.gaierror) else os.strerror(code)
        where = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        raise OSError(code, f"cannot listen on {where}: {cause}{_ADVICE.get(code, '')}") from error
