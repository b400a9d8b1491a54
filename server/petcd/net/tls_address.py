"""Checks that a peer calls from an address that its certificate names, by etcd's rules."""

import asyncio
import socket

from cryptography import x509

from petcd.net.tls_rules import Address, Rejected, Sans, canonical_address

# Under the time that a new peer connection is given, so that the log can name the cause.
_DNS_TIMEOUT_S = 4.0


async def check_address(certificate: x509.Certificate, host: str) -> None:
    sans, address = Sans.of(certificate), canonical_address(host)
    if address in sans.addresses or not (sans.addresses or sans.names):
        return
    # Any one match will do, so a slow lookup need not hold up the others.
    lookups = [_resolves_to(name, address) for name in sans.names if not name.startswith("*.")]
    if sans.names:
        lookups.append(_is_named(address, sans.names))
    running = [asyncio.ensure_future(lookup) for lookup in lookups]
    excuse = ""
    try:
        for lookup in asyncio.as_completed(running, timeout=_DNS_TIMEOUT_S):
            if await lookup:
                return
    except TimeoutError:
        excuse = " (DNS did not answer in time)"
    finally:
        for task in running:
            task.cancel()
    raise Rejected(
        f"its address {address} does not match its SANs {sans}{excuse}; add it to the "
        "certificate, or set peer-skip-client-san-verification"
    )


async def _is_named(address: Address, names: tuple[str, ...]) -> bool:
    try:
        first, aliases, _ = await asyncio.to_thread(socket.gethostbyaddr, str(address))
    except (OSError, UnicodeError):
        return False
    # Here, as in etcd, a wildcard stands for any number of labels.
    suffixes = tuple(name[1:] for name in names if name.startswith("*."))
    found = (name.lower().rstrip(".") for name in (first, *aliases))
    return any(name in names or name.endswith(suffixes) for name in found)


async def _resolves_to(name: str, address: Address) -> bool:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(name, 0, type=socket.SOCK_STREAM)
    except (OSError, ValueError):
        return False
    return any(canonical_address(str(entry[4][0])) == address for entry in found)
