"""Which Secrets are wanted, judged by OpenSSL's own handshakes."""

import contextlib
import ssl
import tempfile
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from petcd_operator.cluster import drift
from petcd_operator.cluster.observation import ChildState, Observation
from petcd_operator.cluster.observe.live import LiveObjects
from petcd_operator.crd.spec import Spec, SpecRefused
from petcd_operator.tls import current_secrets
from petcd_operator.tls.desired_secrets import SecretInputs, desired_from
from petcd_operator.tls.secret import Secret
from petcd_operator.tls.user_secrets import check_change
from tests.harness.pki import CLIENT_AUTH, SERVER_AUTH, Authority
from tests.unit.operator import scenes

NAMES = replace(scenes.NAMES, secure=True)
LEAVES = {"e-server-tls", "e-peer-tls", "e-client-tls"}
LENT = {"serverSecretName": "s", "peerSecretName": "p", "clientSecretName": "c"}
NOW = datetime.now(UTC)


def wished(
    secrets,
    days=0,
    delivered=True,
    recorded=None,
    formed=False,
    endpoints=NAMES.client_url,
    **fields,
):
    spec, now = Spec.model_validate(fields), NOW + timedelta(days=days)
    generation = current_secrets.ca_generation(spec, NAMES, secrets, recorded, formed)
    return desired_from(
        SecretInputs(spec, NAMES, "uid", secrets, now, endpoints, (), delivered, generation)
    )


def settled(secrets=(), **options):
    secrets, last = dict(secrets), None
    while secrets != last:
        last, bodies = secrets, wished(secrets, **options).bodies
        secrets = last | {name: Secret.decode(body) for name, body in bodies.items()}
    return secrets


def changed(before, after):
    return {name for name in after if before.get(name) != after[name]}


def connects(client, server, host=NAMES.service_host, flags=ssl.VERIFY_X509_STRICT):
    ends, wires = [], [ssl.MemoryBIO(), ssl.MemoryBIO()]
    for secret, protocol in ((client, ssl.PROTOCOL_TLS_CLIENT), (server, ssl.PROTOCOL_TLS_SERVER)):
        context = ssl.SSLContext(protocol)
        context.verify_mode = ssl.CERT_REQUIRED
        context.verify_flags |= flags
        context.load_verify_locations(cadata=secret.raw("ca.crt").decode())
        with tempfile.NamedTemporaryFile(buffering=0) as pair:
            pair.write(secret.raw("tls.crt") + secret.raw("tls.key"))
            context.load_cert_chain(pair.name)
        serving = protocol == ssl.PROTOCOL_TLS_SERVER
        ends.append(context.wrap_bio(*wires, serving, None if serving else host))
        wires.reverse()
    try:
        for end in ends * 3:
            with contextlib.suppress(ssl.SSLWantReadError):
                end.do_handshake()
    except ssl.SSLError:
        return False
    return bool(ends[1].getpeercert())


def test_the_ca_is_stored_before_it_signs_and_has_no_owner():
    first = wished({})
    assert (list(first.bodies), first.problem.stalled) == (["e-ca-tls"], False)
    assert "ownerReferences" not in first.bodies["e-ca-tls"]["metadata"]
    assert settled().keys() == LEAVES | {"e-ca-tls"}


@pytest.mark.parametrize(
    ("host", "named"),
    [
        *((host, True) for host in ("e", "e.ns.svc", "e-6.e-peers.ns.svc.cluster.local", "::1")),
        *((host, True) for host in ("e-6.e-peers", "a.example.test", "2001:db8::1")),
        ("f.ns.svc", False),
    ],
)
def test_the_server_s_certificate_names_what_clients_dial(host, named):
    secrets = settled(tls={"extraSANs": ["*.Example.test", "2001:DB8:0::1"]})
    assert connects(secrets["e-client-tls"], secrets["e-server-tls"], host) is named


