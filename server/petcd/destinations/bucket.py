"""A folder in a bucket of S3, Google Cloud Storage or Azure, through obstore.

obstore's blocking calls are used, each on a thread. Its async ones wake the loop from a thread of
Rust's, which aborts the process if Python ends before that thread has returned.
"""

import asyncio
import html
import re
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

import obstore
from obstore.exceptions import (
    AlreadyExistsError,
    BaseError,
    PermissionDeniedError,
    PreconditionError,
)
from obstore.store import S3Store

from petcd.destinations import clouds, object_lock
from petcd.destinations.protocol import (
    CHUNK_BYTES,
    AlreadyExists,
    Chunks,
    Denied,
    Destination,
    DestinationError,
    Entry,
    NotFound,
    as_chunks,
    checked_name,
    folder_of,
)
from petcd.destinations.urls import BucketUrl
from petcd.destinations.variables import Variables
from petcd.system.threads import in_daemon_thread

if TYPE_CHECKING:
    from obstore import GetOptions, ObjectMeta

# An upload has at most 10,000 parts, so a file has at most 80 GiB.
PART_BYTES = 8 << 20
_PARTS_AT_ONCE = 3
# How long a write that has failed, or was cancelled, waits for the bucket to drop its parts.
_ABORT_S = 5.0
_MAX_CAUSE_CHARS = 400

T = TypeVar("T")


class Bucket(Destination):
    def __init__(self, url: BucketUrl, environ: Mapping[str, str], timeout_s: float) -> None:
        self._url = url
        self._root = url.folder and f"{url.folder}/"
        self._variables = Variables(url, environ)
        self._timeout_s = timeout_s
        self._keeps_conditions = False
        with self._explained("use"):
            self._store = clouds.build(url, self._variables, timeout_s)

    def location(self, name: str = "") -> str:
        return f"{self._url}/{name}".removesuffix("/")

    async def write(self, name: str, content: bytes | Chunks) -> int:
        key = self._key(name)
        chunks = aiter(as_chunks(content) if isinstance(content, bytes) else content)
        head = bytearray()
        while len(head) <= PART_BYTES:
            if (chunk := await anext(chunks, None)) is None:
                put = partial(obstore.put, self._store, key, bytes(head), use_multipart=False)
                await self._call("write", name, put)
                return len(head)
            head += chunk
        upload = _Upload(self._store, key)
        try:
            chunk = bytes(head)
            del head
            while chunk is not None:
                with self._explained("write", name):
                    await upload.send(chunk)
                chunk = await anext(chunks, None)
            with self._explained("write", name):
                return await upload.finish()
        finally:
            await upload.abort()

    async def create(self, name: str, content: bytes) -> None:
        if not await self._put_if_absent(name, content):
            raise AlreadyExists(f"{self.location(name)} already exists")
        # Some servers take the condition and ignore it. They take the same request twice.
        if not self._keeps_conditions and await self._put_if_absent(name, content):
            raise DestinationError(
                f"the server of {self._url} ignores the condition that a file must be new, so it "
                "cannot keep two writers apart; upgrade it, or use another destination"
            )
        self._keeps_conditions = True

    async def _put_if_absent(self, name: str, content: bytes) -> bool:
        with self._explained("write", name), suppress(AlreadyExistsError, PreconditionError):
            key = self._key(name)
            await in_daemon_thread(lambda: obstore.put(self._store, key, content, mode="create"))
            return True
        return False

    async def read(
        self, name: str, start: int = 0, end: int | None = None
    ) -> AsyncGenerator[bytes, None]:
        options: GetOptions = {}
        if end is not None:
            if end <= start:
                await self.stat(name)
                return
            options["range"] = (start, end)
        elif start:
            options["range"] = {"offset": start}
        call = partial(self._call, "read", name)
        found = await call(lambda: obstore.get(self._store, self._key(name), options=options))
        chunks = found.stream(min_chunk_size=CHUNK_BYTES)
        while chunk := await call(lambda: next(chunks, b"")):
            yield chunk

    async def stat(self, name: str) -> Entry:
        head = partial(obstore.head, self._store, self._key(name))
        return self._entry(await self._call("read", name, head))

    async def list(self, prefix: str = "", *, recursive: bool = True) -> list[Entry]:
        folder = (self._root + folder_of(prefix)).removesuffix("/")

        def objects() -> Sequence["ObjectMeta"]:
            if recursive:
                return obstore.list(self._store, folder).collect()
            return obstore.list_with_delimiter(self._store, folder)["objects"]

        found = await self._call("list", prefix, objects)
        wanted = (it for it in found if it["path"].startswith(self._root + prefix))
        return sorted(map(self._entry, wanted), key=lambda it: it.name)

    async def delete(self, name: str) -> None:
        with suppress(NotFound):
            await self._call("delete", name, lambda: obstore.delete(self._store, self._key(name)))

    async def discard_unfinished(self, prefix: str = "") -> None:
        """obstore cannot list unfinished uploads."""

    async def locked_until(self, name: str) -> datetime | None:
        if self._url.scheme != "s3":
            return None

        def ask() -> datetime | None:
            assert isinstance(self._store, S3Store)
            url = obstore.sign(self._store, "HEAD", self._key(name), timedelta(minutes=5))
            ca_file = clouds.ca_file(self._url, self._variables)
            return object_lock.until(url, ca_file, self._timeout_s)

        return await self._call("read", name, ask)

    async def _call(self, verb: str, name: str, call: Callable[[], T]) -> T:
        with self._explained(verb, name):
            return await in_daemon_thread(call)

    def _key(self, name: str) -> str:
        return self._root + checked_name(name)

    def _entry(self, meta: "ObjectMeta") -> Entry:
        return Entry(meta["path"].removeprefix(self._root), meta["size"], meta["last_modified"])

    @contextmanager
    def _explained(self, verb: str, name: str = "") -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError, ValueError, NotImplementedError) as error:
            cause = self._variables.hidden_in(_cause(str(error)))[:_MAX_CAUSE_CHARS]
            missing = isinstance(error, FileNotFoundError) and verb in ("read", "delete")
            denied = isinstance(error, PermissionDeniedError)
            kind = NotFound if missing else Denied if denied else DestinationError
            raise kind(f"cannot {verb} {self.location(name)}: {cause}") from None


