"""`petcd snapshot save`: turns etcdctl's flags into a client."""

import asyncio
import getpass
import os
import sys
from argparse import Namespace

from petcd.api.errors import Code, EtcdError
from petcd.api.snapshot.file import Progress
from petcd.config import ConfigError

# grpcio reads this as it loads. It would log each failed handshake, beside our own report.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

from petcd.client import backup, unverified
from petcd.client.channel import keepalive, target_of
from petcd.client.connection import Connection
from petcd.client.security import Tls

_REDIAL_S = 0.1


def save(flags: Namespace, progress: Progress) -> None:
    if len(flags.endpoints) != 1 or flags.discovery_srv:
        raise ConfigError(
            "snapshot must be requested to one selected node: give exactly one of --endpoints, "
            "and no --discovery-srv"
        )
    if flags.file.is_dir():
        raise ConfigError(f"{flags.file} is a directory; name the file to write")
    [endpoint] = flags.endpoints
    try:
        target_of(endpoint)
        tls = _tls(flags, endpoint)
    except ValueError as error:
        raise ConfigError(str(error)) from None
    except OSError as error:
        raise ConfigError(f"cannot reach {endpoint} over TLS: {error}") from None
    try:
        asyncio.run(_save(flags, endpoint, tls, _login(flags), progress))
    except EtcdError as error:
        raise ConfigError(f"cannot get a snapshot from {endpoint}: {error}") from None
    except TimeoutError:
        raise ConfigError(f"no snapshot from {endpoint} within --command-timeout") from None
    except OSError as error:
        raise ConfigError(f"cannot write {flags.file}: {error.strerror}") from None


def _tls(flags: Namespace, endpoint: str) -> Tls | None:
    if flags.insecure_skip_tls_verify and not endpoint.startswith("http://"):
        return unverified.trusting(endpoint, flags.cert, flags.key, flags.dial_timeout or None)
    tls = Tls.from_files(flags.cacert, flags.cert, flags.key)
    return None if tls == Tls() and flags.insecure_transport else tls


def _login(flags: Namespace) -> tuple[str, str] | None:
    if not flags.user:
        return None
    if flags.password:
        return flags.user, flags.password
    user, colon, password = flags.user.partition(":")
    if colon:
        return user, password
    return user, getpass.getpass() if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")


async def _save(
    flags: Namespace,
    endpoint: str,
    tls: Tls | None,
    login: tuple[str, str] | None,
    progress: Progress,
) -> None:
    pings = keepalive(flags.keepalive_time, flags.keepalive_timeout)
    async with (
        asyncio.timeout(flags.command_timeout or None),
        Connection(endpoint, tls=tls, channel_options=pings) as client,
    ):
        await _dial(client, flags.dial_timeout)
        if login:
            await client.sign_in(*login)
        await backup.save(client, flags.file, progress)


async def _dial(client: Connection, patience_s: float) -> None:
    """By a call, since only a call learns why there is no connection. Any answer will do."""
    cause = "no answer"
    try:
        async with asyncio.timeout(patience_s or None):
            while True:
                try:
                    await client.status()
                    return
                except EtcdError as error:
                    if error.code not in (Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED):
                        return
                    cause = error.message
                await asyncio.sleep(_REDIAL_S)
    except TimeoutError:
        raise ConfigError(
            f"cannot reach {client.endpoint} within --dial-timeout: {cause}"
        ) from None
