"""Chains of certificates from a seed: each an ordinary one, with a few things made odd."""

from dataclasses import dataclass, field, replace
from random import Random

from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from tests.harness import x509 as x
from tests.harness.x509 import integer, oid, sequence, tlv

_NAMES = (
    *("dns:localhost", "dns:LocalHost", "dns:localhost.", "dns:*", "dns:a.example.test"),
    *("dns:example.test", "dns:*.wild.test", "dns:.example.test", "dns:a..test", "dns:a b.test"),
    *("dns:127.0.0.1", "dns:é.test", "dns:", "dns:notexample.test", "dir:someone"),
    *("ip:127.0.0.1", "ip:::ffff:127.0.0.1", "ip:10.1.2.3", "ip:::1", "net:10.0.0.0/8"),
    *("email:a@example.test", "email:b@a.Example.test", 'email:"a b"@example.test', "email:nobody"),
    *("uri:spiffe://example.test/a", "uri:https://u@a.example.test:8/p?q#f", "uri:urn:a:b"),
    *("uri:https://10.1.2.3/", "uri:https://[::1]:8", "uri:https://a b/", "uri:a/%zz", "uri::a"),
    *("uri:https://example.test:port", "uri:https://example.test./", "uri:/a b", "uri:1:a"),
)
_SUBTREES = (
    *("dns:localhost", "dns:example.test", "dns:.example.test", "dns:TEST", "dns:", "dns:a..b"),
    *("net:127.0.0.0/8", "net:10.0.0.0/8", "net:0.0.0.0/0", "net:::/0", "ip:10.0.0.1"),
    *("email:example.test", "email:.example.test", "email:a@example.test", "dir:someone"),
    *("uri:example.test", "uri:.example.test", "uri:10.1.2.3"),
)
_ANY_POLICY = "2.5.29.32.0"
_POLICIES = ("1.2.3.1", "1.2.3.2", _ANY_POLICY, f"2.25.{2**100}")
_URI = x.general_name("uri:http://ca.test/")
_OTHER_EXTENSIONS = (
    ("1.2.3.4", x.NULL),
    (f"2.25.{2**100}", x.NULL),
    ("2.5.29.18", x.sans("dns:ca.test")),  # The issuer's alternative name.
    ("2.5.29.31", sequence(sequence(tlv(0xA0, tlv(0xA0, _URI))))),  # Where the CRL is.
    ("2.5.29.31", sequence(sequence(tlv(0xA0, tlv(0xA1))))),
    ("1.3.6.1.5.5.7.1.1", sequence(sequence(oid("1.3.6.1.5.5.7.48.1"), _URI))),  # OCSP's URL.
    ("1.3.6.1.5.5.7.1.14", sequence(x.NULL, sequence(oid("1.3.6.1.5.5.7.21.1")))),  # A proxy's.
    ("2.16.840.1.113730.1.1", tlv(0x03, b"\x05\x20")),  # Netscape's type: for email only.
)
_EXTENSIONS = (x.KEY_ID, x.KEY_USAGE, x.SANS, x.BASIC, x.USAGES, x.POLICIES, x.ISSUER_KEY_ID)


@dataclass
class Case:
    #: From the leaf to the root.
    chain: list
    shown: list
    trusted: list
    #: The name by which the leaf's holder is dialled.
    host: str
    oddities: list = field(default_factory=list)


def cases(seed, count):
    return [_case(Random(f"{seed}/{number}"), number) for number in range(count)]


def _case(rng, number):
    """All cases share a CA file, so each has names of its own."""
    chain = [x.authority(f"{number}r")]
    for level in range(rng.choice((0, 0, 1, 1, 2, 3))):
        chain.insert(0, x.authority(f"{number}i{level}", chain[0]))
    chain.insert(0, x.leaf(f"{number}", chain[0]))
    case = Case(chain, chain[:-1], chain[-1:], rng.choice(("127.0.0.1", "localhost")))
    for oddity in rng.choices(_ODDITIES, k=rng.choice((1, 1, 2, 3))):
        draft = rng.choice(chain)
        detail = oddity(rng, case, draft)
        case.oddities.append(f"{oddity.__name__} at {chain.index(draft)}/{len(chain)}: {detail}")
    # Go would find so many chains through the root itself that etcd fails to store the session.
    if any(draft.key is chain[-1].key for draft in chain[:-1]):
        case.shown = [draft for draft in case.shown if draft is not chain[-1]]
    return case


