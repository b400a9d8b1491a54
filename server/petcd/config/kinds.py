"""The types that an option can have: how each is read, written to a config file and logged."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import StrEnum
from pathlib import Path
from typing import Any, Generic, TypeVar

from petcd.config import durations, urls

T = TypeVar("T")
E = TypeVar("E", bound=StrEnum)
Plain = str | int | bool | list[str]

_HIDDEN = "***"
_DECIMAL = re.compile(r"[-+]?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})([eE][-+]?[0-9]{1,2})?")


def _same(value: Any) -> Any:
    return value


@dataclass(frozen=True)
class ValueKind(Generic[T]):
    name: str
    #: Reads a flag's or a variable's text. Raises ValueError, saying what was expected.
    parse: Callable[[str], T]
    #: Gives the value as etcd's config file holds it.
    to_file: Callable[[T], Plain] = _same
    #: Gives the value for the start-up log line, if that differs from `to_file`.
    to_log: Callable[[T], Plain] | None = None
    #: Turns the spellings that only a file may use into a flag's.
    from_file: Callable[[str], str] = _same
    #: etcd's flag parser takes any string for it, so a bad value exits with 1 and not with 2.
    is_text: bool = False
    is_list: bool = False


def _parse_bool(text: str) -> bool:
    if text in ("1", "t", "T", "true", "True", "TRUE"):
        return True
    if text in ("0", "f", "F", "false", "False", "FALSE"):
        return False
    raise ValueError("expected true or false")


def _yaml_bool(text: str) -> str:
    words = {"y": "true", "yes": "true", "on": "true", "n": "false", "no": "false", "off": "false"}
    return words.get(text.lower(), text)


def _yaml_number(text: str) -> str:
    """Helm and other JSON tools write a large whole number as 5.36870912e+09."""
    is_octal = re.fullmatch(r"[-+]?0[0-7_]+", text)
    if not is_octal and _DECIMAL.fullmatch(digits := text.replace("_", "")):
        number = Decimal(digits)
        if number == int(number):
            return str(int(number))
    return text


def _integer(name: str, low: int, high: int, what: str = "a whole number") -> ValueKind[int]:
    def parse(text: str) -> int:
        try:
            # Go and YAML 1.1 both read a leading zero as octal.
            number = int(text, 8 if re.fullmatch(r"[-+]?0[0-9_]+", text) else 0)
        except ValueError:
            raise ValueError(f"expected {what}, without a unit") from None
        if not low <= number <= high:
            raise ValueError(f"expected {what} from {low} to {high}")
        return number

    return ValueKind(name, parse, from_file=_yaml_number)


def _whole_units(name: str, per_second: int) -> ValueKind[float]:
    count = _integer(name, 0, 2**32 - 1, f"a whole number of {name}")
    return ValueKind(
        name,
        lambda text: count.parse(text) / per_second,
        to_file=lambda seconds: round(seconds * per_second),
        to_log=durations.format_s,
        from_file=_yaml_number,
    )


def _yaml_duration(text: str) -> str:
    try:
        return f"{UINT.parse(_yaml_number(text))}ns"
    except ValueError:
        return text


def _parse_some_urls(text: str) -> urls.Urls:
    if found := urls.parse_urls(text):
        return found
    raise ValueError("expected at least one URL, such as http://127.0.0.1:2379")


def _parse_address(text: str) -> urls.Url:
    try:
        return urls.Url.parse(f"http://{text}")
    except ValueError:
        raise ValueError("expected HOST:PORT, with an IPv6 address in brackets") from None


def word(
    *words: str,
    optional: bool = False,
    also: Mapping[str, str] | None = None,
    message: str = "unknown value",
) -> ValueKind[str]:
    """One of `words`, in upper or lower case. `also` maps other names to them."""
    by_text = {each.lower(): each for each in words} | dict(also or {})
    if optional:
        by_text[""] = ""

    def parse(text: str) -> str:
        if text.lower() not in by_text:
            raise ValueError(f'{message} "{text}"; use one of {", ".join(words)}')
        return by_text[text.lower()]

    return ValueKind("|".join(words), parse, is_text=True)


def choice(
    choices: type[E], message: str = "unknown value", also: Mapping[str, str] | None = None
) -> ValueKind[E]:
    """Like `word`, for the values of an enum."""
    kind = word(*choices, also=also, message=message)
    return ValueKind(kind.name, lambda text: choices(kind.parse(text)), str, is_text=True)


BOOL = ValueKind("bool", _parse_bool, from_file=_yaml_bool)
INT = _integer("int", -(2**63), 2**63 - 1)
UINT = _integer("uint", 0, 2**64 - 1)
UINT32 = _integer("uint", 0, 2**32 - 1)
BYTES = _integer("bytes", -(2**63), 2**63 - 1, "a whole number of bytes")
MILLISECONDS = _whole_units("milliseconds", 1000)
SECONDS = _whole_units("seconds", 1)
DURATION: ValueKind[float] = ValueKind(
    "duration",
    lambda text: durations.parse_ns(text) / durations.NS_PER_S,
    to_file=durations.to_ns,
    to_log=durations.format_s,
    from_file=_yaml_duration,
)
STRING: ValueKind[str] = ValueKind("string", str, is_text=True)
PASSWORD = replace(STRING, to_log=lambda text: text and _HIDDEN)
PROXY = replace(STRING, to_log=lambda text: re.sub(r"(?s)^(\w+://)?.*@", rf"\1{_HIDDEN}@", text))
DIRECTORY: ValueKind[Path] = ValueKind("path", Path, to_file=str, is_text=True)
PATH: ValueKind[Path | None] = ValueKind(
    "path", lambda text: Path(text) if text else None, lambda path: str(path or ""), is_text=True
)
LIST: ValueKind[tuple[str, ...]] = ValueKind(
    "list", urls.split_commas, list, is_text=True, is_list=True
)
COMMA_LIST = replace(LIST, to_file=",".join, to_log=list)
URLS: ValueKind[urls.Urls] = ValueKind(
    "URLs", urls.parse_urls, urls.format_urls, lambda found: list(map(str, found)), is_list=True
)
ADDRESS = ValueKind("address", _parse_address)
SOME_URLS = replace(URLS, parse=_parse_some_urls)
CLUSTER: ValueKind[urls.Cluster] = ValueKind(
    "name=URL,...", urls.parse_cluster, urls.format_cluster, is_text=True, is_list=True
)
