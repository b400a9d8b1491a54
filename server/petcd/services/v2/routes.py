"""Says which handler serves which path under /v2/."""

import posixpath
from functools import partial
from http import HTTPStatus
from urllib.parse import quote

from petcd.api.methods import Kind
from petcd.net.call import HttpRequest, HttpStreamRoute
from petcd.node.scheduler import JobQueue
from petcd.services.v2 import form, members
from petcd.services.v2.errors import HttpError
from petcd.services.v2.exchange import Exchange, Handler
from petcd.services.v2.expiry import Expiry
from petcd.services.v2.keys import Keys
from petcd.services.v2.session import Backend
from petcd.services.v2.stats import Stats, StoreCounts
from petcd.state.watch.feed import WatchFeed

_NO_AUTH = (
    "petcd has no /v2/auth and no guest role. Users and roles are v3's, and cover v2 keys too: "
    "grant the prefix /_v2/DIRECTORY/"
)


class V2Routes:
    def __init__(
        self, backend: Backend, feed: WatchFeed, jobs: JobQueue, name: str, timeout_s: float
    ) -> None:
        self._backend = backend
        counts = StoreCounts()
        Expiry(backend, feed, jobs, counts)
        keys, stats = Keys(backend, counts, timeout_s), Stats(backend, name, counts)
        # A path that ends in a slash stands for itself without the slash, and for all below it.
        self._handlers: dict[str, tuple[Handler, tuple[str, ...]]] = {
            f"{form.PATH}/": (keys.serve, ("HEAD", "GET", "PUT", "POST", "DELETE")),
            f"{members.PATH}/": (members.serve, ("GET", "POST", "DELETE", "PUT")),
            "/v2/machines": (members.serve_machines, ("GET", "HEAD")),
            **dict.fromkeys(stats.pages, (stats.serve, ("GET",))),
            "/v2/auth/": (_refuse_auth, ("GET", "PUT", "DELETE")),
        }

    def find(self, request: HttpRequest) -> HttpStreamRoute | None:
        path = request.path
        if not path.startswith("/v2/"):
            return None
        if posixpath.normpath(path) != path.removesuffix("/"):
            return self._route(_redirect)
        found = self._handlers.get(path) or self._handlers.get(f"/v2/{path.split('/')[2]}/")
        if found is None:
            return None
        handler, methods = found
        if request.method not in methods:
            return self._route(partial(_refuse_method, methods))
        return self._route(handler, Kind.SERVER_STREAM if form.is_wait(request) else Kind.UNARY)

    def _route(self, handler: Handler, kind: Kind = Kind.UNARY) -> HttpStreamRoute:
        return HttpStreamRoute(kind, partial(Exchange, self._backend, handler))


async def _redirect(exchange: Exchange) -> None:
    request = exchange.request
    path = posixpath.normpath(request.path).removesuffix("/")
    _, mark, query = request.target.decode(errors="replace").partition("?")
    slash = "/" if request.path.endswith("/") or not path else ""
    exchange.headers["Location"] = quote(path) + slash + mark + query
    exchange.respond(HTTPStatus.MOVED_PERMANENTLY, content_type="text/plain; charset=utf-8")


async def _refuse_method(allowed: tuple[str, ...], exchange: Exchange) -> None:
    exchange.headers["Allow"] = ",".join(allowed)
    text = "text/plain; charset=utf-8"
    exchange.respond(HTTPStatus.METHOD_NOT_ALLOWED, b"Method Not Allowed\n", text)


async def _refuse_auth(_: Exchange) -> None:
    raise HttpError(HTTPStatus.NOT_IMPLEMENTED, _NO_AUTH)
