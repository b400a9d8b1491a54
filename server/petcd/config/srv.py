"""The URLs that a domain's SRV records name. dnspython is slow to load: import this on demand."""

import asyncio
import logging
import ssl
from dataclasses import dataclass
from pathlib import Path

import dns.asyncresolver
import dns.exception
import dns.name
import dns.rcode
import dns.resolver
from dns.rdtypes.IN.SRV import SRV

from petcd.config import resolver
from petcd.config.urls import Url

_ROUNDS = 3
_HANDSHAKE_TIMEOUT_S = 5.0

log = logging.getLogger(__name__)


class SrvError(Exception):
    """DNS gave no usable answer."""


class Unanswered(SrvError):
    """It gave none at all, and may do so later."""


class _Refused(Unanswered):
    """So a forwarder with nobody to forward to, for now or for good, says that it has no idea."""


@dataclass(frozen=True)
class Record:
    url: Url
    priority: int = 0
    weight: int = 0


async def client_records(domain: str, name: str = "") -> list[Record]:
    """At least one, by priority. `name` is --discovery-srv-name. Raises SrvError."""
    return await _records("etcd-client", domain, name, whole=False)


async def peer_records(domain: str, name: str = "") -> list[Record]:
    """The same for the founders, who must all see one list: so part of it will not do."""
    return await _records("etcd-server", domain, name, whole=True)


async def _records(service: str, domain: str, name: str, *, whole: bool) -> list[Record]:
    suffix = f"-{name}" if name else ""
    questions = {
        "https": f"_{service}-ssl{suffix}._tcp.{domain}",
        "http": f"_{service}{suffix}._tcp.{domain}",
    }
    asked = (_ask(question, scheme) for scheme, question in questions.items())
    records: list[Record] = []
    failures = []
    for answer in await asyncio.gather(*asked, return_exceptions=True):
        if isinstance(answer, Unanswered):
            failures.append(answer)
        elif isinstance(answer, BaseException):
            raise answer
        else:
            records += answer
    # A server that holds the records of one name may refuse the other for ever.
    is_partial = any(not isinstance(it, _Refused) for it in failures)
    if (failures and not records) or (whole and is_partial):
        raise Unanswered("; ".join(map(str, failures)))
    if not records:
        raise SrvError(f"no SRV records at {' or '.join(questions.values())}")
    return sorted(records, key=lambda record: (record.priority, str(record.url)))


async def _ask(question: str, scheme: str) -> list[Record]:
    failed = f"cannot look up the SRV records at {question}"
    try:
        found = await _search(dns.name.from_text(question, origin=None))
        # The target "." says that there is no such service.
        return [_record(scheme, it) for it in found if it.target != dns.name.root]
    except _Refused:
        raise _Refused(f"no SRV records at {question}: DNS refuses to look them up") from None
    except dns.exception.Timeout:
        raise Unanswered(f"{failed}: no answer") from None
    except (dns.resolver.NoNameservers, dns.resolver.NoResolverConfiguration) as error:
        raise Unanswered(f"{failed}: {error}") from None
    except (dns.exception.DNSException, ValueError) as error:
        raise SrvError(f"{failed}: {error}") from None


async def _search(name: dns.name.Name) -> list[SRV]:
    """dnspython's own search would end at a domain that has a wildcard, or that is refused."""
    client = dns.asyncresolver.Resolver()
    # The default could run out on a dead first server, before the second is asked.
    client.lifetime = _ROUNDS * client.timeout * len(client.nameservers)
    itself = name.derelativize(dns.name.root)
    domains = [] if name.is_absolute() else client.search or [client.domain]
    completed = [name + domain for domain in domains]
    is_first = len(name) > (client.ndots or 1)
    refused = False
    for each in dict.fromkeys([itself, *completed] if is_first else [*completed, itself]):
        try:
            return list(await client.resolve(each, "SRV"))
        except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer):
            pass
        except dns.resolver.NoNameservers as error:
            if not all(it and it.rcode() == dns.rcode.REFUSED for *_, it in error.kwargs["errors"]):
                raise
            refused |= each == itself
    if refused:
        raise _Refused
    return []


def _record(scheme: str, found: SRV) -> Record:
    # Resolvers may change the case of a name, and member IDs are made from URLs.
    host = found.target.to_text(omit_final_dot=True).lower()
    return Record(Url.parse(f"{scheme}://{host}:{found.port}"), found.priority, found.weight)


class DomainCheck:
    """Anyone who can forge a record can name a host of theirs, but not certify the domain."""

    def __init__(self, domain: str, ca_file: Path | None) -> None:
        """Without `ca_file`, the system's authorities are trusted. Raises SrvError."""
        self._domain = domain.rstrip(".")
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        self._context.hostname_checks_common_name = False
        try:
            if ca_file:
                self._context.load_verify_locations(ca_file)
            else:
                self._context.set_default_verify_paths()
        except OSError as error:
            raise SrvError(f"cannot use the CA file {ca_file}: {error.strerror}") from None

    async def objection(self, url: Url) -> str | None:
        """Why the server at `url` has not shown a certificate for the domain, if it has not."""
        if not url.is_tls:
            return "it has no TLS"
        try:
            async with asyncio.timeout(_HANDSHAKE_TIMEOUT_S):
                transport, _ = await resolver.connect(
                    asyncio.Protocol,
                    await resolver.addresses(url.host),
                    url.port,
                    _HANDSHAKE_TIMEOUT_S,
                    ssl=self._context,
                    server_hostname=self._domain,
                )
        except ssl.SSLCertVerificationError as error:
            return error.verify_message
        except OSError as error:
            return str(error) or "no answer"
        transport.close()
        return None

    async def passing(self, records: list[Record]) -> list[Record]:
        """At least one of `records`. Logs the others. Raises SrvError."""
        objections = await asyncio.gather(*(self.objection(record.url) for record in records))
        failed = {it: why for it, why in zip(records, objections, strict=True) if why}
        reasons = "; ".join(f"{record.url}: {why}" for record, why in failed.items())
        if passed := [record for record in records if record not in failed]:
            if failed:
                fields = {"error": reasons}
                log.warning("failed to validate discovered endpoints", extra={"fields": fields})
            return passed
        raise SrvError(
            f"no discovered endpoint has a trusted certificate for {self._domain} ({reasons}); "
            "--insecure-discovery turns this check off"
        )
