"""Turns the global flags into connections. `petcd snapshot save` connects this way too."""

import asyncio
import os
from argparse import Namespace
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Self, TypeVar

from google.protobuf.message import Message

from petcd.api.errors import EtcdError
from petcd.cli.console.failure import BadArguments, CommandError, ExitCode
from petcd.cli.console.passwords import read_password
from petcd.cli.console.streams import print_error
from petcd.cli.console.syntax import CommandLine
from petcd.cli.ctl.pod import OwnPod
from petcd.client.transport import unverified
from petcd.client.transport.active_connection import CallKind
from petcd.client.transport.channel import keepalive, target_of
from petcd.client.transport.endpoints import Endpoints
from petcd.client.transport.tls import Tls
from petcd.state.auth.store import ROOT

_Response = TypeVar("_Response", bound=Message)

_NO_LIMIT_S = 365 * 24 * 3600.0
_LARGEST_OPTION = 2**31 - 1


class ClusterAccess:
    """The endpoints, TLS files and credentials with which one command reaches the cluster."""

    def __init__(self, line: CommandLine, urls: Sequence[str], pod: OwnPod | None) -> None:
        flags = self._flags = line.flags
        self.urls, self._pod = urls, pod
        self.timeout_s: float = flags.command_timeout or _NO_LIMIT_S
        self.dial_timeout_s: float = flags.dial_timeout or _NO_LIMIT_S
        options = (
            *keepalive(flags.keepalive_time or _NO_LIMIT_S, flags.keepalive_timeout or _NO_LIMIT_S),
            ("grpc.max_send_message_length", flags.max_request_bytes or -1),
            ("grpc.max_receive_message_length", flags.max_recv_bytes or -1),
        )
        self.channel_options = [(name, min(value, _LARGEST_OPTION)) for name, value in options]
        own_pod = None if flags.cert or flags.key else pod
        self._cert = own_pod.certificate if own_pod else flags.cert
        self._key = own_pod.key if own_pod else flags.key
        try:
            for url in urls:
                target_of(url)
            self._tls = self._verifying_tls()
        except ValueError as error:
            raise BadArguments(str(error)) from None
        self.login = login_of(flags)
        # In a pod the caller is root unless --user is given. Even an empty --user counts, since it
        # may be a script's unset variable.
        self.token = own_pod.root_token() if own_pod and "user" not in line.given else ""
        #: The environment for a command of the user's, copied before GRPC_VERBOSITY is set.
        self.environ = dict(os.environ)
        if flags.debug:
            user = ROOT if self.token else self.login and self.login[0]
            facts = {"cacert": flags.cacert, "cert": self._cert, "user": user}
            known = (f"{name}={value}" for name, value in facts.items() if value)
            print_error(" ".join((f"endpoints={','.join(urls)}", *known)))
        else:
            # Otherwise grpcio would log each failed handshake, beside our own error. It reads the
            # variable at its first connection.
            os.environ.setdefault("GRPC_VERBOSITY", "NONE")

    @classmethod
    async def of(cls, line: CommandLine) -> Self:
        check_flags(line)
        flags = line.flags
        if flags.discovery_srv:
            return cls(line, await discover(flags), None)
        pod = None if "endpoints" in line.given else OwnPod.find()
        return cls(line, [pod.endpoint] if pod else flags.endpoints, pod)

    def _verifying_tls(self) -> Tls | None:
        flags = self._flags
        tls = Tls.from_files(flags.cacert, self._cert, self._key)
        if self._pod:
            tls = self._pod.trusting(tls)
        elif flags.discovery_srv and not flags.insecure_discovery:
            tls = replace(tls, server_name=flags.discovery_srv)
        return None if tls == Tls() and flags.insecure_transport else tls

    def _skips_verifying(self, url: str) -> bool:
        return self._flags.insecure_skip_tls_verify and not url.startswith(("http:", "unix:"))

    async def tls(self, urls: Sequence[str]) -> Tls | None:
        """Returns the TLS settings for these URLs.

        grpcio cannot skip verification. So for --insecure-skip-tls-verify this fetches the
        certificate of the first URL that answers, and trusts that.
        """
        causes = []
        for url in filter(self._skips_verifying, urls):
            try:
                return await unverified.trust_presented(
                    url, self._cert, self._key, self.dial_timeout_s
                )
            except OSError as error:
                causes.append(f"cannot reach {url} over TLS: {error}")
        if causes:
            raise CommandError("; ".join(causes))
        return self._tls

    async def _open(self, urls: Sequence[str]) -> Endpoints:
        return Endpoints(
            urls,
            tls=await self.tls(urls),
            login=self.login,
            token=self.token,
            timeout_s=self.timeout_s,
            channel_options=self.channel_options,
        )

    @asynccontextmanager
    async def connect(self, url: str = "") -> AsyncIterator[Endpoints]:
        """Connects and signs in: to `url` if it is given, and else to any of the endpoints."""
        async with await self._open([url] if url else self.urls) as endpoints:
            if self.login:
                try:
                    await endpoints.retry(
                        lambda _: asyncio.sleep(0),
                        CallKind.REPEATABLE,
                        require_leader=False,
                        timeout_s=self.dial_timeout_s,
                    )
                except EtcdError as error:
                    raise CommandError(error.message, ExitCode.BAD_CONNECTION) from None
            yield endpoints

    async def only(self, cluster: Endpoints, url: str) -> Endpoints:
        """Connects to one member. The caller must close the result.

        It reuses the auth token of `cluster`, since a learner issues none.
        """
        return await self._open([url]) if self._skips_verifying(url) else cluster.only(url)

    async def call(self, request: Message, response: type[_Response]) -> _Response:
        async with self.connect() as cluster:
            return await cluster.call(request, response)


def check_flags(line: CommandLine) -> None:
    flags = line.flags
    # An unset variable in a script must not send it to the default endpoint, or drop its TLS.
    for name in line.given & {"endpoints", "discovery-srv", "cacert", "cert", "key"}:
        if not getattr(flags, name.replace("-", "_")):
            raise BadArguments(f"--{name} is empty")
    if "endpoints" in line.given and flags.discovery_srv:
        raise BadArguments("--endpoints and --discovery-srv exclude each other; choose one")
    if flags.discovery_srv_name and not flags.discovery_srv:
        raise BadArguments("--discovery-srv-name needs --discovery-srv")
    if flags.password and not flags.user:
        raise BadArguments("--password needs --user")


async def discover(flags: Namespace) -> list[str]:
    # dnspython is slow to load, so it is imported only here.
    from petcd.discovery import srv

    try:
        records = await srv.client_records(flags.discovery_srv, flags.discovery_srv_name)
    except srv.SrvError as error:
        raise CommandError(str(error)) from None
    urls = [str(it.url) for it in records if it.url.is_tls or flags.insecure_discovery]
    if not urls:
        raise CommandError(
            f"--insecure-discovery=false, and {flags.discovery_srv} lists no TLS endpoint"
        )
    return urls


def login_of(flags: Namespace) -> tuple[str, str] | None:
    if not flags.user:
        return None
    user, password = flags.user, flags.password
    if not password:
        user, colon, password = user.partition(":")
        password = password if colon else read_password()
    return utf8(user, "--user"), utf8(password, "the password")


def utf8(argument: str, what: str) -> str:
    """Checks an argument for a protobuf string, which unlike a key must be UTF-8."""
    try:
        return os.fsencode(argument).decode()
    except UnicodeError:
        raise BadArguments(f"{what} is not UTF-8") from None
