"""Encrypts to age's public keys, and decrypts with its identity files, as the `age` tool does.

No message quotes a key, since what was given as a public one may be private.
"""

import asyncio
import re
import threading
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterable, Sequence
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import pyrage
from pyrage import ssh, x25519

from petcd.formats import text

#: How many of a file's first bytes `is_encrypted` needs.
MAGIC_BYTES = 34

_MAGIC = (b"age-encryption.org/", b"-----BEGIN AGE ENCRYPTED FILE-----")
_CHUNK_BYTES = 1 << 20
_STOP_S = 1.0
_MAX_KEY_FILE_BYTES = 1 << 20
_PRIVATE = re.compile(r"AGE-SECRET-KEY-|AGE-PLUGIN-|PRIVATE KEY", re.IGNORECASE)

Recipient = Any
Identity = Any


class AgeError(ValueError):
    """A key is unusable, or a file is damaged. The message is for the user."""


class WrongIdentity(AgeError):
    """The file was encrypted to none of the keys that were given."""


def is_encrypted(first_bytes: bytes) -> bool:
    return first_bytes.startswith(_MAGIC)


def parse_recipient(key: str, called: str = "the recipient") -> Recipient:
    key = key.strip().removeprefix("\ufeff")
    if _PRIVATE.search(key):
        raise AgeError(
            f"{called} is a private key, which must stay away from the cluster; "
            "give its public key, which `age-keygen -y FILE` prints"
        )
    try:
        return (ssh if key.startswith("ssh-") else x25519).Recipient.from_str(key)
    except pyrage.RecipientError:
        raise AgeError(
            f"{called} is not an age public key (age1 and 58 more characters, with no typing "
            "error), nor an ssh-ed25519 or ssh-rsa one"
        ) from None


def read_recipients(given: Iterable[str]) -> list[Recipient]:
    """Each of `given` is a public key, or the path of a file with one on each line."""
    return [parse_recipient(key) for key in read_public_keys(given)]


def read_public_keys(given: Iterable[str]) -> list[str]:
    """Like `read_recipients`, but gives each key's text, without an SSH key's comment."""
    keys = []
    for number, each in enumerate(given, 1):
        # A mistyped private key is neither, and must not be quoted as a missing file.
        if not _is_file(each):
            is_key = each.strip().startswith(("age1", "ssh-")) or _PRIVATE.search(each)
            no_file = "" if is_key else " names no file, and"
            keys.append((each, f"recipient {number}{no_file}"))
            continue
        lines = _key_lines(_read(Path(each)))
        if not lines:
            raise AgeError(f"{each} holds no public key")
        keys += [(key, f"line {at} of {each}") for at, key in lines]
    for key, called in keys:
        parse_recipient(key, called)
    return [" ".join(key.split()[:2]) for key, _ in keys]


def read_identities(path: Path) -> list[Identity]:
    """Reads what `age-keygen` wrote, or an SSH private key."""
    if _PRIVATE.search(str(path)):
        raise AgeError("the identity must be a file's path, and not the private key itself")
    content = _read(path)
    if "PRIVATE KEY-----" in content:
        try:
            return [ssh.Identity.from_buffer("\n".join([*content.splitlines(), ""]).encode())]
        except pyrage.IdentityError:
            raise AgeError(f"{path} is not an Ed25519 or RSA key without a passphrase") from None
    identities = []
    for number, key in _key_lines(content):
        try:
            identities.append(x25519.Identity.from_str(key))
        except pyrage.IdentityError:
            what = "a public key, and not" if key.startswith(("age1", "ssh-")) else "not"
            raise AgeError(
                f"line {number} of {path} is {what} an age private key (AGE-SECRET-KEY-1...)"
            ) from None
    if not identities:
        raise AgeError(f"{path} holds no private key")
    return identities


def _is_file(given: str) -> bool:
    try:
        return bool(given) and Path(given).exists()
    except OSError:
        # An RSA key is too long for a file's name.
        return False


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_KEY_FILE_BYTES)
        if is_encrypted(content):
            raise ValueError("it is itself encrypted; open it with `age --decrypt` first")
        return text.decode(content)
    except OSError as error:
        raise AgeError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise AgeError(f"cannot read keys from {path}: {error}") from None


def _key_lines(content: str) -> list[tuple[int, str]]:
    lines = (line.partition("#")[0].strip("\ufeff").strip() for line in content.splitlines())
    return [(number, line) for number, line in enumerate(lines, 1) if line]


