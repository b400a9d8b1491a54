"""What is odd about a source, or about the way to it, is told and does not stop a member."""

import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from petcd.api.methods import METHODS
from petcd.api.pb.standby_pb2 import FOLLOWING
from tests.harness.binaries import ETCD
from tests.harness.ports import Port
from tests.harness.waiting import PATIENCE_S, eventually
from tests.integration.standby.gates import Gate
from tests.integration.standby.pairs import await_status, follow

pytestmark = pytest.mark.soak


@pytest.fixture
def source(new_cluster):
    return new_cluster(binary=ETCD, flags={"bcrypt-cost": 4}).start()


def test_a_name_that_is_not_utf8_never_reaches_the_log(source, new_standby):
    theirs, armed = source[0].client, []
    add_role = theirs.channel.unary_unary(METHODS["Auth.RoleAdd"].path)
    delete_role = theirs.channel.unary_unary(METHODS["Auth.RoleDelete"].path)
    named_ff = b"\x0a\x01\xff"
    with Gate(source, lambda chunk: armed and b"/Snapshot" in chunk) as gate:
        member = new_standby(gate)[0]
        armed.append(True)
        # The standby asks for a snapshot to learn this password, and that has the role too.
        theirs.call("Auth.UserAdd", name="ann", password="ann's")
        gate.await_closed()
        add_role(named_ff, timeout=PATIENCE_S)
        gate.open()

        eventually(lambda: not member.running or "is not UTF-8" in member.log())

        assert member.running, member.log()
        delete_role(named_ff, timeout=PATIENCE_S)
        await_status(member.client, lambda it: it.state == FOLLOWING and not it.obstacles)


def test_the_kernel_probes_idle_connections_to_the_source(source, new_standby):
    new_standby(source)
    source[0].client.close()
    port = f":{urlsplit(source[0].client_url).port:04X}"

    def probed():
        """How many connections to the source have a keep-alive timer of 10 s at most."""
        rows = (it.split() for it in Path("/proc/net/tcp").read_text().splitlines())
        timers = [it[5].split(":") for it in rows if it[2].endswith(port) and it[3] == "01"]
        return sum(kind == "02" and int(ticks, 16) <= 1000 for kind, ticks in timers)

    # One carries the calls, and one the watch.
    eventually(lambda: probed() >= 2)


def test_etcds_grpc_proxy_is_named_as_a_cause(source, new_cluster, tmp_path):
    port = Port()
    address = urlsplit(port.url).netloc
    flags = [f"--listen-addr={address}", f"--advertise-client-url={address}"]
    flags += [f"--endpoints={source[0].client_url}", f"--data-dir={tmp_path / 'proxy'}"]
    with subprocess.Popen([ETCD, "grpc-proxy", "start", *flags]) as proxy:
        try:
            [member] = follow(new_cluster(), [port.url])
            await_status(member.wait_serving().client, lambda it: "gRPC proxy" in it.problem)
        finally:
            proxy.kill()
            port.release()
