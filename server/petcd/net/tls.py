"""One side's TLS settings, turned into a layer for each connection with the files as they are."""

import asyncio
import ssl
from typing import TYPE_CHECKING

from petcd.config import ciphers
from petcd.config.security import Pair, Side
from petcd.config.settings import Config
from petcd.net import tls_files
from petcd.net.tls_files import Watched

# These need a cryptography library that is slow to load, so each is imported where it is used.
if TYPE_CHECKING:
    from petcd.net.tls_rules import Rules

_VERSIONS = {
    "TLS1.2": ssl.TLSVersion.TLSv1_2,
    "TLS1.3": ssl.TLSVersion.TLSv1_3,
    "": ssl.TLSVersion.MAXIMUM_SUPPORTED,
}

_PairPem = tuple[bytes, bytes]


class Tls:
    def __init__(self, config: Config, side: Side) -> None:
        """Raises ConfigError for a file that cannot be used."""
        self._config = config
        self._side = side
        pair = side.pair
        if side.self_signed:
            from petcd.net.tls_auto import self_signed

            urls = (*side.listen_urls, *config.advertise_client_urls)
            urls += config.initial_advertise_peer_urls
            pair = self_signed(
                config.data_dir / "fixtures" / side.name,
                (url.tls_name for url in urls),
                config.self_signed_cert_validity,
            )
        self._pair = _watch_pair(pair)
        self._dialling_pair = _watch_pair(side.dialling_pair) or self._pair
        self._authorities = side.ca_file and Watched(
            "the CA file", [side.ca_file], tls_files.checked_authorities
        )
        self._revoked = side.crl_file and Watched(
            "the CRL file", [side.crl_file], tls_files.revoked_serials
        )
        self._built: dict[bool, tuple[object, tuple[ssl.SSLContext, Rules]]] = {}

    def accepting(self, protocol: asyncio.Protocol) -> asyncio.Protocol:
        from petcd.net.tls_address import check_address
        from petcd.net.tls_layer import TlsLayer

        check = check_address if self._side.checks_address else None
        return TlsLayer(protocol, *self._current(server=True), check_address=check)

    def dialling(self, protocol: asyncio.Protocol, host: str) -> asyncio.Protocol:
        from petcd.net.tls_layer import TlsLayer

        name = self._side.server_name or host
        return TlsLayer(protocol, *self._current(server=False), dialled_host=name)

    def _current(self, *, server: bool) -> tuple[ssl.SSLContext, "Rules"]:
        from petcd.net.tls_rules import Rules

        side, own = self._side, self._pair if server else self._dialling_pair
        pair = own.current() if own else None
        authorities = self._authorities.current() if self._authorities else None
        revoked = self._revoked.current() if self._revoked else frozenset()
        # Any change makes a new context, which knows none of the sessions that could be resumed.
        files = (pair, authorities, revoked)
        if server not in self._built or self._built[server][0] != files:
            rules = Rules(side.name, revoked, side.allowed_cns, side.allowed_hostnames)
            self._built[server] = (files, (self._build(pair, authorities, server=server), rules))
        return self._built[server][1]

    def _build(
        self, pair: _PairPem | None, authorities: bytes | None, *, server: bool
    ) -> ssl.SSLContext:
        side = self._side
        context = _bare_context(self._config, server=server)
        if pair:
            tls_files.load_pair(context, *pair)
        if side.requires_certificate if server else not side.self_signed:
            context.verify_mode = ssl.CERT_REQUIRED
            if authorities:
                tls_files.load_authorities(context, authorities)
            else:
                context.set_default_verify_paths()
        else:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if side.name == "client":
            context.set_alpn_protocols(["h2", "http/1.1"])
        return context


def _watch_pair(pair: Pair | None) -> Watched[_PairPem] | None:
    if pair is None:
        return None
    return Watched("the key pair", [pair.cert_file, pair.key_file], tls_files.checked_pair)


def _bare_context(config: Config, *, server: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = _VERSIONS[config.tls_min_version]
    context.maximum_version = _VERSIONS[config.tls_max_version]
    if suites := [ciphers.TLS_1_2[it] for it in config.cipher_suites if it in ciphers.TLS_1_2]:
        context.set_ciphers(":".join(suites))
    elif config.cipher_suites:
        context.minimum_version = ssl.TLSVersion.TLSv1_3
    # As in Go: any certificate of the CA file is an anchor, and only SANs name a host.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    # Connections are long-lived, so tickets would save little, and they bypass the chain's checks.
    context.options |= ssl.OP_NO_RENEGOTIATION | ssl.OP_NO_TICKET
    if server:
        context.num_tickets = 0
    return context
