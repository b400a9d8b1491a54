"""A name server that answers for some names late, or never."""

import math
import socket
import threading
from collections import Counter
from contextlib import suppress

import dns.flags
import dns.message
import dns.rdatatype
import dns.rrset

from tests.harness.dns import Dns
from tests.harness.ports import HOST

NEVER = math.inf


class SlowDns(Dns):
    """A name is 127.0.0.1 unless `addresses` has it, and is answered after its `delays_s`."""

    def __init__(self, directory):
        super().__init__(directory)
        # So an unanswered look-up lasts for a minute.
        self.configure("options timeout:30 attempts:2")
        self.addresses, self.delays_s = {}, {}
        #: How often the address of each name was asked for.
        self.asked = Counter()
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind((self._address, 53))
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def stop(self):
        # It wakes the thread, although it fails on a socket that has no peer.
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._socket.close()

    def delay_s(self, name):
        return self.delays_s.get(name, 0)

    def _serve(self):
        while (received := self._socket.recvfrom(4096))[0]:
            query = dns.message.from_wire(received[0])
            question, response = query.question[0], dns.message.make_response(query)
            response.flags |= dns.flags.RA
            name = question.name.to_text(omit_final_dot=True)
            if question.rdtype == dns.rdatatype.A:
                self.asked[name] += 1
                address = self.addresses.get(name, HOST)
                response.answer.append(dns.rrset.from_text(question.name, 0, "IN", "A", address))
            if (delay_s := self.delay_s(name)) != NEVER:
                timer = threading.Timer(delay_s, self._answer, (response, received[1]))
                timer.daemon = True
                timer.start()

    def _answer(self, response, asker):
        with suppress(OSError):
            self._socket.sendto(response.to_wire(), asker)


def go_by_name(cluster, names):
    """Before the first start: peers reach each member as `host_of` it, and ask `names`."""
    for member in cluster:
        member.wrapper = names.wrapper
        member.peer_url = member.peer_url.replace(HOST, host_of(member))
        member.flags["initial-advertise-peer-urls"] = member.peer_url
    for member in cluster:
        member.flags["initial-cluster"] = ",".join(f"{m.name}={m.peer_url}" for m in cluster)
    return cluster


def host_of(member):
    return f"{member.name}.petcd.test"
