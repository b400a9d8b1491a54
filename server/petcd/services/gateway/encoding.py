"""Protobuf to JSON, a piece at a time.

protobuf's own printer does a message in one go, and a long range would hold up the heartbeats.
"""

import json
from base64 import b64encode
from collections.abc import Iterator
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

# JavaScript's numbers cannot hold these, so they are written as strings.
_WIDE = (FieldDescriptor.TYPE_INT64, FieldDescriptor.TYPE_UINT64)


def encode(message: Message) -> Iterator[str]:
    """ASCII, with the fields' own names, and without those that are zero."""
    separator = "{"
    for field, value in message.ListFields():
        label = f'{separator}"{field.name}":'
        separator = ","
        if field.is_repeated:
            label += "["
            for item in value:
                yield from _labelled(label, field, item)
                label = ","
            yield "]"
        else:
            yield from _labelled(label, field, value)
    yield "}" if separator == "," else "{}"


def _labelled(label: str, field: FieldDescriptor, value: Any) -> Iterator[str]:
    kind = field.type
    if kind in _WIDE:
        yield f'{label}"{value}"'
    elif kind == FieldDescriptor.TYPE_BYTES:
        yield f'{label}"{b64encode(value).decode()}"'
    elif kind == FieldDescriptor.TYPE_MESSAGE:
        yield label
        yield from encode(value)
    elif field.enum_type is not None and value in field.enum_type.values_by_number:
        yield f'{label}"{field.enum_type.values_by_number[value].name}"'
    else:
        yield label + json.dumps(value)
