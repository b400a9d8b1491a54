"""Writes certificates field by field, since libraries refuse to make the odd ones."""

import functools
import ipaddress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa

from petcd.net.x509 import pem

DER = serialization.Encoding.DER
NULL = b"\x05\x00"
UTF8, PRINTABLE, TELETEX, IA5, UNIVERSAL, BMP = 0x0C, 0x13, 0x14, 0x16, 0x1C, 0x1E
KEY_ID, KEY_USAGE, SANS, BASIC, NAME_CONSTRAINTS = (f"2.5.29.{n}" for n in (14, 15, 17, 19, 30))
POLICIES, MAPPINGS, ISSUER_KEY_ID, POLICY_LIMITS = (f"2.5.29.{n}" for n in (32, 33, 35, 36))
USAGES, INHIBIT_ANY = "2.5.29.37", "2.5.29.54"
SERVER, CLIENT, ANY_USAGE = "1.3.6.1.5.5.7.3.1", "1.3.6.1.5.5.7.3.2", "2.5.29.37.0"
SIGNATURE, KEY_ENCIPHERMENT, KEY_AGREEMENT, CERT_SIGN = 0x80, 0x20, 0x08, 0x04

# The hash, and the last parts of its identifiers with RSA, with ECDSA and by itself.
_HASHES = {
    "md5": (hashes.MD5(), "4", None, None),
    "sha1": (hashes.SHA1(), "5", "1", None),
    "sha224": (hashes.SHA224(), "14", "3.1", "4"),
    "sha256": (hashes.SHA256(), "11", "3.2", "1"),
    "sha384": (hashes.SHA384(), "12", "3.3", "2"),
    "sha512": (hashes.SHA512(), "13", "3.4", "3"),
}


