"""Reads a request to /v2/keys, with etcd's errors in etcd's order."""

import re
from dataclasses import dataclass

from petcd.formats import v2_nodes
from petcd.net.call import HttpRequest
from petcd.services.v2.errors import KeysError, Reason

PATH = "/v2/keys"

_FORM_TYPE = "application/x-www-form-urlencoded"
_MAX_FIELDS = 1000
_BAD_ESCAPE = re.compile(rb"%(?![0-9A-Fa-f]{2}).{0,2}", re.DOTALL)
_NUMBER = re.compile(rb"0*(\d{1,20})")
_BOOLEANS = dict.fromkeys(b"1 t T true TRUE True".split(), True)
_BOOLEANS |= dict.fromkeys(b"0 f F false FALSE False".split(), False)


@dataclass(frozen=True, kw_only=True)
class KeysRequest:
    method: str
    # The node's v3 key.
    key: bytes
    value: bytes
    is_dir: bool
    ttl_s: int | None
    refresh: bool
    # Neither an empty value nor the index 0 is a condition.
    prev_value: bytes
    prev_index: int
    prev_exist: bool | None
    no_value_on_success: bool
    recursive: bool
    quorum: bool
    wait: bool
    wait_index: int
    stream: bool


def parse(request: HttpRequest) -> KeysRequest:
    path, _, query = request.target.partition(b"?")
    has_form = request.method in ("PUT", "POST") and content_type(request) == _FORM_TYPE
    form = _Form(request.body if has_form else b"", query)
    prev_index, wait_index = (
        form.number(it, Reason.INDEX_NAN) for it in ("prevIndex", "waitIndex")
    )
    # Listings are always sorted.
    recursive, _sorted, wait, is_dir, quorum, stream = map(
        form.boolean, ("recursive", "sorted", "wait", "dir", "quorum", "stream")
    )
    if wait and request.method != "GET":
        raise KeysError(Reason.INVALID_FIELD, '"wait" can only be used with GET requests')
    if form.get("prevValue") == b"":
        raise KeysError(Reason.PREV_VALUE_REQUIRED, '"prevValue" cannot be empty')
    no_value_on_success = form.boolean("noValueOnSuccess")
    ttl_s = form.number("ttl", Reason.TTL_NAN) if form.get("ttl") else None
    prev_exist = form.boolean("prevExist", quote="") if "prevExist" in form else None
    refresh = form.boolean("refresh", quote="")
    if refresh and form.get("value"):
        raise KeysError(Reason.REFRESH_VALUE, "A value was provided on a refresh")
    if refresh and ttl_s is None:
        raise KeysError(Reason.REFRESH_TTL_REQUIRED, "No TTL value set")
    key = v2_nodes.key_of(_unescape(path)[len(PATH) :])
    if v2_nodes.depth_of(key) + (request.method == "POST") > v2_nodes.MAX_DEPTH:
        raise KeysError(Reason.INVALID_FIELD, f"a key may have {v2_nodes.MAX_DEPTH} levels")
    return KeysRequest(
        method=request.method,
        key=key,
        value=form.get("value", b""),
        is_dir=is_dir,
        ttl_s=ttl_s,
        refresh=refresh,
        prev_value=form.get("prevValue", b""),
        prev_index=prev_index,
        prev_exist=prev_exist,
        no_value_on_success=no_value_on_success,
        recursive=recursive,
        quorum=quorum,
        wait=wait,
        wait_index=wait_index,
        stream=stream,
    )


def is_wait(request: HttpRequest) -> bool:
    """Whether the request may never end by itself."""
    return _BOOLEANS.get(request.query.get("wait", [""])[0].encode(), False)


def content_type(request: HttpRequest) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


class _Form(dict[str, bytes]):
    """The first value of each field, in the first source that has it."""

    def __init__(self, *sources: bytes) -> None:
        for source in sources:
            if b";" in source:
                raise KeysError(Reason.INVALID_FORM, "invalid semicolon separator in query")
            if source.count(b"&") >= _MAX_FIELDS:
                raise KeysError(Reason.INVALID_FORM, f"a form may have {_MAX_FIELDS} fields")
            for field in source.replace(b"+", b" ").split(b"&"):
                name, _, value = field.partition(b"=")
                self.setdefault(_unescape(name).decode("latin-1"), _unescape(value))

    def number(self, name: str, reason: Reason) -> int:
        digits = _NUMBER.fullmatch(self.get(name, b"0"))
        if not digits or (number := int(digits[1])) >= 1 << 64:
            raise KeysError(reason, f'invalid value for "{name}"')
        return number

    def boolean(self, name: str, quote: str = '"') -> bool:
        if (value := _BOOLEANS.get(self.get(name, b"false"))) is None:
            raise KeysError(Reason.INVALID_FIELD, f"invalid value for {quote}{name}{quote}")
        return value


def _unescape(text: bytes) -> bytes:
    if bad := _BAD_ESCAPE.search(text):
        escape = bad[0].decode(errors="replace")
        raise KeysError(Reason.INVALID_FORM, f'invalid URL escape "{escape}"')
    # urllib decodes each escape in Python, and would hold up the loop with a long value.
    as_literal = text.replace(b"\\", b"\\\\").replace(b"%", b"\\x")
    return as_literal.decode("unicode_escape").encode("latin-1")
