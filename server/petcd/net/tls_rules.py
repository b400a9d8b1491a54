"""What a certificate must satisfy beyond its chain: not revoked, and of an allowed name."""

import ipaddress
import ssl
from dataclasses import dataclass, field
from datetime import UTC, datetime

from cryptography import x509
from cryptography.x509.oid import NameOID

from petcd.config.urls import is_ip

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
_UNREADABLE = (ValueError, x509.InvalidVersion, x509.DuplicateExtension)


class Rejected(Exception):
    """Says why, of the other end as "it"."""


@dataclass(frozen=True)
class Rules:
    side: str
    revoked_serials: frozenset[int] = frozenset()
    allowed_cns: tuple[str, ...] = ()
    allowed_hostnames: tuple[str, ...] = ()
    # `ssl` cannot keep TLS 1.2 from resuming a session, which has the certificate but no chain.
    _revoked: set[x509.Certificate] = field(default_factory=set, compare=False)

    def admit(self, tls: ssl.SSLObject) -> x509.Certificate | None:
        """The other end's verified certificate, if one was asked for. Raises Rejected."""
        der = tls.getpeercert(binary_form=True)
        if der is None or tls.context.verify_mode != ssl.CERT_REQUIRED:
            return None
        try:
            certificate = x509.load_der_x509_certificate(der)
            if tls.session_reused:
                self._check_resumed(certificate)
            else:
                self._check_revocation(certificate, tls)
            self._check_names(common_name(certificate), Sans.of(certificate))
        except (*_UNREADABLE, x509.UnsupportedGeneralNameType) as error:
            raise Rejected(f"its certificate cannot be read: {error}") from None
        return certificate

    def _check_resumed(self, certificate: x509.Certificate) -> None:
        if certificate in self._revoked or certificate.not_valid_after_utc < datetime.now(UTC):
            raise Rejected("it resumed a session whose certificate is revoked or has expired")

    def _check_revocation(self, certificate: x509.Certificate, tls: ssl.SSLObject) -> None:
        if not self.revoked_serials:
            return
        # Public from Python 3.13 on. The last is the authority that we were told to trust.
        chain = tls._sslobj.get_verified_chain()[1:-1]  # type: ignore[attr-defined]
        between = (x509.load_pem_x509_certificate(each.public_bytes().encode()) for each in chain)
        for each in (certificate, *between):
            if each.serial_number in self.revoked_serials:
                self._revoked.add(certificate)
                raise Rejected(f"certificate serial {each.serial_number:x} revoked")

    def _check_names(self, name: str | None, sans: "Sans") -> None:
        if self.allowed_cns and name not in self.allowed_cns:
            raise Rejected(f'its CN "{name or ""}" is not one of {", ".join(self.allowed_cns)}')
        if self.allowed_hostnames and not any(map(sans.cover, self.allowed_hostnames)):
            raise Rejected(f"its SANs {sans} cover none of {', '.join(self.allowed_hostnames)}")


def common_name(certificate: x509.Certificate) -> str | None:
    found = certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME)
    return str(found[-1].value) if found else None


def canonical_address(host: str) -> Address:
    """Without its zone, and as IPv4 if a dual-stack socket has dressed it as IPv6."""
    address = ipaddress.ip_address(host.partition("%")[0])
    return getattr(address, "ipv4_mapped", None) or address


@dataclass(frozen=True)
class Sans:
    """A certificate's subject alternative names."""

    addresses: tuple[Address, ...] = ()
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, certificate: x509.Certificate) -> "Sans":
        try:
            sans = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        except x509.ExtensionNotFound:
            return cls()
        return cls(
            tuple(canonical_address(str(ip)) for ip in sans.get_values_for_type(x509.IPAddress)),
            tuple(name.lower().rstrip(".") for name in sans.get_values_for_type(x509.DNSName)),
        )

    def cover(self, host: str) -> bool:
        """As for a server's name: a wildcard stands for one label."""
        if is_ip(host):
            return canonical_address(host) in self.addresses
        name = host.lower().rstrip(".")
        return name in self.names or f"*.{name.partition('.')[2]}" in self.names

    def __str__(self) -> str:
        return f"[{', '.join(map(str, (*self.addresses, *self.names)))}]"
