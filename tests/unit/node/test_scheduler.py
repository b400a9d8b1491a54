"""The budget and the fairness of the scheduler, on a clock that only the slices move."""

from types import SimpleNamespace

import pytest

from petcd.api import errors
from petcd.node import scheduler
from petcd.node.scheduler import FIRST_SLICES_S, MAX_JOBS, TURN_S, JobQueue, Read, Scheduler


class Loop:
    """A Runtime whose turns the test runs, with a record of the slices of each job."""

    def __init__(self):
        self.scheduler = Scheduler(self)
        self.store = SimpleNamespace(compacted=7, pins=[], effort=0)
        self.time_s = 0.0
        self.due, self.slices, self.ended = [], [], []

    def now_s(self):
        return self.time_s

    def soon(self, callback):
        self.due.append(callback)

    def turn(self):
        """Returns the names of the jobs that ran a slice."""
        due, self.due, self.slices = self.due, [], []
        for callback in due:
            callback()
        return self.slices

    def work(self, name, slices, slice_s):
        for number in range(slices):
            if number:
                yield
            self.time_s += slice_s
            self.slices.append(name)
        return name

    def job(self, name, slices, slice_s, queue=None):
        queue = queue or JobQueue(self.scheduler)
        queue.run(self.work(name, slices, slice_s), self.ended.append)

    def read(self, name, slices, slice_s, wanted=lambda: True, user=None):
        work, end = self.work(name, slices, slice_s), self.ended.append
        chosen = self.scheduler.share_of(user) if user else self.scheduler
        chosen.read(Read(self.store, work, lambda: 1000 * slices, wanted, end, end))


@pytest.fixture
def loop():
    return Loop()


def test_each_queue_runs_one_slice_in_a_turn_that_has_room(loop):
    for name in "abc":
        loop.job(name, 10, TURN_S / 10)
    assert [loop.turn(), loop.turn()] == [["a", "b", "c"]] * 2


def test_queues_share_one_budget_and_those_left_out_come_first_in_the_next_turn(loop):
    for name in "abcde":
        loop.job(name, 10, 0.6 * TURN_S)
    assert ["".join(loop.turn()) for _ in range(5)] == ["ab", "cd", "ea", "bc", "de"]


def test_many_jobs_of_one_kind_get_no_more_of_the_loop_than_one(loop):
    scans = JobQueue(loop.scheduler)
    for name in "abc":
        loop.job(name, 10, 0.001, scans)
    loop.job("-", 10, 0.001)
    assert ["".join(loop.turn()) for _ in range(4)] == ["a-", "b-", "c-", "a-"]


def test_a_read_of_one_slice_is_answered_at_once_beside_long_jobs(loop):
    loop.job("scan", 10, 2 * TURN_S)
    loop.turn()
    loop.read("short", 1, 0.001)
    assert loop.ended == ["short"]


def test_a_short_read_does_not_wait_for_longer_ones_to_end(loop):
    for _ in range(16):
        loop.read("long", 100, 0.0001)
    loop.read("short", 4, 0.0001)
    for _ in range(3):
        loop.turn()
    assert loop.ended == ["short"]


def test_only_a_few_reads_of_one_size_hold_a_growing_response(loop):
    for name in "abcdef":
        loop.read(name, 100, 0.0001)
    assert {name for _ in range(50) for name in loop.turn()} == set("abcd")


def test_a_flood_of_short_reads_is_served_in_order_and_starves_no_queue(loop):
    loop.job("scan", 100, 0.001)
    loop.job("sweep", 100, 0.001)
    for number in range(30):
        loop.read(number, 1, 0.4 * FIRST_SLICES_S)
    assert loop.ended == [0, 1, 2]
    for first in range(3, 30, 3):
        assert loop.turn() == ["scan", "sweep", first, first + 1, first + 2]


def test_a_long_entry_takes_from_the_budget_but_stops_neither_queues_nor_reads(loop):
    for name in "ab":
        loop.job(name, 10, 0.001)
    loop.scheduler.charge(2 * TURN_S)
    loop.read("read", 1, 0.001)
    assert loop.turn() == ["a", "read"]
    loop.scheduler.charge(2 * TURN_S)
    assert loop.turn() == ["b"]
    assert loop.turn() == ["a", "b"]


def test_no_turn_is_asked_for_once_all_is_done(loop):
    loop.job("scan", 2, 0.001)
    loop.read("read", 2, 0.001)
    assert len(loop.due) == 1
    loop.turn()
    assert (loop.ended, loop.due) == (["scan", "read"], [])


def test_a_read_pins_the_store_until_it_ends_or_is_given_up(loop):
    wanted = True
    loop.read("given up", 100, 0.001, lambda: wanted)
    loop.read("ends", 2, 0.001)
    assert loop.store.pins == [7, 7]
    wanted = False
    loop.turn()
    assert (loop.ended, loop.store.pins) == (["ends"], [])


def test_reads_beyond_the_limit_are_refused(loop, monkeypatch):
    monkeypatch.setattr(scheduler, "MAX_READS", 2)
    loop.read("queued", 100, TURN_S)
    loop.read("not begun", 1, 0.001)
    with pytest.raises(errors.RequestTooManyRequests):
        loop.read("refused", 1, 0.001)


def test_jobs_beyond_the_limit_are_refused_until_one_ends(loop):
    scans = JobQueue(loop.scheduler)
    for number in range(MAX_JOBS):
        loop.job(number, 2, 0.001, scans)
    with pytest.raises(errors.RequestTooManyRequests):
        loop.job("refused", 2, 0.001, scans)
    loop.turn()
    loop.job("admitted", 1, 0.001, scans)
    assert loop.ended == [0, "admitted"]


def test_many_reads_gain_a_user_no_time(loop):
    slice_s = 1.1 * scheduler.SHARE_S
    for number in range(200):
        loop.read("noisy", 4 ** (number % 4), slice_s, user="noisy")
    loop.read("quiet", 5, slice_s, user="quiet")
    assert loop.slices == ["noisy", "quiet"]
    for _ in range(4):
        slices = loop.turn()
        assert (slices.count("quiet"), slices.count("noisy") <= 2) == (1, True)
    assert "quiet" in loop.ended


def test_the_reads_of_many_users_keep_to_the_budget_and_all_end(loop):
    slice_s = TURN_S / 10
    for number in range(100):
        loop.read(number, 3, slice_s, user=f"user{number}")
    assert loop.time_s <= FIRST_SLICES_S + slice_s
    while loop.due:
        assert len(loop.turn()) * slice_s <= TURN_S + 2 * slice_s
    assert sorted(loop.ended) == list(range(100))


def test_a_users_read_runs_as_many_slices_as_its_share_has_room_for(loop):
    loop.read("list", 100, scheduler.SHARE_S / 3.5, user="user")
    loop.turn()
    assert loop.turn() == ["list"] * 4
