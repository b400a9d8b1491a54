"""Finds the blocks of a PEM file. As in Go, text between them and broken blocks are passed over."""

import base64
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

_BLOCK = re.compile(
    rb"^(?:\xef\xbb\xbf)?-----BEGIN (?P<label>[^\n]*)-----[ \t\r]*\n"
    rb"(?P<headers>(?:[^\n:]*:[^\n]*\n)*+)(?P<text>[^-]*)"
    rb"^-----END (?P=label)-----[ \t\r\0]*$",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Block:
    label: str
    headers: bytes
    der: bytes


def blocks(content: bytes) -> Iterator[Block]:
    for found in _BLOCK.finditer(content):
        with suppress(ValueError):
            der = base64.b64decode(b"".join(found["text"].split()), validate=True)
            yield Block(found["label"].decode("latin-1"), found["headers"], der)


def certificates(chain: Iterable[bytes]) -> bytes:
    return b"".join(encode("CERTIFICATE", der) for der in chain)


def encode(label: str, der: bytes) -> bytes:
    text = base64.b64encode(der).decode()
    lines = "".join(f"{text[at : at + 64]}\n" for at in range(0, len(text), 64))
    return f"-----BEGIN {label}-----\n{lines}-----END {label}-----\n".encode()
