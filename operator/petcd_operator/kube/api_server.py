"""The connection to the API server. All requests, kopf's too, pause together when it asks."""

import asyncio
import json
import logging
import ssl
import time
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Self

import aiohttp
from kubernetes.client import Configuration

from petcd import __version__
from petcd_operator import metrics, names

# The time for one answer. A write gets no more in all, since the reads behind it grow stale.
TIMEOUT_S = 15.0
# The time for a read, including its wait for a turn and its retries.
READ_TIMEOUT_S = 45.0
MAX_READS_AT_ONCE = 16
FIRST_BACKOFF_S = 0.25
MAX_BACKOFF_S = 16.0
# A wrong header must not stop the operator for days.
MAX_RETRY_AFTER_S = 600.0

_COLLECTIONS = {
    "ConfigMap": ("/api/v1", "configmaps"),
    "Deployment": ("/apis/apps/v1", "deployments"),
    "Event": ("/api/v1", "events"),
    "Job": ("/apis/batch/v1", "jobs"),
    "Node": ("/api/v1", "nodes"),
    "PersistentVolume": ("/api/v1", "persistentvolumes"),
    "PersistentVolumeClaim": ("/api/v1", "persistentvolumeclaims"),
    "Pod": ("/api/v1", "pods"),
    "PodDisruptionBudget": ("/apis/policy/v1", "poddisruptionbudgets"),
    "Secret": ("/api/v1", "secrets"),
    "Service": ("/api/v1", "services"),
    "StatefulSet": ("/apis/apps/v1", "statefulsets"),
    **{kind: (f"/apis/{names.API_VERSION}", plural) for kind, plural in names.PLURALS.items()},
}
_CLUSTER_SCOPED = ("Node", "PersistentVolume")
# These statuses pause all requests. A 500 does not, since it is mostly about one object and must
# not hold up the other clusters.
_UNAVAILABLE = (429, 502, 503, 504)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: tuple[tuple[str, str], ...] = ()
    body: bytes | None = field(default=None, repr=False)
    content_type: str = "application/json"


@dataclass(frozen=True)
class Answer:
    """Status 0 means that there was no answer, and then `data` says why."""

    status: int
    data: bytes = field(repr=False)


def collection_path(kind: str, namespace: str) -> str:
    """The path of a kind's objects in `namespace` or, if that is empty, in all namespaces."""
    prefix, plural = _COLLECTIONS[kind]
    if not namespace or kind in _CLUSTER_SCOPED:
        return f"{prefix}/{plural}"
    return f"{prefix}/namespaces/{namespace}/{plural}"


class ApiServer:
    def __init__(self, configuration: Configuration) -> None:
        self.url: str = configuration.host
        self._configuration = configuration
        self._pause = _Pause()
        self._reads = asyncio.Semaphore(MAX_READS_AT_ONCE)
        self.session = self.new_session()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.session.close()

    @property
    def failing(self) -> bool:
        return bool(self._pause.cause)

    def new_session(self) -> aiohttp.ClientSession:
        """A session without a deadline, whose requests carry the token and share the pause."""
        trust = ssl.create_default_context(cafile=self._configuration.ssl_ca_cert)
        # Python 3.13 turns this on, and the CAs of older Kubernetes clusters do not pass it.
        trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=trust),
            headers={"User-Agent": f"{names.OPERATOR}/{__version__}"},
            timeout=aiohttp.ClientTimeout(),
            middlewares=(self._send_when_allowed,),
        )

    async def send(self, request: Request) -> Answer:
        turn: AbstractAsyncContextManager[None] = nullcontext()
        timeout_s = TIMEOUT_S
        if request.method == "GET":
            turn, timeout_s = self._reads, READ_TIMEOUT_S
        try:
            async with (
                asyncio.timeout(timeout_s),
                turn,
                self.session.request(
                    request.method,
                    self.url + request.path,
                    params=request.query,
                    data=request.body,
                    headers={"Accept": "application/json", "Content-Type": request.content_type},
                ) as response,
            ):
                return Answer(response.status, await response.read())
        except TimeoutError:
            return Answer(0, (self._pause.cause or "no answer in time").encode())
        except aiohttp.ClientError as error:
            return Answer(0, str(error).encode())

    async def _send_when_allowed(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Repeats a request that was turned away, until the caller's deadline cancels it."""
        # A write may fail for a webhook of its own namespace, so only reads judge the server.
        reading = request.method == "GET"
        while True:
            await self._pause.wait()
            # The client library reads the token's file again each minute.
            if token := self._configuration.get_api_key_with_prefix("BearerToken"):
                request.headers["Authorization"] = token
            sent_at = time.monotonic()
            try:
                async with asyncio.timeout(TIMEOUT_S):
                    response = await send(request)
                    asked_s = await _retry_after_s(response)
            except (aiohttp.ClientError, TimeoutError) as error:
                metrics.api_request(request.method, 0)
                if reading:
                    self._pause.failed(sent_at, f"the API server does not answer: {error!r}")
                raise
            metrics.api_request(request.method, response.status)
            cause = f"the API server answers HTTP {response.status}"
            if asked_s is not None or (reading and response.status in _UNAVAILABLE):
                self._pause.failed(sent_at, cause, asked_s or 0.0)
                response.release()
                continue
            if response.status == HTTPStatus.UNAUTHORIZED:
                self._pause.failed(sent_at, cause)
            else:
                self._pause.succeeded(sent_at)
            return response


class _Pause:
    """The time before which nothing is sent. It doubles while the API server goes on failing."""

    def __init__(self) -> None:
        self.cause = ""
        self._began_at = 0.0
        self._ends_at = 0.0
        self._backoff_s = 0.0

    async def wait(self) -> None:
        # Another answer may extend it meanwhile.
        while (left_s := self._ends_at - time.monotonic()) > 0:  # noqa: ASYNC110
            await asyncio.sleep(left_s)

    def failed(self, sent_at: float, cause: str, asked_s: float = 0.0) -> None:
        now = time.monotonic()
        # Requests that were under way together count as one failure.
        if sent_at > self._began_at:
            self._began_at = now
            self._backoff_s = min(max(2 * self._backoff_s, FIRST_BACKOFF_S), MAX_BACKOFF_S)
            log.warning("%s; pausing for %g s", cause, max(self._backoff_s, asked_s))
        self.cause = cause
        self._ends_at = max(self._ends_at, self._began_at + self._backoff_s, now + asked_s)

    def succeeded(self, sent_at: float) -> None:
        if sent_at > self._began_at:
            self.cause, self._backoff_s = "", 0.0


async def _retry_after_s(response: aiohttp.ClientResponse) -> float | None:
    """How long the API server asks to be left alone, if it does."""
    text = response.headers.get("Retry-After", "").strip()
    if response.status not in _UNAVAILABLE or not text or await _is_about_a_budget(response):
        return None
    if text.isdecimal():
        return min(float(text), MAX_RETRY_AFTER_S)
    with suppress(ValueError):
        return min(parsedate_to_datetime(text).timestamp() - time.time(), MAX_RETRY_AFTER_S)
    return None


async def _is_about_a_budget(response: aiohttp.ClientResponse) -> bool:
    """A PodDisruptionBudget refuses an eviction with 429 too, which says nothing about load."""
    if response.url.name != "eviction":
        return False
    with suppress(ValueError, LookupError, TypeError):
        causes = json.loads(await response.read())["details"]["causes"]
        return any(cause["reason"] == "DisruptionBudget" for cause in causes)
    return False