def _set(rng, draft, kind, value):
    draft.extensions[kind] = value
    (draft.critical.add if rng.random() < 0.3 else draft.critical.discard)(kind)
    return kind, value.hex(), kind in draft.critical


def _assign(rng, draft, **choices):
    attribute = rng.choice(sorted(choices))
    setattr(draft, attribute, rng.choice(choices[attribute]))
    return attribute, getattr(draft, attribute)


def key_usage(rng, case, draft):
    bits = (0, x.SIGNATURE, x.KEY_ENCIPHERMENT, x.KEY_AGREEMENT, x.CERT_SIGN, 0xFF)
    return _set(rng, draft, x.KEY_USAGE, x.key_usage(rng.choice(bits)))


def extended_usage(rng, case, draft):
    usages = rng.sample((x.SERVER, x.CLIENT, x.ANY_USAGE, "1.2.3.4"), rng.choice((0, 1, 1, 2)))
    return _set(rng, draft, x.USAGES, sequence(*map(oid, usages)))


def basic_constraints(rng, case, draft):
    if rng.random() < 0.25:
        return draft.extensions.pop(x.BASIC, None)
    value = x.basic_constraints(rng.random() < 0.8, rng.choice((None, 0, 0, 1, 2, -1)))
    return _set(rng, draft, x.BASIC, value)


def names(rng, case, draft):
    if rng.random() < 0.15:
        draft.subject = x.name(case.host, x.UTF8, ("2.5.4.10", tlv(x.UTF8, b"%f" % rng.random())))
        return draft.extensions.pop(x.SANS, None)
    chosen = rng.sample(_NAMES, rng.choice((0, 1, 1, 2)))
    chosen += ["ip:127.0.0.1", "dns:localhost"] * (rng.random() < 0.6)
    return chosen, _set(rng, draft, x.SANS, x.sans(*chosen))[-1]


def name_constraints(rng, case, draft):
    lists = [rng.sample(_SUBTREES, rng.choice((0, 1, 1, 3))) for _ in range(2)]
    fields = (
        tlv(0xA0 + number, *(sequence(x.general_name(it)) for it in subtrees))
        for number, subtrees in enumerate(lists)
        if subtrees
    )
    critical = _set(rng, rng.choice(case.chain[1:]), x.NAME_CONSTRAINTS, sequence(*fields))[-1]
    return lists, critical, names(rng, case, draft)


def policies(rng, case, _):
    done = [_set(rng, case.chain[1], x.POLICY_LIMITS, sequence(integer(rng.randrange(3), 0x80)))]
    for draft in case.chain:
        named = rng.sample(_POLICIES, rng.choice((1, 1, 2, 3)))
        pair = sequence(*map(oid, rng.sample(_POLICIES[:3], 2)))
        limit = integer(rng.randrange(3), rng.choice((0x80, 0x81)))
        for chance, kind, value in (
            (0.9, x.POLICIES, sequence(*(sequence(oid(it)) for it in named))),
            (0.25, x.MAPPINGS, sequence(pair)),
            (0.25, x.POLICY_LIMITS, sequence(limit)),
            (0.25, x.INHIBIT_ANY, integer(rng.randrange(2))),
        ):
            if rng.random() < chance:
                done.append((case.chain.index(draft), _set(rng, draft, kind, value)))
    return done


def key_ids(rng, case, draft):
    own, named = rng.choice((b"a", b"b")), rng.choice((b"a", b"b"))
    serial = integer(rng.choice((1, 2)), 0x82) * rng.randrange(2)
    return (
        _set(rng, draft.issuer or draft, x.KEY_ID, tlv(0x04, own)),
        _set(rng, draft, x.ISSUER_KEY_ID, sequence(tlv(0x80, named), serial)),
    )


def other_extension(rng, case, draft):
    return _set(rng, draft, *rng.choice(_OTHER_EXTENSIONS))


def broken_extension(rng, case, draft):
    if rng.random() < 0.2:
        draft.more_extensions = 2 * sequence(oid("1.2.3.5"), tlv(0x04, x.NULL))
        return "twice"
    kind = rng.choice(_EXTENSIONS)
    whole = draft.extensions.get(kind, b"")
    return _set(rng, draft, kind, rng.choice((x.NULL, sequence(), whole[:-1], whole + x.NULL)))


def version(rng, case, draft):
    draft.version = rng.choice((1, 1, 2, 4))
    if rng.random() < 0.7:
        draft.extensions.clear()
    return draft.version, len(draft.extensions)