def test_leaves_are_renewed_with_a_third_left_and_a_machine_s_is_not():
    capi = {"clusterAPI": {"clusterName": "c"}}
    first = settled(**capi)
    assert changed(first, settled(first, days=243, **capi)) == set()
    assert changed(first, settled(first, days=244, **capi)) == LEAVES
    assert changed(first, settled(first, days=3000, **capi)) == LEAVES


def test_nothing_outlasts_the_ca_and_its_end_is_named():
    late = settled(settled(), days=3600)
    assert len({each.not_after for each in current_secrets.expiries(Spec(), NAMES, late)}) == 1
    assert settled(late, days=3650) == late
    assert "raise tls.caGeneration" in wished(late, days=3654).problem.message


def test_any_mix_of_three_generations_connects_until_the_old_are_dropped():
    sets = [settled()]
    for generation in (2, 3):
        sets.append(settled(sets[-1], tls={"caGeneration": generation}))
    for one in sets:
        for other in sets:
            assert connects(one["e-client-tls"], other["e-server-tls"])
            assert connects(one["e-peer-tls"], other["e-peer-tls"], NAMES.pod_host("e-1"))

    tls = {"caGeneration": 3, "oldestTrustedGeneration": 2}
    assert settled(sets[-1], tls=tls, delivered=False) == sets[-1]
    server = settled(sets[-1], tls=tls)["e-server-tls"]
    assert [connects(each["e-client-tls"], server) for each in sets] == [False, True, True]


@pytest.mark.parametrize("left", [{}, {"e-ca-tls": Secret({"tls.crt": b"spoilt"})}])
def test_a_lost_ca_is_replaced_only_on_request(left):
    secrets = {name: secret for name, secret in settled().items() if name in LEAVES} | left
    lost = wished(secrets)
    assert (lost.bodies, lost.problem.reason) == ({}, "CALost")
    assert wished(secrets, tls={"caGeneration": 2}).problem.reason == "CALost"
    assert wished(left, formed=True).problem.reason == "CALost"
    renewed = settled(secrets, recorded=1, tls={"caGeneration": 2})
    assert changed(secrets, renewed) == LEAVES | {"e-ca-tls"}
    assert connects(renewed["e-client-tls"], renewed["e-server-tls"])


def test_a_generation_behind_the_kept_ca_is_named_and_renewal_goes_on():
    behind = wished(settled(tls={"caGeneration": 2}))
    assert behind.bodies.keys() > LEAVES
    assert "generation 2;" in behind.problem.message


def lend(own, spoil=lambda content: content):
    files = {"ca.crt": own.ca, "tls.crt": own.cert, "tls.key": own.key}
    return Secret({name: spoil(path.read_bytes()) for name, path in files.items()})


@pytest.fixture
def pki(tmp_path):
    return Authority(tmp_path, "issuing", parent=Authority(tmp_path))


@pytest.fixture
def lent(pki):
    hosts = {"s": [NAMES.service_host], "p": [NAMES.pod_host("*")], "c": ()}
    return {name: lend(pki.issue("root", each)) for name, each in hosts.items()}


def test_lent_secrets_are_passed_on_to_a_control_plane_and_nothing_is_issued(lent):
    after = settled(lent, tls=LENT, clusterAPI={"clusterName": "w"}, auth={"enabled": True})
    assert changed(lent, after) == {"w-etcd", "w-apiserver-etcd-client"}
    assert after["w-etcd"].files == {"tls.crt": lent["c"].raw("ca.crt")}