def encrypt(
    chunks: AsyncIterable[bytes], recipients: Sequence[Recipient]
) -> AsyncGenerator[bytes, None]:
    """What `chunks` raises passes through, and the output then lacks its end."""
    return _through(pyrage.encrypt_io, chunks, recipients, "cannot encrypt")


def decrypt(
    chunks: AsyncIterable[bytes], identities: Sequence[Identity], called: str = "the file"
) -> AsyncGenerator[bytes, None]:
    """Each chunk is authentic, but that none is missing is known only at the end."""
    return _through(pyrage.decrypt_io, chunks, identities, f"cannot decrypt {called}")


async def encrypt_bytes(content: bytes, recipients: Sequence[Recipient]) -> bytes:
    return b"".join([chunk async for chunk in encrypt(_once(content), recipients)])


async def decrypt_bytes(
    content: bytes, identities: Sequence[Identity], called: str = "the file"
) -> bytes:
    return b"".join([chunk async for chunk in decrypt(_once(content), identities, called)])


async def _once(content: bytes) -> AsyncGenerator[bytes, None]:
    yield content


async def _through(
    convert: Callable[..., None], chunks: AsyncIterable[bytes], keys: Sequence[Any], failed: str
) -> AsyncGenerator[bytes, None]:
    pipe, source = _Pipe(), aiter(chunks)
    thread = threading.Thread(target=pipe.run, args=(convert, list(keys)), daemon=True)
    thread.start()
    try:
        while True:
            output, ended = await pipe.turns.get()
            if output:
                yield output
            if ended:
                break
            pipe.inputs.put(await anext(source, _END) if pipe.wants_input else b"")
    finally:
        pipe.inputs.put(None)
        # It has at most a chunk left to do. If Python ended while it is in Rust, it would abort.
        thread.join(_STOP_S)
    if isinstance(pipe.error, pyrage.EncryptError):
        raise AgeError(f"{failed}: {pipe.error}")
    if "No matching keys" in str(pipe.error):
        raise WrongIdentity(f"{failed}: it was encrypted to none of the identity's keys")
    if pipe.error:
        raise AgeError(f"{failed}: it is cut, altered or not an age file ({pipe.error})")


_END = memoryview(b"")


class _Pipe:
    """The files that pyrage reads and writes on its thread, which takes turns with the loop.

    pyrage holds the GIL, but calls these methods for every 64 KiB, and the loop can run then.
    """

    def __init__(self) -> None:
        #: From the thread: its output so far, and whether it has ended.
        self.turns: asyncio.Queue[tuple[bytes, bool]] = asyncio.Queue()
        #: To the thread: a chunk, which may be empty, `_END`, or None to make it stop.
        self.inputs: SimpleQueue[bytes | memoryview | None] = SimpleQueue()
        self.error: BaseException | None = None
        self._loop = asyncio.get_running_loop()
        self._unread = memoryview(b"")
        self._output: list[bytes] = []
        self._output_bytes = 0
        self._at_end = self._stopped = False

    @property
    def wants_input(self) -> bool:
        return not self._unread

    def run(self, convert: Callable[..., None], keys: list[Any]) -> None:
        try:
            convert(self, self, keys)
        except BaseException as error:
            self.error = error
        self._hand_over(ended=True)

    def read(self, size: int) -> bytes:
        while not self._at_end and (not self._unread or self._output_bytes >= _CHUNK_BYTES):
            self._hand_over(ended=False)
            if self._stopped or (chunk := self.inputs.get()) is None:
                self._stopped = True
                raise OSError("nobody waits for the output")
            self._at_end = chunk is _END
            self._unread = self._unread or memoryview(chunk)
        taken, self._unread = self._unread[:size], self._unread[size:]
        return bytes(taken)

    def write(self, content: bytes) -> int:
        self._output.append(content)
        self._output_bytes += len(content)
        return len(content)

    def flush(self) -> None:
        """The output is handed over as input is asked for, and at the end."""

    def _hand_over(self, *, ended: bool) -> None:
        output, self._output, self._output_bytes = b"".join(self._output), [], 0
        try:
            self._loop.call_soon_threadsafe(self.turns.put_nowait, (output, ended))
        except RuntimeError:
            # The loop has been closed.
            self._stopped = True
