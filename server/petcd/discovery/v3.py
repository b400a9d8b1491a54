"""v3 discovery: keys under /_etcd/registry/TOKEN in another cluster."""

import asyncio
import posixpath
import ssl
from collections import deque
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import grpc
from google.protobuf.message import Message

from petcd.api import errors
from petcd.api.errors import Code, EtcdError
from petcd.api.methods import METHODS
from petcd.api.pb import rpc_pb2 as pb
from petcd.client import unverified
from petcd.client.channel import open_channel, translate
from petcd.client.security import Tls
from petcd.config import discovery
from petcd.config.settings import Config, Url
from petcd.discovery.faults import DiscoveryError, Unreachable
from petcd.discovery.registry import Listing

T = TypeVar("T")
_Response = TypeVar("_Response", bound=Message)

# etcd's client does the same: a server hangs up on more frequent pings.
_LEAST_KEEPALIVE_S = 10.0
_LASTING = (Code.INVALID_ARGUMENT, Code.PERMISSION_DENIED, Code.UNIMPLEMENTED)
_DIALLED = (grpc.ChannelConnectivity.READY, grpc.ChannelConnectivity.TRANSIENT_FAILURE)


class V3Registry:
    """Each step has a connection of its own: steps are few, and so no token grows old."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._urls = deque(discovery.endpoint_urls(config))
        self._tls = _tls(config)
        root = posixpath.normpath(f"/_etcd/registry/{config.discovery_token}")
        self.size_key = f"{root}/_config/size"
        self._prefix, self._prefix_end = f"{root}/members/".encode(), f"{root}/members0".encode()

    async def read(self) -> Listing:
        ranges = (
            pb.RangeRequest(key=self.size_key.encode()),
            pb.RangeRequest(key=self._prefix, range_end=self._prefix_end),
        )
        response = await self._txn(
            pb.TxnRequest(success=[pb.RequestOp(request_range=it) for it in ranges])
        )
        sizes, members = (it.response_range.kvs for it in response.responses)
        entries = {
            _text(kv.key.removeprefix(self._prefix)): _text(kv.value)
            for kv in sorted(members, key=lambda kv: kv.create_revision)
        }
        return Listing(_text(sizes[0].value) if sizes else None, entries, response.header.revision)

    async def create(self, member: str, entry: str) -> None:
        key = self._prefix + member.encode()
        absent = pb.Compare(key=key, target=pb.Compare.CREATE, create_revision=0)
        put = pb.RequestOp(request_put=pb.PutRequest(key=key, value=entry.encode()))
        await self._txn(pb.TxnRequest(compare=[absent], success=[put]))

    async def wait(self, after: int) -> None:
        watch = pb.WatchCreateRequest(
            key=self._prefix, range_end=self._prefix_end, start_revision=after + 1
        )
        await self._anywhere(lambda visit: visit.first_change(watch))

    async def _txn(self, request: pb.TxnRequest) -> pb.TxnResponse:
        return await self._anywhere(lambda visit: visit.call("KV.Txn", request, pb.TxnResponse))

    async def _anywhere(self, step: Callable[["_Visit"], Awaitable[T]]) -> T:
        failures = []
        for url in tuple(self._urls):
            try:
                async with await self._open(url) as channel:
                    visit = _Visit(channel, self._config)
                    await visit.begin()
                    return await step(visit)
            except grpc.aio.AioRpcError as failure:
                error = translate(failure.code(), failure.details())
                if _is_lasting(error):
                    raise DiscoveryError(f"{url} refuses: {error}") from None
                failures.append(f"{url}: {error}")
            except TimeoutError:
                failures.append(f"{url}: no connection within --discovery-dial-timeout")
            except OSError as error:
                failures.append(f"{url}: {error}")
            self._urls.rotate(-1)
        raise Unreachable("; ".join(failures))

    async def _open(self, url: Url) -> grpc.aio.Channel:
        config, tls = self._config, self._tls if url.is_tls else None
        if tls and config.discovery_insecure_skip_tls_verify:
            pair = (config.discovery_cert, config.discovery_key)
            timeout_s = config.discovery_dial_timeout_s or None
            tls = await asyncio.to_thread(unverified.trusting, str(url), *pair, timeout_s)
        return open_channel(str(url), tls, _keepalive(config))


class _Visit:
    def __init__(self, channel: grpc.aio.Channel, config: Config) -> None:
        self._channel = channel
        self._config = config
        # A member without a leader would let a watch wait for ever.
        self._metadata: tuple[tuple[str, str], ...] = (("hasleader", "true"),)

    async def begin(self) -> None:
        config = self._config
        async with asyncio.timeout(config.discovery_dial_timeout_s or None):
            # After a failure, the first call tells its cause.
            while (state := self._channel.get_state(try_to_connect=True)) not in _DIALLED:
                await self._channel.wait_for_state_change(state)
        if not config.discovery_user:
            return
        login = pb.AuthenticateRequest(
            name=config.discovery_user, password=config.discovery_password
        )
        try:
            response = await self.call("Auth.Authenticate", login, pb.AuthenticateResponse)
        except grpc.aio.AioRpcError as error:
            if not isinstance(translate(error.code(), error.details()), errors.AuthNotEnabled):
                raise
        else:
            self._metadata += (("token", response.token),)

    async def call(self, method: str, request: Message, response: type[_Response]) -> _Response:
        send: grpc.aio.UnaryUnaryMultiCallable[bytes, _Response] = self._channel.unary_unary(
            METHODS[method].path, response_deserializer=response.FromString
        )
        timeout_s = self._config.discovery_request_timeout_s
        return await send(request.SerializeToString(), timeout=timeout_s, metadata=self._metadata)

    async def first_change(self, watch: pb.WatchCreateRequest) -> None:
        start: grpc.aio.StreamStreamMultiCallable[bytes, pb.WatchResponse] = (
            self._channel.stream_stream(
                METHODS["Watch.Watch"].path, response_deserializer=pb.WatchResponse.FromString
            )
        )
        request = pb.WatchRequest(create_request=watch).SerializeToString()
        async for response in start(iter([request]), metadata=self._metadata):
            if response.events or response.canceled:
                return


def _text(data: bytes) -> str:
    return data.decode(errors="replace").strip()


def _is_lasting(error: EtcdError) -> bool:
    return error.code in _LASTING and not isinstance(error, errors.AuthOldRevision)


def _keepalive(config: Config) -> list[tuple[str, int]]:
    if not config.discovery_keepalive_time_s:
        return []
    time_ms, timeout_ms = (
        min(round(1000 * seconds), 2**31 - 1)
        for seconds in (
            max(config.discovery_keepalive_time_s, _LEAST_KEEPALIVE_S),
            config.discovery_keepalive_timeout_s,
        )
    )
    return [
        ("grpc.keepalive_time_ms", time_ms),
        ("grpc.keepalive_timeout_ms", timeout_ms),
        ("grpc.http2.ping_timeout_ms", timeout_ms),
        ("grpc.http2.max_pings_without_data", 0),
    ]


def _tls(config: Config) -> Tls:
    # As in etcd, the system's authorities by default, and not those that grpcio ships with.
    system = ssl.get_default_verify_paths().cafile
    authorities = config.discovery_cacert or (Path(system) if system else None)
    try:
        tls = Tls.from_files(authorities, config.discovery_cert, config.discovery_key)
        # grpcio would take a bad pair for a service that is down.
        if config.discovery_cert:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.load_cert_chain(config.discovery_cert, config.discovery_key, password="")
    except ValueError as error:
        raise DiscoveryError(error) from None
    except OSError as error:
        raise DiscoveryError(f"--discovery-cert and --discovery-key are no pair: {error}") from None
    return tls
