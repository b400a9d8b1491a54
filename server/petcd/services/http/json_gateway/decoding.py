"""JSON to protobuf.

protobuf's own parser skips what is not base64, so a mistyped key or range end would silently name
other keys. This one refuses whatever would run as another request than the one that was meant.
"""

import json
import re
from base64 import b64decode, b64encode
from decimal import Decimal
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from petcd.api.errors import Code, EtcdError, Status
from petcd.api.pb.rpc_pb2 import Compare
from petcd.services.http.json_gateway.unknown_names import UnknownNames

# Objects come out as tuples of pairs, which keeps a repeated field visible.
_DECODER = json.JSONDecoder(object_pairs_hook=tuple, parse_float=Decimal)
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]{1,3})?")
_INTEGER_LIMIT = 2**64
_URL_SAFE = str.maketrans("-_", "+/", "\r\n")
_SHOWN_CHARS = 60
_TARGETS = {
    "version": Compare.VERSION,
    "create_revision": Compare.CREATE,
    "mod_revision": Compare.MOD,
    "value": Compare.VALUE,
    "lease": Compare.LEASE,
}


def decode(text: bytes, kind: type[Message], max_values: int) -> bytes:
    """Returns the request in protobuf's encoding."""
    # Each value costs the loop some microseconds, and a few bytes of JSON make one.
    if text.count(b",") + text.count(b"{") > max_values:
        raise Status(Code.RESOURCE_EXHAUSTED, f"the request has more than {max_values} JSON values")
    message = kind()
    try:
        if source := text.decode("utf-8-sig").lstrip():
            # A client in C may send the NUL that ends its string.
            _fill(message, _DECODER.decode(source.rstrip("\0")), "the request", UnknownNames())
    except (ValueError, ArithmeticError) as error:
        raise _invalid(f"the request is not valid JSON: {error}") from None
    except RecursionError:
        raise _invalid("the request is nested too deeply") from None
    return message.SerializeToString()


def _fill(message: Message, pairs: object, place: str, unknown: UnknownNames) -> None:
    if not isinstance(pairs, tuple):
        raise _invalid(f"{place} must be a JSON object")
    descriptor: Any = message.DESCRIPTOR
    seen, given, others = set(), {}, []
    for name, value in pairs:
        if value is None:
            continue
        if (field := _field(descriptor, name)) is None:
            others.append((name, value))
            continue
        given[field.name] = value
        slot = field.containing_oneof or field
        if slot.name in seen:
            raise _invalid(f'"{name}" sets {slot.name} a second time')
        seen.add(slot.name)
        if not field.is_repeated:
            _assign(message, field, value, unknown)
        elif isinstance(value, list):
            for item in value:
                _assign(message, field, item, unknown)
        else:
            raise _invalid(f'"{name}" must be a JSON array')
    for name, value in others:
        unknown.check(descriptor, name, value, given)
    if isinstance(message, Compare):
        _check_target(message)


def _field(descriptor: Any, name: str) -> Any:
    # All fields have ASCII names, and protobuf's tables crash on half a surrogate pair.
    if not name.isascii():
        return None
    field = descriptor.fields_by_name.get(name) or descriptor.fields_by_camelcase_name.get(name)
    return field if field and name in (field.name, field.json_name) else None


def _check_target(compare: Compare) -> None:
    """Refuses an operand that does not fit the target, since the compare would be with zero."""
    operand = compare.WhichOneof("target_union")
    if operand and getattr(compare, operand) and compare.target != _TARGETS[operand]:
        needed, given = map(Compare.CompareTarget.Name, (_TARGETS[operand], compare.target))
        raise _invalid(f'to compare with "{operand}", "target" must be {needed}, not {given}')


def _assign(message: Message, field: FieldDescriptor, value: object, unknown: UnknownNames) -> None:
    if field.message_type is not None:
        holder = getattr(message, field.name)
        child = holder.add() if field.is_repeated else holder
        child.SetInParent()
        _fill(child, value, f'"{field.name}"', unknown)
        return
    try:
        scalar = _scalar(field, value)
        if field.is_repeated:
            getattr(message, field.name).append(scalar)
        else:
            setattr(message, field.name, scalar)
    except ValueError:
        shown = _shown(value)
        raise _invalid(f'"{field.name}" must be {_expectation(field)}, not {shown}') from None


def _shown(value: object) -> str:
    # Python 3.14 parses arrays that are nested 50,000 deep, and takes half a second to print one.
    if isinstance(value, list | tuple):
        return "an array" if isinstance(value, list) else "an object"
    return (repr(value) if isinstance(value, str) else str(value))[:_SHOWN_CHARS]


def _scalar(field: FieldDescriptor, value: object) -> object:
    """Raises ValueError."""
    if field.enum_type is not None:
        return _enum_number(field.enum_type, value)
    if field.type == field.TYPE_BOOL:
        if isinstance(value, bool):
            return value
    elif not isinstance(value, str):
        if field.type not in (field.TYPE_STRING, field.TYPE_BYTES):
            return _integer(value)
    elif field.type == field.TYPE_STRING:
        return value
    elif field.type == field.TYPE_BYTES:
        return _bytes(value)
    elif _NUMBER.fullmatch(value):
        return _integer(Decimal(value))
    raise ValueError


def _enum_number(enum: Any, value: object) -> int:
    if isinstance(value, str):
        known = enum.values_by_name.get(value) if value.isascii() else None
    else:
        known = next((it for it in enum.values if it.number == _integer(value)), None)
    if known is None:
        raise ValueError
    return int(known.number)


def _bytes(text: str) -> bytes:
    digits = text.translate(_URL_SAFE)
    padded = digits + "=" * (-len(digits) % 4)
    decoded = b64decode(padded, validate=True)
    # Plain text such as "bar" passes for unpadded base64, but no encoder would end like that.
    if padded != digits and b64encode(decoded) != padded.encode():
        raise ValueError
    return decoded


def _integer(value: object) -> int:
    if (
        isinstance(value, int | Decimal)
        and not isinstance(value, bool)
        and -_INTEGER_LIMIT < value < _INTEGER_LIMIT
        and value == int(value)
    ):
        return int(value)
    raise ValueError


def _expectation(field: FieldDescriptor) -> str:
    if field.enum_type is not None:
        return "one of " + ", ".join(field.enum_type.values_by_name)
    words = {
        field.TYPE_BOOL: "true or false",
        field.TYPE_STRING: "text",
        field.TYPE_BYTES: "base64",
    }
    return words.get(field.type, "a whole number within its range")


def _invalid(text: str) -> EtcdError:
    return Status(Code.INVALID_ARGUMENT, text)
