"""Certificates for tests: an authority, what it signs and what it revokes, as PEM files."""

import ipaddress
import itertools
import ssl
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

SERVER_AUTH, CLIENT_AUTH = ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH
LOOPBACK = ("127.0.0.1", "::1", "localhost")
_PEM = serialization.Encoding.PEM


@dataclass(frozen=True)
class Credentials:
    """What one party holds: whom it trusts and, unless it is anonymous, its own pair."""

    ca: Path
    cert: Path | None = None
    key: Path | None = None

    def flags(self, prefix=""):
        """A server's flags for mutual TLS. `prefix` is "" or "peer-"."""
        return {
            f"{prefix}cert-file": self.cert,
            f"{prefix}key-file": self.key,
            f"{prefix}trusted-ca-file": self.ca,
            f"{prefix}client-cert-auth": "true",
        }

    def etcdctl_args(self):
        own = [f"--cert={self.cert}", f"--key={self.key}"] if self.cert else []
        return [f"--cacert={self.ca}", *own]

    def for_grpc(self):
        files = (self.ca, self.key, self.cert)
        return grpc.ssl_channel_credentials(*(path and path.read_bytes() for path in files))

    def for_ssl(self):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.ca)
        if self.cert:
            context.load_cert_chain(self.cert, self.key)
        return context


class Authority:
    """With a `parent` it is an intermediate, and what it issues carries the chain."""

    def __init__(self, directory, name="ca", *, parent=None):
        directory.mkdir(parents=True, exist_ok=True)
        self._stems = (directory / f"{name}-{number}" for number in itertools.count())
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name(name)
        draft = _draft(self._name, self._key, days=2)
        draft = draft.add_extension(x509.BasicConstraints(ca=True, path_length=None), True)
        pem = (parent or self)._sign(draft)
        self.cert = directory / f"{name}.crt"
        self.cert.write_bytes(pem)
        self._chain = pem + parent._chain if parent else b""
        self.anonymous = parent.anonymous if parent else Credentials(self.cert)

    def issue(
        self, common_name, hosts=LOOPBACK, *, usages=(SERVER_AUTH, CLIENT_AUTH), days=1, rsa_bits=0
    ):
        """`common_name` may be None. With negative `days` it has expired."""
        key = (
            rsa.generate_private_key(65537, rsa_bits)
            if rsa_bits
            else ec.generate_private_key(ec.SECP256R1())
        )
        draft = _draft(_name(common_name), key, days)
        draft = draft.add_extension(x509.ExtendedKeyUsage(usages), False)
        if hosts:
            draft = draft.add_extension(x509.SubjectAlternativeName(map(_san, hosts)), False)
        stem = next(self._stems)
        issued = Credentials(self.anonymous.ca, Path(f"{stem}.crt"), Path(f"{stem}.key"))
        issued.cert.write_bytes(self._sign(draft) + self._chain)
        plain = serialization.NoEncryption()
        issued.key.write_bytes(key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, plain))
        return issued

    @property
    def key_pem(self):
        plain = serialization.NoEncryption()
        return self._key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, plain)

    def revoke(self, *holders, encoding=_PEM):
        """The path of this authority's revocation list, which now holds just these."""
        now = datetime.now(UTC)
        draft = x509.CertificateRevocationListBuilder(self._name, now, now + timedelta(days=1))
        for holder in holders:
            serial = x509.load_pem_x509_certificate(holder.cert.read_bytes()).serial_number
            draft = draft.add_revoked_certificate(
                x509.RevokedCertificateBuilder(serial, now).build()
            )
        path = self.cert.with_suffix(".crl")
        path.write_bytes(draft.sign(self._key, hashes.SHA256()).public_bytes(encoding))
        return path

    def _sign(self, draft):
        return draft.issuer_name(self._name).sign(self._key, hashes.SHA256()).public_bytes(_PEM)


def _name(common_name):
    own = [x509.NameAttribute(NameOID.COMMON_NAME, common_name)] if common_name else []
    return x509.Name([x509.NameAttribute(NameOID.ORGANIZATION_NAME, "tests"), *own])


def _draft(subject, key, days):
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=30),
        not_valid_after=now + timedelta(days=days),
    )


def _san(host):
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
