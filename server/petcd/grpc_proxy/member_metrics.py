"""Fetches a member's /metrics, with the TLS settings of the proxy's calls."""

from petcd.config.urls import Url
from petcd.grpc_proxy.upstream.dialer import UpstreamDialer
from petcd.net import metrics_page
from petcd.system import resolver


async def fetch(dialer: UpstreamDialer, endpoint: str) -> bytes:
    """Scrapes that come together share one request. Raises OSError."""
    if "://" not in endpoint:
        endpoint = f"{'https' if dialer.settings.dials_tls else 'http'}://{endpoint}"
    try:
        url = Url.parse(endpoint.removesuffix("/"))
    except ValueError as error:
        raise OSError(f"{type(error).__name__}: {error}") from None
    tls = dialer.tls.current() if url.is_tls or dialer.settings.dials_tls else None
    return await resolver.shared(("metrics", endpoint), lambda: metrics_page.get(url, tls))
