"""The API's enums: their names in messages, and the refusal of unknown numbers."""

from typing import Any

from google.protobuf.message import Message

from petcd.api.errors import Code, Status


def in_words(name: str) -> str:
    """HANDING_BACK reads as "handing back"."""
    return name.lower().replace("_", " ")


def require_known(message: Message, *names: str) -> None:
    """Raises an EtcdError that names the field and its values.

    protobuf lets an unknown number through, and code would take it for another.
    """
    for name in names:
        field: Any = message.DESCRIPTOR.fields_by_name[name]
        given = getattr(message, name)
        for number in given if field.is_repeated else (given,):
            if number not in field.enum_type.values_by_number:
                values = ", ".join(field.enum_type.values_by_name)
                text = f'etcdserver: "{name}" must be one of {values}, not {number}'
                raise Status(Code.INVALID_ARGUMENT, text)
