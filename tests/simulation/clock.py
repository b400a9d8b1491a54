"""Simulated time, and each member's view of it."""

import heapq
import itertools
from random import Random


class Clock:
    def __init__(self, seed):
        self.rng = Random(seed)
        self.now_s = 0.0
        self._events = []
        self._order = itertools.count()

    def after(self, delay_s, action):
        heapq.heappush(self._events, (self.now_s + delay_s, next(self._order), action))

    def run(self, duration_s, until=lambda: False):
        """Returns whether `until` came true in time."""
        end_s = self.now_s + duration_s
        while self._events and self._events[0][0] <= end_s:
            if until():
                return True
            self.now_s, _, action = heapq.heappop(self._events)
            action()
        self.now_s = end_s
        return until()


class Runtime:
    """One run of one member. Once it has ended, nothing that it scheduled happens."""

    def __init__(self, clock, after_each):
        self.rng = Random(clock.rng.getrandbits(64))
        self.running = True
        self.cause = None
        self.paused_until_s = 0.0
        self.disk_stuck_until_s = 0.0
        self._clock = clock
        self._after_each = after_each
        self._epoch_s = self.rng.uniform(0, 1e6)
        self._speed = self.rng.uniform(0.95, 1.05)
        self._chores_end_s = 0.0

    def now_s(self):
        return self._epoch_s + self._clock.now_s * self._speed

    def unix_s(self):
        return 1.8e9 + self._clock.now_s

    def soon(self, callback):
        self.later(1e-5, callback)

    def later(self, delay_s, callback):
        self._clock.after(delay_s / self._speed, lambda: self.call(callback))

    def call(self, callback):
        if not self.running:
            return
        if self._clock.now_s < self.paused_until_s:
            self._clock.after(self.paused_until_s - self._clock.now_s, lambda: self.call(callback))
            return
        callback()
        self._after_each()

    def _disk_delay_s(self):
        stuck_s = max(self.disk_stuck_until_s - self._clock.now_s, 0)
        return stuck_s + self.rng.expovariate(1 / self.rng.choice([0.001] * 9 + [0.03]))

    def sync(self, work, done):
        self._off_loop(self._disk_delay_s(), work, lambda _: done())

    def background(self, work, done):
        self._chores_end_s = max(self._chores_end_s, self._clock.now_s) + self._disk_delay_s()
        self._off_loop(self._chores_end_s - self._clock.now_s, work, done)

    compute = background

    def _off_loop(self, delay_s, work, done):
        def run():
            if self.running:
                result = work()
                self.soon(lambda: done(result))

        self._clock.after(delay_s, run)

    def stop(self, cause):
        self.running, self.cause = False, cause
