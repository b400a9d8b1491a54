"""`petcd gateway start`. Bytes are judged with plain sockets, and the whole with etcdctl."""

import hashlib
import os
import select
import socket
import struct
from collections import Counter
from contextlib import ExitStack, suppress

import pytest

from tests.harness.binaries import PETCD
from tests.harness.dns import DOMAIN
from tests.harness.etcdctl import Etcdctl
from tests.harness.member import Member
from tests.harness.ports import HOST, Port
from tests.harness.waiting import PATIENCE_S, eventually
from tests.integration.discovery.founding import BRISK, said

READY = "ready to proxy client requests"


class Gateway(Member):
    def launch(self, *flags, env=()):
        self.address = self.client_url.removeprefix("http://")
        self.port = int(self.address.rpartition(":")[2])
        return self.start(["gateway", "start", f"--listen-addr={self.address}", *flags], env)

    def serve(self, *flags):
        said(self.launch(*flags), READY)
        return self

    def dial(self):
        return socket.create_connection((HOST, self.port), PATIENCE_S)

    def open_files(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))


class Backend:
    """A port that the test itself accepts on, once it is `up`."""

    def __init__(self):
        self.port = Port()
        self.address = f"{HOST}:{self.port.number}"
        self.listener = None

    def up(self, backlog=64):
        self.listener = socket.create_server((HOST, self.port.number), backlog=backlog)
        self.listener.settimeout(PATIENCE_S)
        return self

    def accept(self):
        connection, _ = self.listener.accept()
        connection.settimeout(PATIENCE_S)
        return connection

    def down(self):
        if self.listener:
            self.listener.close()
        self.listener = None


@pytest.fixture
def gateway(tmp_path):
    made = Gateway("gateway", tmp_path, binary=PETCD)
    yield made
    made.close()
    assert "Traceback" not in made.log()


@pytest.fixture
def backends():
    made = [Backend() for _ in range(4)]
    yield made
    for backend in made:
        backend.down()
        backend.port.release()


def endpoints(*backends):
    return f"--endpoints={','.join(backend.address for backend in backends)}"


def reached(gateway, backends):
    """The index of the backend that one new connection comes to."""
    listeners = {it.listener: at for at, it in enumerate(backends) if it.listener}
    with gateway.dial() as client:
        client.sendall(b"x")
        while True:
            ready, _, _ = select.select(listeners, [], [], PATIENCE_S)
            with backends[listeners[ready[0]]].accept() as connection:
                if connection.recv(1):  # The gateway's own probes send nothing.
                    return listeners[ready[0]]


def spread(gateway, backends, count):
    return Counter(reached(gateway, backends) for _ in range(count))


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(2**20), b""))


def test_etcdctl_works_while_members_are_killed(new_cluster, gateway):
    cluster = new_cluster(3, flags=BRISK).start()
    first = cluster.leader()
    order = [first, *cluster.followers()]
    gateway.serve(f"--endpoints={','.join(member.client_url for member in order)}")
    etcdctl = Etcdctl(gateway)
    # The first connection goes to the first endpoint, so this watch loses its member.
    with etcdctl.popen("watch", "k", "--rev=1") as watch:
        try:
            first.client.put("k", "0")
            assert [watch.stdout.readline() for _ in range(3)] == ["PUT\n", "k\n", "0\n"]
            first.kill()
            for value in "123":
                assert etcdctl("put", "k", value) == "OK\n"
                assert etcdctl("get", "k", "--print-value-only") == f"{value}\n"
            assert [watch.stdout.readline() for _ in range(9)][2::3] == ["1\n", "2\n", "3\n"]
        finally:
            watch.kill()
    [record] = gateway.logged("deactivated endpoint")
    assert first.client_url.endswith(record["address"])


def test_a_failed_endpoint_is_left_alone_until_no_other_is_up(gateway, backends):
    one, two, three, _ = backends
    one.up(), three.up()
    gateway.serve(endpoints(one, two), endpoints(three), "--retry-delay=1h")
    assert set(spread(gateway, backends, 3)) == {0, 2}
    two.up()
    assert spread(gateway, backends, 6) == {0: 3, 2: 3}
    one.down(), three.down()
    assert spread(gateway, backends, 2) == {1: 2}
    two.down()
    with gateway.dial() as client:
        assert client.recv(1) == b""


def test_a_failed_endpoint_is_used_again_after_the_delay(gateway, backends):
    one, two, *_ = backends
    gateway.serve(endpoints(one, two.up()), "--retry-delay=50ms")
    assert reached(gateway, backends) == 1
    one.up()
    assert said(gateway, "activated endpoint")["address"] == one.address
    assert set(spread(gateway, backends, 4)) == {0, 1}


def test_priority_and_weight_come_from_the_records(gateway, backends, dns):
    for backend, (priority, weight) in zip(backends, [(1, 3), (1, 1), (2, 0), (2, 0)], strict=True):
        port = backend.up().port.number
        dns.srv("etcd-client-blue", f"a.{DOMAIN}", port, priority=priority, weight=weight)
    gateway.wrapper = dns.start().wrapper
    gateway.serve(f"--discovery-srv={DOMAIN}", "--discovery-srv-name=blue", "--insecure-discovery")
    assert spread(gateway, backends, 12) == {0: 9, 1: 3}
    backends[0].down()
    assert spread(gateway, backends, 4) == {1: 4}
    backends[1].down()
    assert spread(gateway, backends, 4) == {2: 2, 3: 2}


