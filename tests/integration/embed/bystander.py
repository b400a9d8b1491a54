"""A program that embeds servers, and checks that it is as it was. It needs a process to itself."""

import asyncio
import faulthandler
import gc
import logging
import os
import resource
import signal
import sys
import tempfile
import threading
import warnings

from tests.harness.waiting import eventually


def loop_policy():
    # Python 3.14 deprecates policies, but still obeys one.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return asyncio.get_event_loop_policy()


def settings():
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return {
        "signals": {number: signal.getsignal(number) for number in signal.valid_signals()},
        "logging": {
            logger.name: (logger.level, logger.handlers[:], logger.propagate)
            for logger in loggers
            if isinstance(logger, logging.Logger)
            and (logger is logging.root or logger.name.startswith("petcd"))
            and (logger.level or logger.handlers or not logger.propagate)
        },
        "collector": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "policy": loop_policy(),
        "switch interval": sys.getswitchinterval(),
        "open files": resource.getrlimit(resource.RLIMIT_NOFILE),
        "hooks": (sys.excepthook, threading.excepthook, faulthandler.is_enabled()),
    }


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def main():
    before = settings()
    from petcd.embed import AsyncServer, Server

    def blocking():
        with Server() as server:
            server.client.put("k", "v")
            assert settings() == before
            assert os.listdir(tempfile.gettempdir())

    async def asynchronous():
        async with AsyncServer() as server:
            await server.client.put("k", "v")

    def both():
        blocking()
        asyncio.run(asynchronous())
        assert settings() == before
        assert os.listdir(tempfile.gettempdir()) == []
        eventually(lambda: threading.enumerate() == [threading.main_thread()])

    with Server():
        pass
    assert threading.enumerate() == [threading.main_thread()]
    # The native libraries open a few descriptors once, for the whole process.
    both()
    opened = descriptors()
    for _ in range(3):
        both()
    eventually(lambda: descriptors() <= opened)


if __name__ == "__main__":
    main()
