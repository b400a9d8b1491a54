"""A port's time and memory are shared by user, however many connections each has."""

import asyncio
from collections import Counter
from unittest.mock import Mock

import pytest

from petcd.net.limits import memory_budget, pacing
from petcd.net.limits.memory_budget import ConnectionBudget, MemoryBudget
from petcd.net.limits.pacing import InputPacer, PacedTransport

KIB = 1 << 10
# Each KiB of input takes this long, on a clock that nothing else moves.
KIB_S = 1 / 4096


class Port:
    def __init__(self):
        self.pacer = InputPacer()
        self.time_s = 0.0
        self.received = []

    def connect(self, user):
        def receive(data):
            self.time_s += KIB_S * len(data) / KIB
            self.received.append((user, data))

        paced = PacedTransport(Mock(data_received=receive), self.pacer)
        paced.connection_made(Mock(is_closing=lambda: False))
        if user:
            paced.charge_to(user)
        return paced

    async def turn(self):
        """The bytes of each user that one turn of the loop takes in."""
        self.received.clear()
        await asyncio.sleep(0)
        counts = Counter()
        for user, data in self.received:
            counts[user] += len(data)
        return counts


@pytest.fixture
def port(monkeypatch):
    port = Port()
    monkeypatch.setattr(pacing, "monotonic", lambda: port.time_s)
    return port


def test_many_connections_gain_a_user_no_time(port):
    async def story():
        for user in ["many"] * 50 + ["one"] + [""] * 50:
            port.connect(user).data_received(bytes(100 * KIB))
        await port.turn()
        counts = await port.turn()
        assert counts["many"] == counts["one"] <= 8 * KIB
        assert counts[""] <= 8 * KIB
        port.connect("quiet").data_received(b"a request")
        assert port.received[-1] == ("quiet", b"a request")

    asyncio.run(story())


def test_many_users_take_turns_within_the_ports_budget(port):
    async def story():
        users = [f"user{number}" for number in range(100)]
        for user in users:
            port.connect(user).data_received(bytes(100 * KIB))
        served = []
        while len(served) < len(users):
            began_s = port.time_s
            served += await port.turn()
            assert port.time_s - began_s < 0.025
        assert served[: len(users)] == users

    asyncio.run(story())


def test_input_keeps_its_order_when_its_connection_passes_to_another_user(port):
    async def story():
        paced = port.connect("first")
        paced.data_received(bytes(10 * KIB))
        paced.charge_to("second")
        paced.data_received(b"last")
        for _ in range(10):
            await asyncio.sleep(0)
        assert b"".join(data for _, data in port.received) == bytes(10 * KIB) + b"last"

    asyncio.run(story())


def test_one_users_unread_answers_leave_room_for_the_others():
    async def story():
        memory = MemoryBudget()
        budgets = [ConnectionBudget(memory, int) for _ in range(5)]
        for budget, user in zip(budgets, ["noisy"] * 4 + ["quiet"], strict=True):
            budget.user = user
        for budget in budgets[:3]:
            budget.add(memory_budget.MAX_BYTES // 5)
        assert [budget.exhausted for budget in budgets] == [True] * 4 + [False]

    asyncio.run(story())