def dates(rng, case, draft):
    """Go also takes a time without seconds, but OpenSSL cannot read such a certificate."""
    forms = ({}, {}, {"tag": 0x18}, {"zone": "+0100"}, {"zone": "+0000"})
    forms += ({"tag": 0x18, "seconds": "%S.5"}, {"zone": ""})
    return _assign(
        rng,
        draft,
        not_before=[x.time(days, **form) for days in (1, -1, -15_000) for form in forms],
        not_after=[x.time(days, **form) for days in (-1, 1, 15_000) for form in forms],
    )


def encoding(rng, case, draft):
    return _assign(
        rng,
        draft,
        serial=(0, -5, 2**200),
        noncritical=(b"\x01\x01\x00", b"\x01\x01\x01"),
        unique_id=(tlv(0x81, b"\0a"), tlv(0x82, b"\0a")),
        algorithm_parameters=(x.NULL, b""),
    )


def subject(rng, case, draft):
    text = f"{rng.randrange(10**9)}{rng.choice(('', '', '*&', '_', 'é', 'x' * 70))}"
    tag = rng.choice((x.UTF8, x.PRINTABLE, x.TELETEX, x.IA5, x.BMP, x.UNIVERSAL))
    country = [("2.5.4.6", tlv(x.PRINTABLE, b"Germany"))] * rng.randrange(2)
    draft.subject = x.name(text, tag, *country)
    return text, tag


def same_subject(rng, case, draft):
    draft.subject = (draft.issuer or draft).subject
    if draft.issuer and rng.random() < 0.3:
        draft.key = draft.issuer.key
        return "and key"
    return ""


def issuer_spelling(rng, case, draft):
    text = f"ca {rng.randrange(10**9)}"
    (draft.issuer or draft).subject = x.name(text)
    return _assign(rng, draft, issuer_name=(x.name(text, x.PRINTABLE), x.name(text.upper())))


def key(rng, case, draft):
    curves = [ec.SECP384R1(), ec.SECP521R1()]
    if draft is not case.chain[0]:  # TLS 1.3 has no signature for these.
        curves += [ec.SECP224R1(), ec.SECP256K1(), ec.BrainpoolP256R1()]
    makers = [
        ed25519.Ed25519PrivateKey.generate,
        lambda: ec.generate_private_key(rng.choice(curves)),
    ]
    makers.append(lambda: x.rsa_key(rng.choice((1024, 2048)), case.chain.index(draft)))
    draft.key = rng.choice(makers)()
    return type(draft.key).__name__, getattr(draft.key, "key_size", "")


def signature(rng, case, draft):
    signer = draft.issuer or draft
    if rng.random() < 0.15:
        draft.signing_key = x.new_key()
        return "forged"
    if rng.random() < 0.6:
        signer.key = x.rsa_key(2048, case.chain.index(signer))
        draft.pss_salt_bytes = rng.choice((None, None, 20, 32, 32, 48, 64))
    draft.hash_name = rng.choice(("md5", "sha1", "sha224", "sha256", "sha256", "sha384", "sha512"))
    return draft.hash_name, draft.pss_salt_bytes


def anchor(rng, case, draft):
    case.trusted = [draft] if rng.random() < 0.8 else []
    return len(case.trusted)


def what_is_shown(rng, case, draft):
    others = rng.choices(case.chain, k=rng.randrange(3))
    others += [it for it in case.shown[1:] if rng.random() < 0.85]
    rng.shuffle(others)
    case.shown[1:] = others
    return [case.chain.index(it) for it in others if it in case.chain]


def twin(rng, case, _):
    """Another certificate of one authority, as after a renewal or by cross-signing."""
    original = rng.choice(case.chain[1:])
    stranger = x.authority(f"s{rng.randrange(10**9)}")
    changes = ({"not_after": x.time(-1)}, {"key": x.new_key()}, {"issuer": stranger})
    change = rng.choice(changes)
    copy = replace(original, extensions=dict(original.extensions), serial=2, **change)
    among = case.trusted if rng.random() < 0.4 else case.shown
    among.insert(rng.randint(among is case.shown, len(among)), copy)
    if rng.random() < 0.5:
        original.not_after = x.time(-1)
    case.trusted.append(stranger)
    return case.chain.index(original), list(change), among is case.shown


_ODDITIES = (
    *(key_usage, extended_usage, basic_constraints, names, names, name_constraints),
    *(name_constraints, policies, key_ids, other_extension, broken_extension, version, dates),
    *(
        encoding,
        subject,
        same_subject,
        issuer_spelling,
        key,
        signature,
        anchor,
        what_is_shown,
        twin,
    ),
)
