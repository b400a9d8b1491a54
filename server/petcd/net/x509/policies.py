"""Certificate policies (RFC 5280 §6.1). They matter only where a chain itself requires one."""

from collections.abc import Sequence

from petcd.net.x509.certificate import Certificate

_ANY = "2.5.29.32.0"


def are_satisfied(chain: Sequence[Certificate]) -> bool:
    """`chain` goes from the leaf to the trusted certificate, whose own policies do not count.

    Any policy will do, so only the last level of the RFC's tree is kept.
    """
    leaf = chain[0]
    # How many more certificates may follow before each restriction holds.
    until_explicit = until_no_mapping = until_no_any = len(chain)
    expected, has_tree = {_ANY}, True
    for certificate in reversed(chain[1:-1]):
        self_issued = certificate.issuer == certificate.subject
        valid = _valid(expected, certificate, any_counts=until_no_any > 0 or self_issued)
        mappings = certificate.policy_mappings
        expected = valid - {theirs for theirs, _ in mappings}
        # A certificate without policies ends the tree, and Go looks at no mapping after that.
        has_tree &= bool(certificate.policies)
        if until_no_mapping > 0 and has_tree:
            if any(_ANY in pair for pair in mappings):
                return False
            expected |= {ours for theirs, ours in mappings if valid & {theirs, _ANY}}
        step = 0 if self_issued else 1
        until_explicit = _lowered(until_explicit - step, certificate.require_explicit_policy)
        until_no_mapping = _lowered(until_no_mapping - step, certificate.inhibit_policy_mapping)
        until_no_any = _lowered(until_no_any - step, certificate.inhibit_any_policy)
    if len(chain) == 1 or (until_explicit > 1 and leaf.require_explicit_policy != 0):
        return True
    return bool(_valid(expected, leaf, any_counts=until_no_any > 0))


def _valid(expected: set[str], certificate: Certificate, *, any_counts: bool) -> set[str]:
    named = set(certificate.policies - {_ANY})
    valid = named if _ANY in expected else named & expected
    return valid | expected if any_counts and _ANY in certificate.policies else valid


def _lowered(count: int, limit: int | None) -> int:
    return count if limit is None else min(count, limit)