def test_only_an_endpoint_that_certifies_the_domain_is_used(gateway, new_cluster, dns, pki):
    def listed(host, priority, *sans):
        flags = pki.issue(host, (HOST, f"{host}.{DOMAIN}", *sans)).flags()
        [member] = new_cluster(pki=pki, flags=flags)
        port = member.client_url.rpartition(":")[2]
        dns.srv("etcd-client-ssl", f"{host}.{DOMAIN}", port, priority=priority)
        return member

    forged, late, good = listed("forged", 0), listed("late", 1, DOMAIN), listed("good", 2, DOMAIN)
    forged.start(), good.start()
    forged.wait_ready(), good.wait_ready()
    gateway.wrapper = dns.start().wrapper
    flags = [f"--discovery-srv={DOMAIN}", "--retry-delay=100ms"]
    assert gateway.launch(*flags).wait_exit() == 1
    assert f"no discovered endpoint has a trusted certificate for {DOMAIN}" in gateway.log()

    gateway.serve(*flags, f"--trusted-ca-file={pki.cert}")
    assert f"do not cover {DOMAIN}" in gateway.log()
    gateway.client_url, gateway.tls = f"https://{gateway.address}", good.tls
    assert gateway.connect().status().header.member_id == good.id
    late.start().wait_ready()
    said(gateway, "activated endpoint")
    assert gateway.connect().status().header.member_id == late.id
    late.kill(), good.kill()
    with gateway.dial() as client:
        assert client.recv(1) == b""


def test_plain_records_need_insecure_discovery_or_give_way_to_endpoints(gateway, backends, dns):
    dns.srv("etcd-client", f"a.{DOMAIN}", backends[0].up().port.number)
    gateway.wrapper = dns.start().wrapper
    assert gateway.launch(f"--discovery-srv={DOMAIN}").wait_exit() == 1
    assert "it has no TLS); --insecure-discovery turns this check off" in gateway.log()
    flags = [f"--discovery-srv={DOMAIN}", endpoints(backends[1].up())]
    assert gateway.launch(*flags, "--trusted-ca-file=missing.crt").wait_exit() == 1
    assert "cannot use the CA file missing.crt" in gateway.log()
    gateway.serve(*flags)
    assert spread(gateway, backends, 2) == {1: 2}


@pytest.fixture(params=["from the client", "from the member"])
def ends(request, gateway, backends):
    """A sender and a receiver, with the gateway between them. It must let go of both."""
    gateway.serve(endpoints(backends[0].up()))
    with gateway.dial() as client, backends[0].accept() as member:
        busy = gateway.open_files()
        yield (client, member) if request.param == "from the client" else (member, client)
    eventually(lambda: gateway.open_files() == busy - 2)


def test_an_answer_can_follow_a_half_close(ends):
    sender, receiver = ends
    sender.sendall(b"question")
    sender.shutdown(socket.SHUT_WR)
    assert read_all(receiver) == b"question"
    receiver.sendall(b"answer")
    receiver.shutdown(socket.SHUT_WR)
    assert read_all(sender) == b"answer"


def test_a_reset_ends_the_other_connection(ends):
    sender, receiver = ends
    sender.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sender.close()
    assert read_all(receiver) == b""


def test_a_receiver_that_does_not_read_holds_up_its_sender_alone(ends, gateway, backends):
    sender, receiver = ends
    chunk, sent, sent_bytes = os.urandom(2**20), hashlib.sha256(), 0
    while select.select([], [sender], [], 0.5)[1]:
        count = sender.send(chunk)
        sent.update(chunk[:count])
        sent_bytes += count
        assert sent_bytes < 64 * 2**20, "more than the kernel's buffers can hold"
    assert reached(gateway, backends) == 0
    sender.shutdown(socket.SHUT_WR)
    assert hashlib.sha256(read_all(receiver)).digest() == sent.digest()


@pytest.mark.soak
def test_what_comes_while_a_silent_endpoint_is_tried_reaches_the_next(gateway, backends):
    silent, other = backends[0].up(backlog=0), backends[1].up()
    gateway.serve(endpoints(silent, other))
    with ExitStack() as stack:
        # A listener whose queue is full answers no more SYNs.
        with suppress(TimeoutError):
            while True:
                stack.enter_context(socket.create_connection((HOST, silent.port.number), 0.2))
        client = stack.enter_context(gateway.dial())
        client.sendall(b"early")
        client.shutdown(socket.SHUT_WR)
        assert read_all(stack.enter_context(other.accept())) == b"early"
    assert said(gateway, "deactivated endpoint")["error"] == "no answer"


def test_systemd_is_told_and_sigterm_ends_open_connections(gateway, backends, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.settimeout(PATIENCE_S)
        systemd.bind(str(tmp_path / "notify"))
        gateway.launch(endpoints(backends[0].up()), env={"NOTIFY_SOCKET": systemd.getsockname()})
        assert systemd.recv(100) == b"READY=1"
    with gateway.dial() as client, backends[0].accept():
        assert gateway.stop() == 0
        assert client.recv(1) == b""


@pytest.mark.parametrize(
    ("flag", "status", "cause"),
    [
        ("--retry-delay=5", 2, 'invalid argument "5" for --retry-delay'),
        ("--listen-addr=23790", 2, "expected HOST:PORT"),
        ("--endpoints=unix://a", 2, "expected HOST:PORT"),
        ("--retry-dely=5s", 2, "did you mean --retry-delay?"),
        ("false", 2, '"false" is not a valid flag'),
        ("--endpoints=localhost:{own}", 1, "is the gateway itself"),
        ("--listen-addr={taken}", 1, "Address already in use"),
    ],
)
def test_a_bad_flag_is_refused(gateway, backends, flag, status, cause):
    flag = flag.format(own=gateway.client_url.rpartition(":")[2], taken=backends[1].up().address)
    assert gateway.launch(endpoints(backends[0]), flag).wait_exit() == status
    assert cause in gateway.log()
