"""petcd trusts the certificates that etcd trusts, and no others. A seed is a test."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from petcd.net.x509.certificate import parse
from tests.harness import x509
from tests.harness.binaries import ETCD, SERVER
from tests.harness.handshakes import lets_in
from tests.harness.pki import Authority
from tests.harness.ports import HOST
from tests.harness.waiting import PATIENCE_S, eventually
from tests.integration.differential.certificates import cases


def seeds(quick, long):
    soak = (pytest.param(seed, marks=pytest.mark.soak) for seed in range(100, 100 + long))
    return pytest.mark.parametrize("seed", [*range(quick), *soak], ids="seed-{}".format)


def holders(seed, count, directory, protocol):
    """Each case that OpenSSL is willing to show, with a context that shows it."""
    found = []
    for case in cases(seed, count):
        context = ssl.SSLContext(protocol)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        context.set_ciphers("DEFAULT:@SECLEVEL=0")
        # Under TLS 1.2, OpenSSL would not serve with some of them.
        if protocol == ssl.PROTOCOL_TLS_CLIENT and len(found) % 4 == 0:
            context.maximum_version = ssl.TLSVersion.TLSv1_2
        with suppress(ssl.SSLError):
            context.load_cert_chain(x509.write(directory / "pem", case.shown, case.chain[0].key))
            found.append((case, context))
    return found


def ca_file(directory, holders):
    """etcd does not start with one that it cannot read. That fails the test if petcd can."""
    readable = []
    for draft in (draft for case, _ in holders for draft in case.trusted):
        with suppress(ValueError):
            parse(draft.der)
            readable.append(draft)
    return x509.write(directory / "trusted.crt", readable)


def compare(holders, ours, theirs):
    differences = [
        f"petcd {'accepts' if our else 'refuses'} {case.host} {case.oddities}"
        for (case, _), our, their in zip(holders, ours, theirs, strict=True)
        if our != their
    ]
    assert not differences, "\n".join(differences)
    assert 0.15 < sum(theirs) / len(theirs) < 0.85, "agreeing on one verdict shows little"


@seeds(quick=1, long=60)
def test_the_certificates_of_clients_and_of_peers_that_call(new_cluster, tmp_path, seed):
    callers = holders(seed, 200, tmp_path, ssl.PROTOCOL_TLS_CLIENT)
    trusted = ca_file(tmp_path, callers)

    def verdicts(binary):
        flags = {"trusted-ca-file": trusted, "peer-trusted-ca-file": trusted}
        flags["experimental-peer-skip-client-san-verification"] = "true"
        member = new_cluster(binary=binary, pki=Authority(tmp_path / "pki"), flags=flags)[0].start()
        eventually(lambda: not member.running or member.logged("ready to serve client requests"))
        assert member.running, member.log()[-1000:]
        urls = member.client_url, member.client_url, member.peer_url
        return [lets_in(urls[number % 3], tls) for number, (_, tls) in enumerate(callers)]

    compare(callers, verdicts(SERVER), verdicts(ETCD))


@seeds(quick=1, long=60)
def test_the_certificates_of_peers_that_are_dialled(new_cluster, tmp_path, seed):
    """Each case is the certificate of one peer, which sees whether the member talks to it."""
    peers = holders(f"dialled {seed}", 60, tmp_path, ssl.PROTOCOL_TLS_SERVER)
    flags = {"peer-trusted-ca-file": ca_file(tmp_path, peers)}

    def is_talked_to(listener, context):
        with listener, listener.accept()[0] as connection:
            connection.settimeout(PATIENCE_S)
            try:
                with context.wrap_socket(connection, server_side=True) as secured:
                    return secured.recv(1) != b""
            except (ssl.SSLError, ConnectionError):
                return False

    def verdicts(binary):
        member = new_cluster(binary=binary, pki=Authority(tmp_path / "pki"), flags=flags)[0]
        with ExitStack() as stack:
            stack.callback(member.close)
            pool, answers = stack.enter_context(ThreadPoolExecutor(len(peers))), []
            for number, (case, context) in enumerate(peers):
                listener = socket.create_server((HOST, 0))
                listener.settimeout(PATIENCE_S)
                url = f"https://{case.host}:{listener.getsockname()[1]}"
                member.flags["initial-cluster"] += f",p{number}={url}"
                answers.append(pool.submit(is_talked_to, listener, context))
            member.start()
            return [answer.result() for answer in answers]

    compare(peers, verdicts(SERVER), verdicts(ETCD))