def tlv(tag, *parts):
    content = b"".join(parts)
    size = len(content).to_bytes((len(content).bit_length() + 7) // 8 or 1)
    return bytes([tag, *([0x80 + len(size)] if len(content) > 0x7F else [])]) + size + content


def sequence(*parts):
    return tlv(0x30, *parts)


def integer(value, tag=0x02):
    return tlv(tag, value.to_bytes(max(value, ~value).bit_length() // 8 + 1, signed=True))


def oid(dotted):
    first, second, *rest = map(int, dotted.split("."))
    encoded = []
    for arc in (40 * first + second, *rest):
        shifts = range(7 * (max(arc.bit_length() - 1, 0) // 7), -1, -7)
        encoded += [arc >> shift & 0x7F | (0x80 if shift else 0) for shift in shifts]
    return tlv(0x06, bytes(encoded))


def name(common_name, tag=UTF8, *others):
    """`others` are more attributes: each an identifier and an encoded string."""
    text = common_name.encode({BMP: "utf-16-be", UNIVERSAL: "utf-32-be"}.get(tag, "utf-8"))
    attributes = (*others, ("2.5.4.3", tlv(tag, text)))
    return sequence(*(tlv(0x31, sequence(oid(kind), value)) for kind, value in attributes))


def general_name(text):
    """Written as `dns:a.test`, `ip:10.0.0.1`, `net:10.0.0.0/8`, `email:`, `uri:` or `dir:`."""
    kind, _, value = text.partition(":")
    if kind == "ip":
        return tlv(0x87, ipaddress.ip_address(value).packed)
    if kind == "net":
        network = ipaddress.ip_network(value)
        return tlv(0x87, network.network_address.packed, network.netmask.packed)
    if kind == "dir":
        return tlv(0xA4, name(value))
    return tlv({"email": 0x81, "dns": 0x82, "uri": 0x86}[kind], value.encode())


def sans(*names):
    return sequence(*map(general_name, names))


def key_usage(bits):
    return tlv(0x03, bytes([0, bits]))


def basic_constraints(ca=True, path_length=None):
    limit = b"" if path_length is None else integer(path_length)
    return sequence(b"\x01\x01\xff" if ca else b"", limit)


def time(days_from_now, tag=0x17, zone="Z", seconds="%S"):
    when = datetime.now(UTC) + timedelta(days=days_from_now)
    year = "%y" if tag == 0x17 else "%Y"
    return tlv(tag, when.strftime(f"{year}%m%d%H%M{seconds}{zone}").encode())


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


@functools.cache
def rsa_key(bits, number=0):
    """They are slow to make. Each `number` is another key."""
    return rsa.generate_private_key(65537, bits)


def key_pem(key):
    plain = serialization.NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, plain)


@dataclass(eq=False)
class Draft:
    """Without an `issuer` it signs itself."""

    subject: bytes
    issuer: "Draft | None" = None
    #: By identifier. A value is encoded, and `critical` holds the identifiers of those that are.
    extensions: dict = field(default_factory=dict)
    critical: set = field(default_factory=set)
    key: object = field(default_factory=new_key)
    version: int = 3
    serial: int = 1
    not_before: bytes = field(default_factory=lambda: time(-2))
    not_after: bytes = field(default_factory=lambda: time(2))
    hash_name: str = "sha256"
    pss_salt_bytes: int | None = None
    #: These stand in for what follows from the rest.
    issuer_name: bytes | None = None
    signing_key: object = None
    key_info: bytes | None = None
    algorithm_parameters: bytes | None = None
    noncritical: bytes = b""
    unique_id: bytes = b""
    more_extensions: bytes = b""

    @functools.cached_property
    def der(self):
        issuer = self.issuer or self
        algorithm, sign = self._signer(self.signing_key or issuer.key)
        extensions = b"".join(
            sequence(
                oid(kind),
                b"\x01\x01\xff" if kind in self.critical else self.noncritical,
                tlv(0x04, value),
            )
            for kind, value in self.extensions.items()
        )
        extensions += self.more_extensions
        public = self.key.public_key()
        signed = sequence(
            tlv(0xA0, integer(self.version - 1)) if self.version != 1 else b"",
            integer(self.serial),
            algorithm,
            self.issuer_name or issuer.subject,
            sequence(self.not_before, self.not_after),
            self.subject,
            self.key_info
            or public.public_bytes(DER, serialization.PublicFormat.SubjectPublicKeyInfo),
            self.unique_id,
            tlv(0xA3, sequence(extensions)) if extensions else b"",
        )
        return sequence(signed, algorithm, tlv(0x03, b"\0", sign(signed)))

    def _signer(self, key):
        sha, with_rsa, with_ecdsa, alone = _HASHES[self.hash_name]
        if isinstance(key, ed25519.Ed25519PrivateKey):
            kind, parameters, arguments = "1.3.101.112", b"", ()
        elif isinstance(key, ec.EllipticCurvePrivateKey):
            kind, parameters = f"1.2.840.10045.4.{with_ecdsa or 1}", b""
            arguments = (ec.ECDSA(sha if with_ecdsa else hashes.SHA1()),)
        elif self.pss_salt_bytes is not None and alone:
            digest = sequence(oid(f"2.16.840.1.101.3.4.2.{alone}"), NULL)
            mask = sequence(oid("1.2.840.113549.1.1.8"), digest)
            salt_bytes = min(self.pss_salt_bytes, key.key_size // 8 - sha.digest_size - 2)
            kind = "1.2.840.113549.1.1.10"
            parameters = sequence(
                tlv(0xA0, digest), tlv(0xA1, mask), tlv(0xA2, integer(salt_bytes))
            )
            arguments = (padding.PSS(padding.MGF1(sha), salt_bytes), sha)
        else:
            kind, parameters = f"1.2.840.113549.1.1.{with_rsa}", NULL
            arguments = (padding.PKCS1v15(), sha)
        if self.algorithm_parameters is not None:
            parameters = self.algorithm_parameters
        return sequence(oid(kind), parameters), lambda signed: key.sign(signed, *arguments)


def authority(common_name, issuer=None, **fields):
    return Draft(name(common_name), issuer, {BASIC: basic_constraints()}, {BASIC}, **fields)


def leaf(common_name, issuer, **fields):
    extensions = {SANS: sans("ip:127.0.0.1", "dns:localhost")}
    return Draft(name(common_name), issuer, extensions, **fields)


def write(path, drafts, key=None):
    path.write_bytes(pem.certificates(it.der for it in drafts) + (key_pem(key) if key else b""))
    return path
