"""The CA that the operator keeps for a cluster, and its replacement on request."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from cryptography import x509

from petcd_operator.tls import pki
from petcd_operator.tls.secret import CA, CERTIFICATE, KEY, Secret

_LINKS = "cross.crt"
#: The files of a CA's Secret that hold certificates.
FILES = (CERTIFICATE, CA, _LINKS)


@dataclass(frozen=True)
class Authority:
    pair: pki.Pair
    # What members and clients are to trust, its own certificate first.
    trusted: tuple[x509.Certificate, ...]
    # The intermediate and cross-signed certificates that follow a leaf in its chain.
    links: tuple[x509.Certificate, ...] = ()

    @classmethod
    def read(cls, secret: Secret) -> Self:
        """Reads the operator's CA or a user's. Raises ValueError."""
        pair = secret.pair()
        if not pki.is_authority(pair.certificate):
            raise ValueError("tls.crt is not the certificate of a CA")
        between = [each for each in pair.chain if each.issuer != each.subject]
        trusted = tuple(dict.fromkeys((pair.certificate, *secret.certificates(CA))))
        return cls(pair, trusted, (*between, *secret.certificates(_LINKS)))

    @classmethod
    def from_bundle(cls, certificates: bytes, key: bytes) -> Self:
        """Reads the operator's CA from its FILES joined, in that order. Raises ValueError."""
        pair = pki.Pair.load(certificates, key)
        found = dict.fromkeys(pair.chain)
        roots = tuple(each for each in found if each.issuer == each.subject)
        links = tuple(each for each in found if each not in roots)
        return cls(replace(pair, chain=pair.chain[:1]), roots, links)

    @classmethod
    def new(
        cls, cluster: str, generation: int, now: datetime, trusted: tuple[x509.Certificate, ...]
    ) -> Self:
        pair = pki.new_authority(cluster, generation, now)
        return cls(pair, (pair.certificate, *trusted))

    @property
    def generation(self) -> int:
        return pki.generation_of(self.pair.certificate.subject)

    def successor(self, cluster: str, generation: int, now: datetime) -> Self:
        """The next CA, cross-signed by this one, so that any mix of old and new files works."""
        new = self.new(cluster, generation, now, self.trusted)
        return replace(new, links=(pki.cross_sign(new.pair, self.pair, now), *self.links))

    def without_those_before(self, generation: int) -> Self:
        return replace(
            self,
            trusted=tuple(c for c in self.trusted if pki.generation_of(c.subject) >= generation),
            links=tuple(c for c in self.links if pki.generation_of(c.issuer) >= generation),
        )

    def secret(self) -> Secret:
        files = {
            CERTIFICATE: pki.pem(self.pair.chain),
            KEY: self.pair.key_pem,
            CA: pki.pem(self.trusted),
            _LINKS: pki.pem(self.links),
        }
        return Secret({name: content for name, content in files.items() if content})

    def leaf(self, current: Secret, profile: pki.Profile, now: datetime) -> Secret:
        """The `current` certificate while it still fits the profile, or else a new one."""
        try:
            pair: pki.Pair | None = current.pair()
        except ValueError:
            pair = None
        if pair is None or not pki.still_serves(pair.certificate, self.pair, profile, now):
            pair = pki.issue(self.pair, profile, now)
        chain = pki.pem((pair.certificate, *self.links))
        return Secret({CA: pki.pem(self.trusted), CERTIFICATE: chain, KEY: pair.key_pem})
