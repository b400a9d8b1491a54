"""A member serves with its key and certificate in each form that Go loads."""

import ssl
import subprocess

import pytest
from cryptography.hazmat.primitives import serialization as formats
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from petcd.net.x509 import pem
from tests.harness import x509 as x
from tests.harness.handshakes import shake_hands

P256 = x.oid("1.2.840.10045.3.1.7")
PKCS8, TRADITIONAL = formats.PrivateFormat.PKCS8, formats.PrivateFormat.TraditionalOpenSSL


def der(key, form=TRADITIONAL):
    return key.private_bytes(x.DER, form, formats.NoEncryption())


def sec1(value, size):
    return x.sequence(x.integer(1), x.tlv(0x04, value.to_bytes(size)), x.tlv(0xA0, P256))


def forms():
    """Each has a name, a key, and the content of its file."""
    p256, p521 = x.new_key(), ec.generate_private_key(ec.SECP521R1())
    rsa, small, edwards = x.rsa_key(2048), x.rsa_key(1024), ed25519.Ed25519PrivateKey.generate()
    short = ec.derive_private_key(2**240 + 1, ec.SECP256R1())
    plain = pem.encode("EC PRIVATE KEY", der(p256))
    first, *lines, last = plain.splitlines()
    yield "SEC 1 after its parameters", p256, pem.encode("EC PARAMETERS", P256) + plain
    yield "P-521", p521, x.key_pem(p521)
    yield "Ed25519", edwards, x.key_pem(edwards)
    yield "PKCS 1", rsa, pem.encode("RSA PRIVATE KEY", der(rsa))
    yield "RSA of 1024 bits", small, x.key_pem(small)
    yield "PKCS 8 labelled as PKCS 1", rsa, pem.encode("RSA PRIVATE KEY", der(rsa, PKCS8))
    yield "PKCS 1 labelled as PKCS 8", rsa, pem.encode("PRIVATE KEY", der(rsa))
    yield "a label of its own", p256, pem.encode("ECDSA PRIVATE KEY", der(p256))
    yield "too few zeros", short, pem.encode("EC PRIVATE KEY", sec1(2**240 + 1, 31))
    yield "too many zeros", short, pem.encode("EC PRIVATE KEY", sec1(2**240 + 1, 33))
    yield "text around", p256, b"Bag Attributes\n  \xff\n" + plain + b"the end"
    yield "CRLF", p256, plain.replace(b"\n", b" \r\n")
    yield "one line, unended", p256, b"\n".join((first, b"".join(lines), last))
    yield "headers, indented", p256, b"\n".join((first, b"A: b", b"", b"\n\t ".join(lines), last))
    yield "two keys", p256, plain + x.key_pem(rsa)
    command = ["openssl", "genrsa", "-primes", "3", "2048"]
    three = subprocess.run(command, capture_output=True, check=True).stdout
    public = subprocess.run(["openssl", "pkey", "-pubout"], input=three, capture_output=True).stdout
    yield "three primes", OnlyPublic(formats.load_pem_public_key(public)), three


class OnlyPublic:
    def __init__(self, key):
        self.public_key = lambda: key


@pytest.fixture
def anybody():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_ciphers("DEFAULT:@SECLEVEL=0")
    return context


def test_each_form_is_served(start, anybody):
    member = start({"trusted-ca-file": "", "client-cert-auth": "false"})
    issuer, refused = x.authority("ca"), []
    for number, (name, key, content) in enumerate(forms()):
        own = x.leaf(name, issuer, key=key, hash_name=("sha256", "sha1")[number % 2])
        # The certificate's file has the key too, as a file that serves for both does.
        chain = pem.certificates([own.der, issuer.der])
        member.flags["cert-file"].write_bytes(content + b"\n" + chain)
        member.flags["key-file"].write_bytes(chain + content)
        with shake_hands(member.client_url, anybody) as connection:
            if connection.getpeercert(binary_form=True) != own.der:
                refused.append(name)
    assert refused == []
