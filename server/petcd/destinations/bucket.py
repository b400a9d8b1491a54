"""A folder in a bucket of S3, Google Cloud Storage or Azure, through obstore."""

import asyncio
import html
import re
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import obstore
from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError

from petcd.destinations import clouds
from petcd.destinations.protocol import (
    CHUNK_BYTES,
    AlreadyExists,
    Chunks,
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

if TYPE_CHECKING:
    from obstore import GetOptions, ObjectMeta

# An upload has at most 10,000 parts, so a file has at most 80 GiB.
PART_BYTES = 8 << 20
_PARTS_AT_ONCE = 3
# How long a write that has failed, or was cancelled, waits for the bucket to drop its parts.
_ABORT_S = 5.0
_MAX_CAUSE_CHARS = 400


class Bucket(Destination):
    def __init__(self, url: BucketUrl, environ: Mapping[str, str], timeout_s: float) -> None:
        self._url = url
        self._root = url.folder and f"{url.folder}/"
        self._variables = Variables(url, environ)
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
                with self._explained("write", name):
                    await obstore.put_async(self._store, key, bytes(head), use_multipart=False)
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
            await obstore.put_async(self._store, self._key(name), content, mode="create")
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
        with self._explained("read", name):
            found = await obstore.get_async(self._store, self._key(name), options=options)
            chunks = found.stream(min_chunk_size=CHUNK_BYTES)
        while True:
            with self._explained("read", name):
                chunk = await anext(chunks, None)
            if chunk is None:
                return
            yield chunk

    async def stat(self, name: str) -> Entry:
        with self._explained("read", name):
            return self._entry(await obstore.head_async(self._store, self._key(name)))

    async def list(self, prefix: str = "", *, recursive: bool = True) -> list[Entry]:
        folder = (self._root + folder_of(prefix)).removesuffix("/")
        with self._explained("list", prefix):
            if recursive:
                found = await obstore.list(self._store, folder).collect_async()
            else:
                found = (await obstore.list_with_delimiter_async(self._store, folder))["objects"]
        wanted = (it for it in found if it["path"].startswith(self._root + prefix))
        return sorted(map(self._entry, wanted), key=lambda it: it.name)

    async def delete(self, name: str) -> None:
        with suppress(NotFound), self._explained("delete", name):
            await obstore.delete_async(self._store, self._key(name))

    async def discard_unfinished(self, prefix: str = "") -> None:
        """obstore cannot list unfinished uploads."""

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
            kind = NotFound if missing else DestinationError
            raise kind(f"cannot {verb} {self.location(name)}: {cause}") from None


class _Upload:
    """An upload in parts. obstore aborts one whose input raises, but not one that is cancelled."""

    def __init__(self, store: clouds.Store, key: str) -> None:
        self._size_bytes = 0
        self._aborted = False
        self._chunks: asyncio.Queue[bytes | None] = asyncio.Queue(1)
        self._outcome = asyncio.ensure_future(
            obstore.put_async(
                store, key, self._input(), chunk_size=PART_BYTES, max_concurrency=_PARTS_AT_ONCE
            )
        )

    async def _input(self) -> AsyncGenerator[bytes, None]:
        while (chunk := await self._chunks.get()) is not None:
            yield chunk
        if self._aborted:
            raise ValueError("the upload was given up")

    async def send(self, chunk: bytes | None) -> None:
        taken = asyncio.ensure_future(self._chunks.put(chunk))
        try:
            await asyncio.wait((taken, self._outcome), return_when=asyncio.FIRST_COMPLETED)
        finally:
            taken.cancel()
        if self._outcome.done():
            self._outcome.result()
        self._size_bytes += len(chunk or b"")

    async def finish(self) -> int:
        await self.send(None)
        await asyncio.shield(self._outcome)
        return self._size_bytes

    async def abort(self) -> None:
        """Does nothing to an upload that has ended."""
        self._aborted = True
        if self._chunks.full():
            self._chunks.get_nowait()
        self._chunks.put_nowait(None)
        # The caller has an error of its own to report.
        self._outcome.add_done_callback(lambda it: it.cancelled() or it.exception())
        try:
            await asyncio.wait((self._outcome,), timeout=_ABORT_S)
        finally:
            self._outcome.cancel()


def _cause(error: str) -> str:
    """obstore's errors are a line of text, the server's answer, and a dump of Rust's structures."""
    summary, _, dump = error.partition("\n\nDebug source:")
    if code := re.search(r"<Code>(.*?)</Code>", summary, re.DOTALL):
        message = re.search(r"<Message>(.*?)(\n|</Message>)", summary)
        return html.unescape(f"{code[1]}: {message[1]}" if message else code[1])
    summary = re.sub(r"^Generic \w+ error: | in [\d.]+[µm]?s(, after .*?)?(?= - )", "", summary)
    # Why a connection failed is only in the dump.
    reasons = re.findall(
        r'message: "(.*)"|error: "(.*)"|(InvalidCertificate\(\s*\w+|TimedOut)', dump
    )
    reason = (
        "".join(reasons[-1]).replace("(", ": ").replace("TimedOut", "timed out") if reasons else ""
    )
    return " ".join((summary if reason in summary else f"{summary}: {reason}").split())
