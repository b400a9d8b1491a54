"""The checks on the discovery options. Their messages never quote what may hold a password."""

import re
from collections.abc import Iterator
from urllib.parse import SplitResult, urlsplit

from petcd.config.option import rows
from petcd.config.options import DiscoveryOptions
from petcd.config.settings import Config
from petcd.config.urls import Url

_DOMAIN = re.compile(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?")

#: A discovery option has no effect without the one named here, or else discovery-endpoints.
_NEEDS = {
    "discovery": "discovery",
    "discovery-proxy": "discovery",
    "discovery-fallback": "discovery",
    "discovery-srv": "discovery-srv",
    "discovery-srv-name": "discovery-srv",
}


def is_wanted(config: Config) -> bool:
    return bool(config.discovery or config.discovery_endpoints or config.discovery_srv)


def service_url(config: Config) -> SplitResult:
    """Returns the URL of the v2 discovery service. Raises ValueError."""
    url = _split(config.discovery)
    if not url or url.scheme not in ("http", "https") or "@" in url.netloc or not url.path[1:]:
        raise ValueError("--discovery must have the form http[s]://HOST[:PORT]/PATH/TOKEN")
    return url


def proxy_url(config: Config) -> SplitResult | None:
    """Returns the URL of the proxy to the v2 service, if one is set. Raises ValueError."""
    if not (text := config.discovery_proxy):
        return None
    url = _split(text if "://" in text else f"http://{text}")
    if not url or url.scheme != "http" or url.path[1:]:
        raise ValueError(
            "--discovery-proxy must have the form [http://][USER:PASSWORD@]HOST[:PORT]"
        )
    return url


def _split(text: str) -> SplitResult | None:
    try:
        url = urlsplit(text)
        is_whole = url.hostname and url.hostname.encode("idna") and url.port != 0
    except ValueError:
        return None
    return url if is_whole and re.fullmatch(r"[!-~]+", text) and not url.query else None


def endpoint_urls(config: Config) -> list[Url]:
    """Returns the URLs of the v3 discovery service. Raises ValueError.

    An endpoint without a scheme gets `https` if any discovery TLS option is set.
    """
    scheme = "https" if _wants_tls(config) else "http"
    texts = (it if "://" in it else f"{scheme}://{it}" for it in config.discovery_endpoints)
    if any("@" in it for it in config.discovery_endpoints):
        raise ValueError("--discovery-endpoints takes no user; set --discovery-user")
    try:
        urls = [Url.parse(text.removesuffix("/")) for text in texts]
    except ValueError as error:
        raise ValueError(f"--discovery-endpoints: {error}") from None
    if hostless := [url for url in urls if not url.host]:
        raise ValueError(f"--discovery-endpoints: {hostless[0]} has no host")
    if config.discovery_insecure_skip_tls_verify and any(it.scheme == "unixs" for it in urls):
        raise ValueError("--discovery-insecure-skip-tls-verify does not work on a Unix socket")
    return urls


def _wants_tls(config: Config) -> bool:
    files = config.discovery_cacert or config.discovery_cert
    unverified = config.discovery_insecure_skip_tls_verify
    return bool(files or unverified or not config.discovery_insecure_transport)


def errors(config: Config, has_initial_cluster: bool) -> Iterator[str]:
    services = (config.discovery, config.discovery_endpoints, config.discovery_srv)
    if has_initial_cluster + sum(map(bool, services)) > 1:
        yield (
            "multiple discovery or bootstrap flags are set. Choose one of "
            '"initial-cluster", "discovery", "discovery-endpoints" or "discovery-srv"'
        )
    for one, other in (("token", "endpoints"), ("cert", "key"), ("user", "password")):
        if bool(getattr(config, f"discovery_{one}")) != bool(getattr(config, f"discovery_{other}")):
            yield f"both --discovery-{one} and --discovery-{other} must be set"
    if config.discovery_token and config.discovery_proxy:
        yield "--discovery-proxy is for v2 discovery, and cannot be set with --discovery-token"
    if config.discovery_srv and not _DOMAIN.fullmatch(config.discovery_srv):
        yield f'--discovery-srv "{config.discovery_srv}" is not a domain, such as example.com'
    if config.discovery_endpoints and not config.discovery_request_timeout_s:
        yield "--discovery-request-timeout must be >0 (set to 0s)"
    if (config.discovery or config.discovery_endpoints) and {*",="} & {*config.name}:
        yield f'--name "{config.name}" cannot be registered for discovery: it holds "," or "="'
    try:
        if config.discovery:
            service_url(config)
        proxy_url(config)
        endpoint_urls(config)
    except ValueError as error:
        yield str(error)


def warnings(config: Config) -> Iterator[str]:
    for row in rows(DiscoveryOptions):
        needed = _NEEDS.get(row.name, "discovery-endpoints")
        is_set = getattr(config, row.field) != row.default_value
        if is_set and not getattr(config, needed.replace("-", "_")):
            yield f"{row.name} has no effect without {needed}"
    has_service = config.discovery or config.discovery_endpoints
    if has_service and config.initial_cluster_token != Config().initial_cluster_token:
        yield "initial-cluster-token has no effect: the discovery token takes its place"
    if _wants_tls(config) and (plain := [it for it in endpoint_urls(config) if not it.is_tls]):
        yield f"the discovery TLS options do not protect {', '.join(map(str, plain))}"
    if config.discovery_insecure_skip_tls_verify and config.discovery_cacert:
        yield "discovery-cacert has no effect with discovery-insecure-skip-tls-verify"
