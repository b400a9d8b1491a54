"""Simulated time, and each member's view of it."""

import itertools
from heapq import heappop, heappush
from random import Random

_TURN_S = 1e-5


class Clock:
    def __init__(self, seed):
        self.rng = Random(seed)
        self.now_s = 0.0
        # The highest rate at which any member's clock has run.
        self.fastest = 1.0
        self._events = []
        self._order = itertools.count()

    def after(self, delay_s, action, runtime=None):
        """With a `runtime`, the action is a step of that member."""
        heappush(self._events, (self.now_s + delay_s, next(self._order), action, runtime))

    def run(self, duration_s, until=None):
        """Returns whether `until` came true in time."""
        end_s, events = self.now_s + duration_s, self._events
        while events and events[0][0] <= end_s:
            if until and until():
                return True
            self.now_s, order, action, runtime = heappop(events)
            if runtime is None:
                action()
            elif not runtime.running:
                continue
            elif self.now_s < runtime.paused_until_s:
                heappush(events, (runtime.paused_until_s, order, action, runtime))
            else:
                action()
                runtime.after_step()
        self.now_s = end_s
        return bool(until and until())


class Runtime:
    """One member's event loop, from a start to a stop. After that, nothing it scheduled runs."""

    def __init__(self, clock, after_step):
        self.rng = Random(clock.rng.getrandbits(64))
        self.running = True
        self.cause = None
        self.paused_until_s = 0.0
        self.disk_stuck_until_s = 0.0
        self.disk_delay_s = 0.001
        self.after_step = after_step
        self._clock = clock
        self._epoch_s = self.rng.uniform(0, 1e6)
        self._speed = 1.0
        self._chores_end_s = 0.0
        self.set_speed(self.rng.uniform(0.95, 1.05))

    @property
    def awake(self):
        return self.running and self._clock.now_s >= self.paused_until_s

    def set_speed(self, speed):
        self._epoch_s += self._clock.now_s * (self._speed - speed)
        self._speed = speed
        self._clock.fastest = max(self._clock.fastest, speed)

    def now_s(self):
        return self._epoch_s + self._clock.now_s * self._speed

    def unix_s(self):
        return 1.8e9 + self._clock.now_s

    def soon(self, callback):
        self._clock.after(_TURN_S, callback, self)

    def later(self, delay_s, callback):
        self._clock.after(delay_s / self._speed, callback, self)

    def _disk_wait_s(self):
        mean_s = self.disk_delay_s if self.rng.random() < 0.9 else self.disk_delay_s + 0.03
        return self.rng.expovariate(1 / mean_s)

    def _stuck_s(self):
        return max(self.disk_stuck_until_s - self._clock.now_s, 0)

    def sync(self, work, done):
        self._off_loop(self._stuck_s() + self._disk_wait_s(), work, lambda _: done())

    def background(self, work, done):
        now_s = self._clock.now_s
        # Jobs that wait for a stuck disk wait together, and not one such time each.
        self._chores_end_s = max(self._chores_end_s, now_s + self._stuck_s()) + self._disk_wait_s()
        self._off_loop(self._chores_end_s - now_s, work, done)

    compute = background

    def _off_loop(self, delay_s, work, done):
        """The member takes other steps before `work` runs, and again before `done` does."""

        def run():
            if self.running:
                result = work()
                self._clock.after(self.disk_delay_s / 4, lambda: done(result), self)

        self._clock.after(delay_s, run)

    def stop(self, cause):
        self.running, self.cause = False, cause
