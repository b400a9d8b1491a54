"""A client's call, handed straight to a member's services."""

from petcd.api import errors
from petcd.api.methods import METHODS


class Call:
    def __init__(
        self, host, name, request, on_message=None, on_error=None, metadata=None, common_name=None
    ):
        self.name = name
        self.common_name = common_name
        self.ended = self.congested = False
        self.responses = []
        self.error = None
        self._host = host
        self._runtime = host.runtime
        self._method = METHODS[name]
        self._on_message = on_message or self.responses.append
        self._on_error = on_error
        self._metadata = metadata or {}
        self._stream = None
        routes, path = host.routes, self._method.path.encode()

        def begin():
            if path in routes.unary:
                routes.unary[path](self, request.SerializeToString())
            else:
                self._stream = routes.streams[path](self)
                self._stream.on_message(request.SerializeToString())

        self._enter(begin)

    @property
    def alive(self):
        return not self.ended and self._runtime.running

    def _enter(self, action):
        def guarded():
            try:
                if not self.ended:
                    action()
            except errors.EtcdError as error:
                self.fail(error)

        self._runtime.soon(guarded)

    def write(self, request):
        self._enter(lambda: self._stream.on_message(request.SerializeToString()))

    def set_congested(self, congested):
        self.congested = congested
        if not congested:
            self._enter(lambda: self._stream.on_writable())

    def metadata(self, name):
        return self._metadata.get(name)

    def charge_to(self, user):
        """There is no connection to charge."""

    def require_room(self, size_bytes):
        """Nothing is left unread."""

    def send(self, message):
        if not self.ended:
            self._on_message(self._method.response.FromString(message))

    def send_parts(self, parts):
        self.send(b"".join(parts))

    def reply(self, message):
        self.send(message)
        self.finish()

    def finish(self):
        if not self.ended and self._stream:
            self._runtime.soon(self._stream.on_end)
        self.ended = True

    def fail(self, error):
        if not self.ended:
            self.error = error
            self.finish()
            if self._on_error:
                self._on_error(error)
