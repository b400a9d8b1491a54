"""What each kind of listener serves: the RPCs, and the HTTP routes and meters around them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from http import HTTPStatus

from petcd.api.methods import METHODS, Kind, Method
from petcd.net.call import HttpResponse, HttpStreamRoute, Routes
from petcd.net.meter import Meter
from petcd.net.peer.connection import Traffic
from petcd.node.node import Node
from petcd.services.http import profiles
from petcd.services.http.cors import OriginPolicy
from petcd.services.http.json_gateway.paths import PREFIXES
from petcd.services.http.json_gateway.routes import JsonGateway, not_found
from petcd.services.http.request_filter import filter_request, keep_tenants_out
from petcd.services.telemetry.metrics import scrape
from petcd.services.telemetry.metrics.member import MemberCollector
from petcd.services.telemetry.metrics.peers import PeerCollector
from petcd.services.telemetry.metrics.quotas import QuotaCollector
from petcd.services.telemetry.metrics.standby import StandbyCollector
from petcd.services.telemetry.slow_calls import SlowCalls
from petcd.standby.member import StandbyMember

_V2_IS_OFF = HttpResponse(
    HTTPStatus.NOT_FOUND, b"404 page not found: the v2 API is served only with --enable-v2\n"
)


@dataclass(frozen=True)
class ListenerRoutes:
    """The routes for listen-client-urls, listen-client-http-urls and listen-metrics-urls."""

    client: Routes
    http: Routes
    metrics: Routes
    close: Callable[[], None]
    """Call it off the loop, once the listeners have closed: it sends the last spans."""


def listener_routes(
    node: Node, standby: StandbyMember, routes: Routes, traffic: Mapping[int, Traffic]
) -> ListenerRoutes:
    config, replica, stats = node.config, node.replica, node.stats
    meters = {method: _meter(node, method) for method in METHODS.values()}
    rpcs = Routes(
        routes.unary,
        routes.streams,
        meters={method.path.encode(): meter for method, meter in meters.items()},
    )
    member = MemberCollector(config, replica, node.feed, stats)
    peers = PeerCollector(replica, node.network, stats, traffic)
    own = StandbyCollector(standby), QuotaCollector(replica, node.prefix_history)
    metrics = scrape.handler([member, peers, *own], meters, extensive=config.metrics == "extensive")
    monitoring = {**routes.http, "/metrics": metrics}
    http = dict(monitoring)
    streams: dict[str, HttpStreamRoute] = {}
    if config.enable_grpc_gateway:
        gateway = JsonGateway(config, node.runtime, rpcs)
        replica.on_tick.append(gateway.tick)
        http |= dict.fromkeys(PREFIXES, not_found)
        streams |= gateway.http_streams()
    if not config.enable_v2:
        http["/v2/"] = lambda _, respond: respond(_V2_IS_OFF)
    if config.enable_pprof:
        http |= profiles.http()
        streams |= profiles.http_streams(node.runtime)
    origin_policy = OriginPolicy.of_member(config)
    without_tenants = partial(keep_tenants_out, config, replica)
    web = Routes(
        http=http,
        http_streams=streams,
        fallback=routes.fallback,
        request_filter=partial(
            without_tenants, partial(filter_request, config, replica, origin_policy)
        ),
    )
    both = replace(web, unary=rpcs.unary, streams=rpcs.streams, meters=rpcs.meters)
    return ListenerRoutes(
        client=rpcs if config.listen_client_http_urls else both,
        http=web,
        metrics=Routes(
            http=monitoring, request_filter=partial(without_tenants, origin_policy.filter_request)
        ),
        close=_trace(node, meters) if config.enable_distributed_tracing else lambda: None,
    )


def _meter(node: Node, method: Method) -> Meter:
    meter = Meter()
    if method.kind is Kind.UNARY:
        limit_s = node.config.warning_unary_request_duration_s
        meter.observe(SlowCalls(method, node.runtime), from_s=limit_s)
    return meter


def _trace(node: Node, meters: Mapping[Method, Meter]) -> Callable[[], None]:
    from petcd.services.telemetry.tracing.spans import Spans

    spans = Spans(node.config)
    for method, meter in meters.items():
        meter.observe(spans.observer(method))
    return spans.close
