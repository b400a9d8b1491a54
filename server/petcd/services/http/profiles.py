"""/debug/pprof/: where the event loop spends its time, and what each thread is doing."""

import cProfile
import io
import marshal
import pstats
import sys
import threading
import traceback
from collections.abc import Callable
from functools import partial
from http import HTTPStatus

from petcd.api.errors import EtcdError
from petcd.api.methods import Kind
from petcd.net.call import (
    HttpChannel,
    HttpHandler,
    HttpRequest,
    HttpResponse,
    HttpStream,
    HttpStreamRoute,
    Respond,
)
from petcd.net.http import messages
from petcd.node.protocols import Runtime

_ROOT = "/debug/pprof/"
_DEFAULT_S, _MAX_S = 30, 600
_LISTED_FUNCTIONS = 100
_INDEX = f"""\
{_ROOT}profile?seconds={_DEFAULT_S}    the functions that the event loop spends most time in
{_ROOT}profile?format=pstats the whole profile, for Python's pstats module
{_ROOT}goroutine             the stack of each thread
""".encode()


def http() -> dict[str, HttpHandler]:
    return {_ROOT: _index, f"{_ROOT}goroutine": _stacks}


def http_streams(runtime: Runtime) -> dict[str, HttpStreamRoute]:
    def start(request: HttpRequest, channel: HttpChannel) -> HttpStream:
        profiling = _Profiling(channel, binary=request.query.get("format") == ["pstats"])
        seconds = request.query.get("seconds", [str(_DEFAULT_S)])[0]
        if not (seconds.isdecimal() and len(seconds) < 10 and 0 < int(seconds) <= _MAX_S):
            cause = f"seconds={seconds!r}: must be a whole number from 1 to {_MAX_S}\n"
            channel.respond(HttpResponse(HTTPStatus.BAD_REQUEST, cause.encode()))
        elif profiling.start():
            runtime.later(int(seconds), profiling.report)
        else:
            cause = "a profile is being taken; try again when it is done\n"
            channel.respond(HttpResponse(HTTPStatus.CONFLICT, cause.encode()))
        return profiling

    return {f"{_ROOT}profile": HttpStreamRoute(Kind.SERVER_STREAM, start)}


def _index(request: HttpRequest, respond: Respond) -> None:
    status = HTTPStatus.OK if request.path == _ROOT else HTTPStatus.NOT_FOUND
    respond(HttpResponse(status, _INDEX))


def _stacks(_: HttpRequest, respond: Respond) -> None:
    names = {thread.ident: thread.name for thread in threading.enumerate()}
    lines = []
    for thread, innermost in sys._current_frames().items():
        lines.append(f"thread {names.get(thread, thread)}:")
        # The source lines are left out, since they would have to be read from the disk.
        for frame, line in traceback.walk_stack(innermost):
            lines.append(f"  {frame.f_code.co_qualname} ({frame.f_code.co_filename}:{line})")
        lines.append("")
    respond(HttpResponse(HTTPStatus.OK, "\n".join(lines).encode(errors="replace")))


if sys.version_info >= (3, 12):

    def _ignore_other_threads() -> None:
        """cProfile is told of every thread's calls, and would put them all on one stack."""
        monitoring, ident = sys.monitoring, threading.get_ident
        ours = ident()

        def pass_on(callback: Callable[..., object], *details: object) -> object:
            return callback(*details) if ident() == ours else None

        for event in filter(None, vars(monitoring.events).values()):
            if callback := monitoring.register_callback(monitoring.PROFILER_ID, event, None):
                filtered = partial(pass_on, callback)
                monitoring.register_callback(monitoring.PROFILER_ID, event, filtered)


class _Profiling(HttpStream):
    """Traces the loop's thread while it goes on serving.

    A sampling thread would cost less, but only runs when the loop lets go of the interpreter's
    lock, and so would see little but system calls.
    """

    def __init__(self, channel: HttpChannel, *, binary: bool) -> None:
        self._channel = channel
        self._binary = binary
        self._profile: cProfile.Profile | None = None

    def start(self) -> bool:
        """Returns False if the thread has a profiler already."""
        if sys.getprofile() is not None:
            return False
        profile = cProfile.Profile()
        try:
            profile.enable()
        except ValueError:  # From Python 3.12 on, this reports another profiler.
            return False
        if sys.version_info >= (3, 12):
            _ignore_other_threads()
        self._profile = profile
        return True

    def report(self) -> None:
        profile, self._profile = self._profile, None
        if profile is None:
            return
        profile.create_stats()
        if self._binary:
            body = marshal.dumps(profile.stats)
            self._channel.respond(HttpResponse(HTTPStatus.OK, body, "application/octet-stream"))
            return
        text = io.StringIO()
        pstats.Stats(profile, stream=text).sort_stats("tottime").print_stats(_LISTED_FUNCTIONS)
        self._channel.respond(HttpResponse(HTTPStatus.OK, text.getvalue().encode(errors="replace")))

    def fail(self, error: EtcdError) -> None:
        self._channel.respond(messages.error_response(error))

    def on_end(self) -> None:
        profile, self._profile = self._profile, None
        if profile is not None:
            profile.disable()
