"""Many clients at once. Delay is counted in handshakes, not in seconds."""

import selectors

from tests.harness.crowd import attempts
from tests.harness.handshakes import lets_in
from tests.harness.waiting import PATIENCE_S

CLIENTS = 2000


def test_a_handshake_under_way_finishes_before_the_rest_are_started(start):
    member = start()
    new_attempt = attempts(member, PATIENCE_S)
    crowd = [new_attempt() for _ in range(CLIENTS)]
    assert lets_in(member.client_url, member.tls)  # So all before it have been accepted.
    with selectors.DefaultSelector() as selector:
        member.pause()
        for attempt in crowd:
            attempt.greet()
            selector.register(attempt.socket, selectors.EVENT_READ, attempt)
        member.resume()
        first = selector.select(PATIENCE_S)[0][0].data
        while not first.receive():
            pass
        member.pause()
        started = len(selector.select(0))
    for attempt in crowd:
        attempt.socket.close()
    assert started < 0.9 * CLIENTS
