"""`petcd snapshot save`: copies one member, which it reaches as `petcd ctl` does."""

import asyncio
from contextlib import aclosing, suppress
from pathlib import Path

from petcd.api.errors import EtcdError
from petcd.api.pb.rpc_pb2 import RangeRequest, RangeResponse
from petcd.cli.console.streams import print_error
from petcd.cli.console.syntax import CommandLine
from petcd.cli.ctl.access import ClusterAccess
from petcd.client import backup
from petcd.client.transport.connection import Connection
from petcd.config import ConfigError
from petcd.config.urls import Url
from petcd.destinations import DestinationError, open_destination
from petcd.formats import age
from petcd.formats.etcd.snapshot_file import Progress
from petcd.formats.v2_nodes import COPIED_KEY
from petcd.v2_copy.source import notice_of, tls_for

_REDIAL_S = 0.1


async def save(line: CommandLine, file: Path, progress: Progress) -> None:
    if len(line.flags.endpoints) != 1 or line.flags.discovery_srv:
        raise ConfigError(
            "snapshot must be requested to one selected node: give exactly one of --endpoints, "
            "and no --discovery-srv"
        )
    if await asyncio.to_thread(file.is_dir):
        raise ConfigError(f"{file} is a directory; name the file to write")
    recipients = _recipients(line)
    access = await ClusterAccess.of(line)
    [url], tls = access.urls, await access.tls(access.urls)
    try:
        async with (
            asyncio.timeout(access.timeout_s),
            Connection(url, tls=tls, channel_options=access.channel_options) as member,
        ):
            await _dial(member, access.dial_timeout_s)
            member.token = access.token
            if access.login:
                await member.sign_in(*access.login)
            if recipients:
                await _save_encrypted(member, file, recipients, progress)
            else:
                await backup.save(member, file, progress)
    except (DestinationError, age.AgeError) as error:
        raise ConfigError(str(error)) from None
    except EtcdError as error:
        raise ConfigError(f"cannot get a snapshot from {url}: {error}") from None
    except TimeoutError:
        raise ConfigError(f"no snapshot from {url} within --command-timeout") from None
    except OSError as error:
        raise ConfigError(f"cannot write {file}: {error.strerror}") from None
    if notice := await _v2_notice(line, access):
        print_error(f"Warning: {notice}")


async def _v2_notice(line: CommandLine, access: ClusterAccess) -> str | None:
    """A snapshot of Go etcd has no trace of its v2 keys, so a restore cannot tell of them."""
    flags, [endpoint] = line.flags, access.urls
    with suppress(OSError, ValueError, EtcdError, ConfigError):
        scheme = "https" if await access.tls(access.urls) else "http"
        url = Url.parse(endpoint if "://" in endpoint else f"{scheme}://{endpoint}")
        tls = tls_for(
            flags.cacert, flags.cert, flags.key, skip_verify=flags.insecure_skip_tls_verify
        )
        if await notice_of(url, tls, None):
            copied = await access.call(
                RangeRequest(key=COPIED_KEY, serializable=True), RangeResponse
            )
            return await notice_of(url, tls, copied.kvs[0].value if copied.kvs else None)
    return None


def _recipients(line: CommandLine) -> list[age.Recipient]:
    # An unset shell variable must not turn encryption off.
    if "recipient" in line.given and not line.flags.recipient:
        raise ConfigError("--recipient is empty; give a public key, or a file of them")
    try:
        return age.read_recipients(line.flags.recipient)
    except age.AgeError as error:
        raise ConfigError(str(error)) from None


async def _save_encrypted(
    member: Connection, file: Path, recipients: list[age.Recipient], progress: Progress
) -> None:
    """Nothing reaches the disk in the clear."""
    folder = open_destination(str(file.parent))
    async with aclosing(backup.stream(member, progress)) as snapshot:
        await folder.write(file.name, age.encrypt(snapshot, recipients))


async def _dial(member: Connection, timeout_s: float) -> None:
    """Waits until the member answers. A call, unlike a channel's state, tells why it does not."""
    cause = "no answer"
    try:
        async with asyncio.timeout(timeout_s):
            while True:
                try:
                    return await member.ping()
                except EtcdError as error:
                    cause = error.message
                await asyncio.sleep(_REDIAL_S)
    except TimeoutError:
        raise ConfigError(
            f"cannot reach {member.endpoint} within --dial-timeout: {cause}"
        ) from None