def test_files_saved_on_windows_read_like_clean_ones(pki, lent):
    windows = lend(pki.issue("root"), lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"))
    assert wished(lent | {"c": windows}, tls=LENT).problem is None


@pytest.mark.parametrize(
    ("name", "make", "complaint"),
    [
        ("s", lambda pki, _: lend(pki.issue("s")), "does not name e.ns.svc.cluster.local"),
        ("p", lambda pki, _: lend(pki.issue("p", [NAMES.pod_host("e-0")])), "does not name e-1."),
        ("p", lambda pki, _: lend(pki.issue("p", usages=[SERVER_AUTH])), "usage client auth"),
        ("s", lambda pki, _: lend(pki.issue("s", usages=[CLIENT_AUTH])), "usage server auth"),
        ("c", lambda pki, _: lend(pki.issue("root", days=-1)), "tls.crt expired at"),
        ("c", lambda pki, _: lend(pki.issue("ann")), "its CN must be root"),
        (
            "c",
            lambda _, it: Secret({**it["c"].files, "tls.key": it["s"].raw("tls.key")}),
            "not the key",
        ),
        ("c", lambda _, it: Secret({**it["c"].files, "tls.key": b"hunter2"}), "no unencrypted"),
        ("p", lambda _, it: Secret({**it["p"].files, "ca.crt": b""}), "ca.crt holds no cert"),
        ("s", lambda *_: settled()["e-server-tls"], 'CA in the ca.crt of Secret "c"'),
    ],
)
def test_the_fault_of_a_lent_secret_is_named(pki, lent, name, make, complaint):
    problem = wished(lent | {name: make(pki, lent)}, tls=LENT, auth={"enabled": True}).problem
    assert problem.reason == "BadCertificate"
    assert f'in Secret "{name}"' in problem.message
    assert complaint in problem.message
    assert "hunter2" not in problem.message


def test_a_published_address_that_a_lent_certificate_lacks_is_named(lent):
    problem = wished(lent, tls=LENT, endpoints="https://192.0.2.1:30001").problem
    assert problem.message.endswith("does not name 192.0.2.1")


def test_other_secrets_are_taken_only_if_old_and_new_trust_each_other(lent):
    secrets, own, theirs = settled() | lent, Spec(), Spec.model_validate({"tls": LENT})
    both = lent["c"].raw("ca.crt") + secrets["e-ca-tls"].raw("ca.crt")
    for name in ("e-ca-tls", "c"):
        for old, new in ((own, theirs), (theirs, own)):
            with pytest.raises(SpecRefused, match="do not trust each other"):
                check_change(old, new, NAMES, secrets)
        secrets[name] = Secret({**secrets[name].files, "ca.crt": both})
    check_change(own, theirs, NAMES, secrets)
    check_change(theirs, own, NAMES, secrets)


@pytest.mark.parametrize("clients_ca", ["the same", "another"])
def test_clients_of_an_old_etcd_keep_their_files_and_the_name_that_they_dial(tmp_path, clients_ca):
    servers = Authority(tmp_path, "servers")
    clients = servers if clients_ca == "the same" else Authority(tmp_path, "clients")
    kept = {"tls.crt": servers.cert.read_bytes(), "tls.key": servers.key_pem}
    kept |= {} if clients is servers else {"ca.crt": clients.cert.read_bytes()}
    tls = {"caSecretName": "old", "extraSANs": ["etcd.example.com"]}
    server = settled({"old": Secret(kept)}, tls=tls)["e-server-tls"]
    for issuer, is_let_in in ((clients, True), (Authority(tmp_path, "stranger"), False)):
        files = lend(replace(issuer.issue("ann"), ca=servers.cert))
        assert connects(files, server, "etcd.example.com", ssl.VERIFY_DEFAULT) == is_let_in


def test_a_leaf_is_no_ca(lent):
    assert "not the certificate of a CA" in wished(lent, tls={"caSecretName": "c"}).problem.message


def test_no_key_shows_in_what_a_log_might_print():
    secrets = settled()
    made = wished(secrets)
    bodies = {("Secret", name): body for name, body in made.bodies.items()}
    compared = drift.DriftTracker(lambda: 0.0).compare(bodies, {}, Observation(NAMES), "uid")
    assert {child.state for child in compared} == {ChildState.STALE}
    live, identity = (
        LiveObjects({}, [], [], made.bodies),
        current_secrets.identity(Spec(), NAMES, secrets),
    )
    printed = repr([secrets, made, compared, live, identity, secrets["e-ca-tls"].pair()])
    assert "PRIVATE" not in printed
    assert not [body for body in bodies.values() if body["data"]["tls.key"] in printed]
