"""The life of a v2 proxy: find the members, listen, keep the list current, stop."""

import asyncio
import json
import logging
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial
from http import HTTPStatus

from petcd.api.methods import Kind
from petcd.config import ConfigError
from petcd.config.checks import proxy, security
from petcd.config.settings import Config
from petcd.config.urls import Urls, format_urls, one_for_each_port
from petcd.member.bindings import client_binding, client_limits
from petcd.net.call import HttpRequest, HttpResponse, HttpStreamRoute, Respond, Routes
from petcd.net.http.messages import JSON
from petcd.net.http_client import Timeouts
from petcd.net.listener import Listener
from petcd.net.tls.factory import TlsFactory
from petcd.services.http.cors import OriginPolicy
from petcd.services.http.request_filter import filter_by_site
from petcd.storage.directory import DirectoryError, DirectoryLock, holds_member
from petcd.system.tasks import TaskSet
from petcd.v2_proxy.endpoints import Endpoints
from petcd.v2_proxy.member_list import MemberList
from petcd.v2_proxy.relay import Relay, RelayedRequest

# While the list is incomplete, it is read again after this long.
_RETRY_S = 1.0
# A stop waits this long for answers. A long poll takes all of it, so it is short.
_GRACE_S = 1.0

log = logging.getLogger(__name__)


async def serve(config: Config, on_serving: Callable[[], None], stop: asyncio.Event) -> None:
    """Serves until `stop` is set. Raises ConfigError if it cannot start."""
    async with AsyncExitStack() as resources:
        serving = asyncio.create_task(_serve(config, on_serving, resources))
        stopping = asyncio.create_task(stop.wait())
        await asyncio.wait((serving, stopping), return_when=asyncio.FIRST_COMPLETED)
        serving.cancel()
        stopping.cancel()
        try:
            with suppress(asyncio.CancelledError):
                await serving
        except (OSError, DirectoryError) as error:
            raise ConfigError(getattr(error, "strerror", None) or str(error)) from None


async def _serve(config: Config, on_serving: Callable[[], None], resources: AsyncExitStack) -> None:
    log.info("v2 API proxy starting")
    if holds_member(config.data_dir):
        raise ConfigError(
            f"data-dir {config.data_dir} is that of a member, and is untouched. Drop --proxy to "
            "start that member, or give the proxy a data-dir of its own"
        )
    resources.callback(DirectoryLock(config.data_dir).close)
    if proxy.admits_strangers(config):
        log.warning(
            "whoever reaches this proxy gets past the members' demand for a certificate, since it "
            "shows them its own. Listen on https with --trusted-ca-file, or on loopback alone"
        )
    timeouts = Timeouts(
        config.proxy_dial_timeout_s, config.proxy_write_timeout_s, config.proxy_read_timeout_s
    )
    members, tasks = MemberList(config, timeouts), TaskSet(_log_failure)
    tls = TlsFactory(config, security.relay_side(config))
    endpoints = Endpoints(tls, timeouts, config.proxy_failure_wait_s)
    resources.callback(endpoints.close)
    resources.push_async_callback(tasks.wait)
    resources.callback(tasks.cancel)
    listeners: dict[Listener, Routes] = {}
    resources.push_async_callback(_close, listeners)
    await _bind(config, Relay(config, endpoints, tasks), listeners)
    await members.find_peers()
    # Requests wait for the first reading, so that none is refused just for being early.
    pause_s = await _refresh(config, members, endpoints)
    for listener, routes in listeners.items():
        listener.serve(routes)
    fields = {"listen-client-urls": format_urls(config.listen_client_urls)}
    log.info("v2 proxy started listening on client requests", extra={"fields": fields})
    on_serving()
    while True:
        await asyncio.sleep(pause_s)
        pause_s = await _refresh(config, members, endpoints)


async def _bind(config: Config, relay: Relay, listeners: dict[Listener, Routes]) -> None:
    def list_endpoints(_: HttpRequest, respond: Respond) -> None:
        urls = [str(it.url) for it in relay.endpoints.in_order]
        respond(HttpResponse(HTTPStatus.OK, json.dumps({"endpoints": urls}).encode(), JSON))

    async def bind(urls: Urls, routes: Routes) -> None:
        for url in one_for_each_port(urls):
            listeners[await Listener.bind(url, client_limits(config), binding)] = routes

    binding = replace(client_binding(config), tcp_keepalive=True)
    policy = OriginPolicy.of_member(config)
    metrics = {"/metrics": relay.metrics.serve}
    relayed = HttpStreamRoute(Kind.UNARY, partial(RelayedRequest, relay))
    routes = Routes(
        http=metrics | {"/v2/config/local/proxy": list_endpoints},
        fallback=lambda _: relayed,
        request_filter=partial(filter_by_site, config, policy),
        grpc_refusal="this v2 proxy relays only HTTP; for gRPC, use `petcd grpc-proxy`",
    )
    await bind(config.listen_client_urls, routes)
    await bind(config.listen_client_http_urls, routes)
    await bind(
        config.listen_metrics_urls, Routes(http=metrics, request_filter=policy.filter_request)
    )


async def _refresh(config: Config, members: MemberList, endpoints: Endpoints) -> float:
    """Returns the time until the next. While no peer answers, the last list stays in use."""
    try:
        by_member = await members.read()
    except ConnectionError as error:
        fields = {"error": str(error)}
        log.warning("failed to get cluster from remote peers", extra={"fields": fields})
        endpoints.why_none = f"cannot read the member list: {error}"
        is_complete = False
    else:
        # A member that is starting may know of no client URL yet.
        if any(by_member):
            endpoints.replace(url for urls in by_member for url in urls)
        endpoints.why_none = "no member has a client URL yet"
        is_complete = all(by_member)
    interval_s = config.proxy_refresh_interval_s
    return interval_s if is_complete else min(interval_s, _RETRY_S)


async def _close(listeners: dict[Listener, Routes]) -> None:
    await asyncio.gather(*(listener.close(_GRACE_S) for listener in listeners))


def _log_failure(error: Exception) -> None:
    log.error("relaying a request failed", exc_info=error)
