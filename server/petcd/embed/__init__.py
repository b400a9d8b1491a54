"""An etcd server inside this process, for the length of a `with` block. See docs/embed.md."""

from petcd.embed._server import AsyncServer, Server
from petcd.embed._thread import ServerError

__all__ = ["AsyncServer", "Server", "ServerError"]
