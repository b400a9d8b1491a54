"""Makes and reads certificates, and says when one is due for renewal. It is told the time."""

import ipaddress
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

SERVER = ExtendedKeyUsageOID.SERVER_AUTH
CLIENT = ExtendedKeyUsageOID.CLIENT_AUTH

# This is long because Cluster API's Machines never get renewed Secrets.
AUTHORITY_LIFETIME = timedelta(days=3653)
# A certificate is valid from this long before it is issued, for clocks that are behind ours.
_BACKDATING = timedelta(hours=1)
_KEY_USES = (
    *("digital_signature", "content_commitment", "key_encipherment", "data_encipherment"),
    *("key_agreement", "key_cert_sign", "crl_sign", "encipher_only", "decipher_only"),
)

_Key = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey | ed25519.Ed25519PrivateKey


@dataclass(frozen=True)
class Pair:
    # Its own certificate, then those that lead towards a root.
    chain: tuple[x509.Certificate, ...]
    key: _Key = field(repr=False)

    @classmethod
    def load(cls, chain_pem: bytes, key_pem: bytes) -> Self:
        """Raises ValueError, which quotes neither."""
        chain = certificates(chain_pem, "tls.crt")
        try:
            key = serialization.load_pem_private_key(
                key_pem, password=None, unsafe_skip_rsa_key_validation=True
            )
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise ValueError("tls.key holds no unencrypted private key in PEM form") from None
        if not isinstance(key, _Key) or key.public_key() != chain[0].public_key():
            raise ValueError("tls.key is not the key of the first certificate in tls.crt")
        return cls(chain, key)

    @property
    def certificate(self) -> x509.Certificate:
        return self.chain[0]

    @property
    def key_pem(self) -> bytes:
        return self.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )


@dataclass(frozen=True)
class Profile:
    common_name: str
    usages: tuple[x509.ObjectIdentifier, ...]
    # A certificate expires with its CA if that comes first.
    lifetime: timedelta
    hosts: frozenset[str] = frozenset()


def certificates(text: bytes, what: str) -> tuple[x509.Certificate, ...]:
    try:
        return tuple(x509.load_pem_x509_certificates(text))
    except (ValueError, x509.InvalidVersion):
        raise ValueError(f"{what} holds no certificate in PEM form") from None


def pem(chain: Iterable[x509.Certificate]) -> bytes:
    return b"".join(each.public_bytes(serialization.Encoding.PEM) for each in dict.fromkeys(chain))


def new_authority(cluster: str, generation: int, now: datetime) -> Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name(
        [
            x509.NameAttribute(NameOID.COMMON_NAME, f"petcd {cluster} CA"),
            x509.NameAttribute(NameOID.SERIAL_NUMBER, str(generation)),
        ]
    )
    draft = _draft(subject, key, now, now + AUTHORITY_LIFETIME, authority=True)
    return Pair((_sign(draft, subject, key),), key)


def cross_sign(new: Pair, old: Pair, now: datetime) -> x509.Certificate:
    """Signs the new CA with the old, so that its certificates pass where the old is trusted."""
    until = new.certificate.not_valid_after_utc
    draft = _draft(new.certificate.subject, new.key, now, until, authority=True)
    return _sign(draft, old.certificate.subject, old.key)


def generation_of(authority: x509.Name) -> int:
    numbers = [str(each.value) for each in authority.get_attributes_for_oid(NameOID.SERIAL_NUMBER)]
    return next((int(each) for each in numbers if each.isdecimal()), 1)


def issue(authority: Pair, profile: Profile, now: datetime) -> Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, profile.common_name)])
    until = min(now + profile.lifetime, authority.certificate.not_valid_after_utc)
    draft = _draft(subject, key, now, until, authority=False)
    draft = draft.add_extension(x509.ExtendedKeyUsage(profile.usages), critical=False)
    if profile.hosts:
        names = x509.SubjectAlternativeName(map(_general_name, sorted(profile.hosts)))
        draft = draft.add_extension(names, critical=False)
    issuer = authority.certificate
    return Pair((_sign(draft, issuer.subject, authority.key, issuer),), key)


def still_serves(leaf: x509.Certificate, authority: Pair, profile: Profile, now: datetime) -> bool:
    """Whether `leaf` is as `issue` would make it, and has a third of its life left."""
    left = leaf.not_valid_after_utc - now
    renewable = leaf.not_valid_after_utc < authority.certificate.not_valid_after_utc
    return (
        is_issued_by(leaf, authority.certificate)
        and common_name(leaf) == profile.common_name
        and _hosts(leaf) == set(map(_general_name, profile.hosts))
        and leaf.not_valid_after_utc - leaf.not_valid_before_utc <= profile.lifetime + _BACKDATING
        and (left > profile.lifetime / 3 or not renewable)
    )


def is_issued_by(certificate: x509.Certificate, issuer: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(issuer)
    except (ValueError, TypeError, InvalidSignature):
        return False
    return True


def is_trusted(chain: tuple[x509.Certificate, ...], roots: tuple[x509.Certificate, ...]) -> bool:
    """Whether the chain leads to one of the roots, judged by its signatures alone."""
    for certificate, issuer in zip(chain, (*chain[1:], None), strict=True):
        if certificate in roots or any(is_issued_by(certificate, root) for root in roots):
            return True
        if issuer is None or not is_issued_by(certificate, issuer):
            break
    return False


def issued_at(certificate: x509.Certificate) -> datetime:
    """When the operator made one of its own certificates."""
    return certificate.not_valid_before_utc + _BACKDATING


def is_authority(certificate: x509.Certificate) -> bool:
    values = (each.value for each in certificate.extensions)
    return any(isinstance(each, x509.BasicConstraints) and each.ca for each in values)


def allows(certificate: x509.Certificate, usage: x509.ObjectIdentifier) -> bool:
    values = (each.value for each in certificate.extensions)
    return all(usage in each for each in values if isinstance(each, x509.ExtendedKeyUsage))


def covers(certificate: x509.Certificate, host: str) -> bool:
    return not _hosts(certificate).isdisjoint(
        map(_general_name, (host, f"*.{host.partition('.')[2]}"))
    )


def common_name(certificate: x509.Certificate) -> str:
    found = certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME)
    return str(found[-1].value) if found else ""


def _hosts(certificate: x509.Certificate) -> set[x509.GeneralName]:
    values = (each.value for each in certificate.extensions)
    return {name for it in values if isinstance(it, x509.SubjectAlternativeName) for name in it}


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host.lower())


def _draft(
    subject: x509.Name, key: _Key, now: datetime, until: datetime, *, authority: bool
) -> x509.CertificateBuilder:
    uses = {"digital_signature", *(("key_cert_sign", "crl_sign") if authority else ())}
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _BACKDATING)
        .not_valid_after(until)
        .add_extension(x509.BasicConstraints(ca=authority, path_length=None), critical=True)
        .add_extension(x509.KeyUsage(**{use: use in uses for use in _KEY_USES}), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _sign(
    draft: x509.CertificateBuilder, name: x509.Name, key: _Key, own: x509.Certificate | None = None
) -> x509.Certificate:
    """`own` is the signer's certificate, if another program may have chosen its key identifier."""
    values = (each.value for each in (own.extensions if own else ()))
    identifier = next(
        (each for each in values if isinstance(each, x509.SubjectKeyIdentifier)),
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
    )
    signer = x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(identifier)
    digest = None if isinstance(key, ed25519.Ed25519PrivateKey) else hashes.SHA256()
    return draft.issuer_name(name).add_extension(signer, critical=False).sign(key, digest)
