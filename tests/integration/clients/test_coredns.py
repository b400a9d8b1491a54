"""CoreDNS 1.8.4, whose Go client sends `#initially=[http://host:port]` as its :authority."""

import subprocess
from contextlib import ExitStack

import dns.exception
import dns.message
import dns.query
import pytest

from tests.harness.binaries import ROOT, clean_environment
from tests.harness.ports import HOST, Port
from tests.harness.proxy import Proxy
from tests.harness.waiting import eventually

COREDNS = ROOT / ".cache/coredns/bin/coredns"


@pytest.mark.parametrize("proxied", [False, True], ids=["member", "proxy"])
def test_coredns_answers_from_its_keys(server, client, tmp_path, proxied):
    client.put("/skydns/test/petcd/web", '{"host": "192.0.2.7"}')
    with ExitStack() as stack:
        if proxied:
            server = stack.enter_context(Proxy(tmp_path, [server])).start().wait_ready()
        port = Port()
        stack.callback(port.release)
        (tmp_path / "Corefile").write_text(
            f"petcd.test:{port.number} {{\n"
            f"  bind {HOST}\n"
            f"  etcd {{\n    endpoint {server.client_url}\n  }}\n"
            "}\n"
        )
        coredns = subprocess.Popen([COREDNS, "-quiet"], cwd=tmp_path, env=clean_environment())
        stack.enter_context(coredns)
        stack.callback(coredns.kill)

        question = dns.message.make_query("web.petcd.test", "A")
        response = eventually(
            lambda: dns.query.tcp(question, HOST, timeout=10, port=port.number),
            despite=(OSError, dns.exception.Timeout),
        )
    assert [record.address for records in response.answer for record in records] == ["192.0.2.7"]
