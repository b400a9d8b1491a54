"""Carries a restored CA from the Job to the operator.

A Job answers in its pod's status, which all who may read pods can see. So the CA is sealed with a
key that is derived from the identity file, which the Job mounts and the operator can read.
"""

import base64
import hashlib
import hmac
import os
import zlib

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE_BYTES = 12


def seal(manifest: bytes, identity_file: bytes) -> str:
    nonce = os.urandom(_NONCE_BYTES)
    sealed = _cipher(identity_file).encrypt(nonce, zlib.compress(manifest, 9), None)
    return base64.b64encode(nonce + sealed).decode()


def unseal(text: str, identity_file: bytes) -> bytes | None:
    """None if it was sealed with another identity file."""
    sealed = base64.b64decode(text)
    try:
        packed = _cipher(identity_file).decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
    except InvalidTag:
        return None
    return zlib.decompress(packed)


def _cipher(identity_file: bytes) -> AESGCM:
    return AESGCM(hmac.digest(identity_file, b"petcd: restored CA", hashlib.sha256))
