"""Member and cluster IDs, derived as etcd derives them."""

from collections.abc import Iterable
from hashlib import sha1


def _digest(data: bytes) -> int:
    return int.from_bytes(sha1(data, usedforsecurity=False).digest()[:8])


def member_id(peer_urls: Iterable[str], token: str) -> int:
    return _digest(("".join(sorted(peer_urls)) + token).encode())


def cluster_id(member_ids: Iterable[int]) -> int:
    return _digest(b"".join(member.to_bytes(8) for member in sorted(member_ids)))
