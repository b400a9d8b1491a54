"""What the TLS connections of the client ports, or of the peer ports, share."""

from petcd.config.checks import ciphers
from petcd.config.checks.security import KeyFiles, TlsSide
from petcd.config.settings import Config
from petcd.net.limits.handshake_limit import TlsHandshakeQueue
from petcd.net.tls import files
from petcd.net.tls.files import KeyPair, ReloadingFiles, TrustStore
from petcd.net.tls.openssl import TlsContext
from petcd.net.tls.rechecks import CertificateRechecks


class TlsEndpoint:
    def __init__(self, config: Config, side: TlsSide) -> None:
        """Raises ConfigError for a file that cannot be used."""
        self.side = side
        self.handshakes = TlsHandshakeQueue()
        self.trust = TrustStore(
            side.ca_file, side.crl_file, side.allowed_cns, side.allowed_hostnames
        )
        self.rechecks = CertificateRechecks(self.trust.rules, between_servers=side.name != "client")
        self._config = config
        self._pair = _reloading_pair(_self_signed(config, side) if side.self_signed else side.pair)
        self._dialling_pair = _reloading_pair(side.dialling_pair) or self._pair
        self._contexts: dict[bool, tuple[KeyPair | None, TlsContext]] = {}

    def context(self, *, server: bool) -> TlsContext:
        own = self._pair if server else self._dialling_pair
        pair = own.current() if own else None
        if server not in self._contexts or self._contexts[server][0] is not pair:
            self._contexts[server] = pair, self._new_context(pair, server=server)
        return self._contexts[server][1]

    def _new_context(self, pair: KeyPair | None, *, server: bool) -> TlsContext:
        config = self._config
        suites = [ciphers.TLS_1_2[it] for it in config.cipher_suites if it in ciphers.TLS_1_2]
        oldest = "TLS1.3" if config.cipher_suites and not suites else config.tls_min_version
        context = TlsContext(
            server=server, oldest=oldest, newest=config.tls_max_version, suites=suites
        )
        if pair:
            context.use_key_pair(pair.chain, pair.key)
        if self.side.name == "client":
            context.serve_http()
        elif self.side.asks_for_http2:
            context.ask_for_http2()
        return context


def _reloading_pair(pair: KeyFiles | None) -> ReloadingFiles[KeyPair] | None:
    if pair is None:
        return None
    return ReloadingFiles("the key pair", [pair.cert_file, pair.key_file], files.key_pair)


def _self_signed(config: Config, side: TlsSide) -> KeyFiles:
    from petcd.net.tls.auto import self_signed  # It is slow to load, and few members need it.

    urls = (*side.listen_urls, *config.advertise_client_urls, *config.initial_advertise_peer_urls)
    return self_signed(
        config.data_dir / "fixtures" / side.name,
        (url.tls_name for url in urls),
        config.self_signed_cert_validity,
    )