class _Upload:
    """An upload in parts, whose thread asks for one chunk at a time."""

    def __init__(self, store: clouds.Store, key: str) -> None:
        self._size_bytes = 0
        self._loop = asyncio.get_running_loop()
        self._wanted = asyncio.Event()
        # None ends the file. An error makes obstore abort the upload.
        self._chunks: SimpleQueue[bytes | ValueError | None] = SimpleQueue()
        put = partial(obstore.put, chunk_size=PART_BYTES, max_concurrency=_PARTS_AT_ONCE)
        self._outcome = in_daemon_thread(lambda: put(store, key, self._input()))
        self._outcome.add_done_callback(self._ended)

    def _input(self) -> Iterator[bytes]:
        while True:
            self._loop.call_soon_threadsafe(self._wanted.set)
            if (chunk := self._chunks.get()) is None:
                return
            if isinstance(chunk, ValueError):
                raise chunk
            yield chunk

    def _ended(self, outcome: asyncio.Future[Any]) -> None:
        # After `abort` nobody awaits the outcome, and asyncio would log its error.
        outcome.exception()
        self._wanted.set()

    async def send(self, chunk: bytes) -> None:
        await self._wanted.wait()
        if self._outcome.done():
            self._outcome.result()
        self._wanted.clear()
        self._chunks.put(chunk)
        self._size_bytes += len(chunk)

    async def finish(self) -> int:
        self._chunks.put(None)
        await asyncio.wait((self._outcome,))
        self._outcome.result()
        return self._size_bytes

    async def abort(self) -> None:
        """Does nothing to an upload that has ended."""
        self._chunks.put(ValueError("the upload was given up"))
        await asyncio.wait((self._outcome,), timeout=_ABORT_S)


def _cause(error: str) -> str:
    """obstore's errors are a line of text, the server's answer, and a dump of Rust's structures."""
    summary, _, dump = error.partition("\n\nDebug source:")
    if code := re.search(r"<Code>(.*?)</Code>", summary, re.DOTALL):
        message = re.search(r"<Message>(.*?)(\n|</Message>)", summary)
        return html.unescape(f"{code[1]}: {message[1]}" if message else code[1])
    if status := re.search(r"status code: (\d{3}.*)", summary, re.DOTALL):
        return " ".join(status[1].split()).removesuffix(":")
    summary = re.sub(r"^Generic \w+ error: | in [\d.]+[µm]?s(, after .*?)?(?= - )", "", summary)
    # Why a connection failed is only in the dump.
    reasons = re.findall(
        r'message: "(.*)"|error: "(.*)"|(InvalidCertificate\(\s*\w+|TimedOut)', dump
    )
    reason = (
        "".join(reasons[-1]).replace("(", ": ").replace("TimedOut", "timed out") if reasons else ""
    )
    return " ".join((summary if reason in summary else f"{summary}: {reason}").split())
