"""The checks on the options of a v2 proxy."""

from collections.abc import Iterator

from petcd.config.checks import security
from petcd.config.settings import Config


def errors(config: Config) -> Iterator[str]:
    for flag, value in (
        ("standby-of", config.standby_of),
        ("force-new-cluster", config.force_new_cluster),
    ):
        if config.is_proxy and value:
            yield f"--{flag} is for a member, and --proxy={config.proxy} starts none; drop one"


def warnings(config: Config) -> Iterator[str]:
    if config.client_cert_file and not (config.is_proxy or config.falls_back_to_proxy):
        yield "client-cert-file and client-key-file have no effect without proxy"


def admits_strangers(config: Config) -> bool:
    """Whether the proxy shows the members a certificate for clients that have shown it none."""
    urls = (*config.listen_client_urls, *config.listen_client_http_urls)
    asks = security.client_side(config).requires_certificate and all(it.is_tls for it in urls)
    return security.relay_side(config).pair is not None and not asks
