"""The TLS, sockets and limits of a member's listeners. The launcher and proxies use them too."""

from petcd.config.checks import security
from petcd.config.settings import Config
from petcd.config.urls import one_for_each_port
from petcd.net.limits.settings import Limits
from petcd.net.sockets import Binding
from petcd.net.tls.factory import TlsFactory
from petcd.services.rpc.watch import GRPC_OVERHEAD_BYTES


def client_binding(config: Config) -> Binding:
    """Serves the client, HTTP and metrics URLs. Raises ConfigError for a bad TLS file."""
    urls = config.listen_client_urls, config.listen_client_http_urls
    shared = {url.address for each in urls for url in set(each) - set(one_for_each_port(each))}
    tls = TlsFactory(config, security.client_side(config))
    return Binding(tls, config.socket_reuse_port, frozenset(shared))


def client_limits(config: Config) -> Limits:
    return Limits(
        max_message_bytes=config.max_request_bytes + GRPC_OVERHEAD_BYTES,
        max_concurrent_streams=config.max_concurrent_streams,
        keepalive_min_time_s=config.grpc_keepalive_min_time_s,
        keepalive_interval_s=config.grpc_keepalive_interval_s,
        keepalive_timeout_s=config.grpc_keepalive_timeout_s,
    )


def peer_binding(config: Config) -> Binding:
    return Binding(TlsFactory(config, security.peer_side(config)), config.socket_reuse_port)
