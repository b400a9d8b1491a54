"""Groups the TLS options by side, client or peer, and checks that they protect something."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from petcd.config import names
from petcd.config.checks import ciphers
from petcd.config.settings import Config
from petcd.config.urls import Urls, format_urls


@dataclass(frozen=True)
class KeyFiles:
    cert_file: Path
    key_file: Path


@dataclass(frozen=True, kw_only=True)
class TlsSide:
    """The TLS settings towards clients, peers or a source. etcd calls this a `TLSInfo`."""

    name: str
    flag_prefix: str
    listen_urls: Urls
    pair: KeyFiles | None
    auto_tls: bool
    ca_file: Path | None
    cert_auth: bool
    crl_file: Path | None
    allowed_hostnames: tuple[str, ...]
    allowed_cns: tuple[str, ...] = ()
    dialling_pair: KeyFiles | None = None
    checks_address: bool = False
    #: The name that a dialled server's certificate must have. If empty, it is the dialled host.
    server_name: str = ""
    trusts_any_server: bool = False
    #: It dials gRPC servers, which expect HTTP/2 to be named in the handshake.
    asks_for_http2: bool = False

    @property
    def self_signed(self) -> bool:
        return self.auto_tls and not self.pair

    @property
    def requires_certificate(self) -> bool:
        return self.cert_auth or self.ca_file is not None


def client_side(config: Config) -> TlsSide:
    return TlsSide(
        name="client",
        flag_prefix="--",
        listen_urls=(
            *config.listen_client_urls,
            *config.listen_client_http_urls,
            *config.listen_metrics_urls,
        ),
        pair=_pair(config.cert_file, config.key_file),
        auto_tls=config.auto_tls,
        ca_file=config.trusted_ca_file,
        cert_auth=config.client_cert_auth,
        crl_file=config.client_crl_file,
        allowed_hostnames=config.client_cert_allowed_hostname,
    )


def peer_side(config: Config) -> TlsSide:
    return TlsSide(
        name="peer",
        flag_prefix="--peer-",
        listen_urls=() if config.is_proxy else config.listen_peer_urls,
        pair=_pair(config.peer_cert_file, config.peer_key_file),
        auto_tls=config.peer_auto_tls,
        ca_file=config.peer_trusted_ca_file,
        cert_auth=config.peer_client_cert_auth,
        crl_file=config.peer_crl_file,
        allowed_hostnames=config.peer_cert_allowed_hostname,
        allowed_cns=config.peer_cert_allowed_cn,
        dialling_pair=_pair(config.peer_client_cert_file, config.peer_client_key_file),
        checks_address=not config.peer_skip_client_san_verification,
        # A public CA would certify the host of whoever forged an SRV record. So without a CA of the
        # cluster's own, a peer's certificate must name the discovery domain.
        server_name="" if config.peer_trusted_ca_file else config.discovery_srv.rstrip("."),
    )


def standby_side(config: Config) -> TlsSide:
    """This side only dials: the source of a standby, or the target of a hand-back."""
    return TlsSide(
        name="standby",
        flag_prefix="--standby-",
        listen_urls=(),
        pair=_pair(config.standby_cert, config.standby_key),
        auto_tls=False,
        ca_file=config.standby_cacert,
        cert_auth=False,
        crl_file=None,
        allowed_hostnames=(),
        asks_for_http2=True,
    )


def relay_side(config: Config) -> TlsSide:
    """This side only dials: a v2 proxy, to the members' client ports.

    As in etcd, it has the client options if they name a certificate, and else the peer options.
    """
    own = _pair(config.client_cert_file, config.client_key_file) or client_side(config).pair
    peer = peer_side(config)
    ca_file = config.trusted_ca_file if own else peer.ca_file or config.trusted_ca_file
    return TlsSide(
        name="relay",
        flag_prefix="--",
        listen_urls=(),
        pair=own or peer.dialling_pair or peer.pair,
        auto_tls=False,
        ca_file=ca_file,
        cert_auth=False,
        crl_file=None,
        allowed_hostnames=(),
        trusts_any_server=config.auto_tls and not ca_file,
    )


def _pair(cert_file: Path | None, key_file: Path | None) -> KeyFiles | None:
    return KeyFiles(cert_file, key_file) if cert_file and key_file else None


def errors(config: Config) -> Iterator[str]:
    yield from protocol_errors(
        config.tls_min_version, config.tls_max_version, config.cipher_suites, "--cipher-suites"
    )
    for key, cert in (
        (config.key_file, config.cert_file),
        (config.client_key_file, config.client_cert_file),
        (config.peer_key_file, config.peer_cert_file),
        (config.peer_client_key_file, config.peer_client_cert_file),
    ):
        if bool(key) != bool(cert):
            yield f"KeyFile and CertFile must both be present[key: {key or ''}, cert: {cert or ''}]"
    if config.peer_cert_allowed_cn and config.peer_cert_allowed_hostname:
        yield (
            "AllowedCNs and AllowedHostnames are mutually exclusive "
            f"(cn={','.join(config.peer_cert_allowed_cn)}, "
            f"hostname={','.join(config.peer_cert_allowed_hostname)})"
        )
    client, peer = client_side(config), peer_side(config)
    for side in (client, peer):
        yield from _side_errors(side, is_proxy=config.is_proxy)
        if side.self_signed and not 0 < config.self_signed_cert_validity <= 1000:
            yield "--self-signed-cert-validity must be from 1 to 1000 years"
    if peer.self_signed and peer.requires_certificate:
        yield (
            "--peer-auto-tls makes certificates that no peer can verify; with "
            "--peer-trusted-ca-file or --peer-client-cert-auth, use --peer-cert-file instead"
        )


def protocol_errors(oldest: str, newest: str, suites: Sequence[str], flag: str) -> Iterator[str]:
    """Checks the TLS versions and cipher suites. `flag` is the option that set `suites`."""
    if newest and oldest > newest:
        yield f"min version ({oldest}) is greater than max version ({newest})"
    if oldest == "TLS1.3" and suites:
        yield "cipher suites cannot be configured when only TLS1.3 is enabled"
    for suite in suites:
        if suite not in ciphers.KNOWN:
            iana = {openssl: iana for iana, openssl in ciphers.TLS_1_2.items()}.get(suite)
            hint = names.nearest(iana or suite, ciphers.KNOWN)
            yield f'{flag}: unexpected TLS cipher suite "{suite}"{hint}'
    if suites and newest == "TLS1.2" and not ciphers.TLS_1_2.keys() & suites:
        yield f"{flag} names no usable suite of TLS1.2, the only version allowed"


def _side_errors(side: TlsSide, *, is_proxy: bool) -> Iterator[str]:
    flag = side.flag_prefix
    secure = tuple(url for url in side.listen_urls if url.is_tls)
    if secure and not (side.pair or side.auto_tls):
        yield (
            f"TLS key/cert ({flag}cert-file, {flag}key-file) must be provided for "
            f"{format_urls(secure)}; or set {flag}auto-tls"
        )
    filters = [
        f"--{side.name}-{stem}"
        for stem, value in (
            ("crl-file", side.crl_file),
            ("cert-allowed-cn", side.allowed_cns),
            ("cert-allowed-hostname", side.allowed_hostnames),
        )
        if value
    ]
    demands = [f"{flag}client-cert-auth"] * side.cert_auth
    # peer-trusted-ca-file is allowed without a TLS listener, because it also verifies dialled
    # peers. A cluster that is moving to TLS needs it for that first. So does a proxy's
    # trusted-ca-file verify the members.
    demands += ["--trusted-ca-file"] * bool(side.ca_file and side.name == "client" and not is_proxy)
    if side.listen_urls and not secure and (demands or filters):
        yield (
            f"{', '.join(demands + filters)} would keep nobody out, since "
            f"{format_urls(side.listen_urls)} is not TLS; listen on an https URL, or unset it"
        )
    if filters and not side.requires_certificate:
        yield (
            f"{', '.join(filters)} would keep nobody out, since no certificate is asked for; "
            f"set {flag}trusted-ca-file"
        )


def warnings(config: Config) -> Iterator[str]:
    for side in (client_side(config), peer_side(config)):
        flag = side.flag_prefix
        own = side.pair or side.dialling_pair or side.auto_tls
        # A metrics URL without TLS is usual, since the kubelet has no certificate for its probes.
        plain = set(side.listen_urls) - set(config.listen_metrics_urls)
        plain = {url for url in plain if not url.is_tls}
        if plain and (own or side.requires_certificate):
            yield (
                f"the {side.name} TLS options do not protect {', '.join(sorted(map(str, plain)))}: "
                "it is not encrypted, and asks nobody for a certificate"
            )
        secure = {url.address for url in side.listen_urls if url.is_tls}
        if side.requires_certificate and (shared := secure & {url.address for url in plain}):
            yield (
                f"{flag}client-cert-auth and {flag}trusted-ca-file keep nobody out of "
                f"{', '.join(sorted(shared))}: whoever reaches it can leave TLS out. Drop the "
                "plain URL once no client needs it"
            )
        if side.pair and side.auto_tls:
            yield f"ignoring {flag}auto-tls, since {flag}cert-file is given"
        if side.cert_auth and not side.ca_file:
            yield (
                f"{flag}client-cert-auth without {flag}trusted-ca-file lets in the holder of any "
                "certificate that this system's authorities have signed"
            )
    yield from _protocol_warnings(config)


def _protocol_warnings(config: Config) -> Iterator[str]:
    suites = set(config.cipher_suites)
    urls = (*client_side(config).listen_urls, *config.listen_peer_urls)
    tuned = suites or config.tls_max_version or config.tls_min_version != "TLS1.2"
    if tuned and not any(url.is_tls for url in urls):
        yield "the TLS versions and cipher suites protect no listener, since none is https"
    if retired := suites.intersection(ciphers.RETIRED):
        yield f"cipher-suites: {', '.join(sorted(retired))} cannot be used, being broken"
    if 0 < len(suites.intersection(ciphers.TLS_1_3)) < len(ciphers.TLS_1_3):
        yield "cipher-suites does not limit TLS 1.3: as in etcd, all three of its suites are on"
