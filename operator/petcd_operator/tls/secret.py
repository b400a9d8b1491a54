"""A Secret's data as files."""

import base64
import codecs
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from cryptography import x509

from petcd_operator import names
from petcd_operator.crd.model import Json
from petcd_operator.tls import pki

CA, CERTIFICATE, KEY = "ca.crt", "tls.crt", "tls.key"


@dataclass(frozen=True)
class Secret:
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)

    @classmethod
    def decode(cls, body: Json) -> Self:
        data = body.get("data") or {}
        return cls({name: base64.b64decode(text) for name, text in data.items()})

    def encode(self) -> dict[str, str]:
        return {name: base64.b64encode(content).decode() for name, content in self.files.items()}

    def body(self, name: str, labels: Mapping[str, str]) -> Json:
        metadata = {"name": name, "labels": dict(labels), "annotations": dict(names.NEVER_PRUNED)}
        return {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": metadata,
            "type": "kubernetes.io/tls" if KEY in self.files else "Opaque",
            "data": self.encode(),
        }

    def raw(self, name: str) -> bytes:
        return self.files.get(name, b"")

    def pem(self, name: str) -> bytes:
        return self.raw(name).removeprefix(codecs.BOM_UTF8)

    def pair(self) -> pki.Pair:
        """Raises ValueError."""
        return pki.Pair.load(self.pem(CERTIFICATE), self.pem(KEY))

    def certificates(self, name: str) -> tuple[x509.Certificate, ...]:
        """The certificates in a file. Empty if it is missing or cannot be read."""
        try:
            return pki.certificates(self.pem(name), name)
        except ValueError:
            return ()
