"""What petcd.client offers. A line of surface.txt may be added, but never changed or removed."""

import asyncio
import dataclasses
import inspect
import math
import re
import subprocess
import sys
from pathlib import Path

import pytest

import petcd.client
from petcd.client import AsyncClient, Client, Key, KeyRange, Prefix, Put, Tls, Txn
from tests.harness.ports import Port

CLASSES = {name: getattr(petcd.client, name) for name in petcd.client.__all__}
# Clients make these, so their constructors are internal.
HANDED_OUT = re.compile(r"Compare|(Async)?(Election|Lease|Lock|Transaction|Watch)")
PROTOCOLS = re.compile(r"__(a?(enter|iter)|index)__")


def members(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("petcd.")]
    names = {name for base in ours for name in vars(base)}
    for name in sorted(names):
        member = inspect.getattr_static(kind, name)
        offered = not name.startswith("_") or PROTOCOLS.fullmatch(name)
        if offered and (inspect.isfunction(member) or isinstance(member, property | classmethod)):
            yield name, member


def signature(function):
    return re.sub(r"\b([a-z_]+\.)+(?=[A-Z])", "", str(inspect.signature(function)))


def describe(name, kind):
    if issubclass(kind, Exception):
        base = next(base for base in kind.__mro__[1:] if not base.__name__.startswith("_"))
        yield f"{name}({base.__name__})"
    elif HANDED_OUT.fullmatch(name):
        yield name
    elif dataclasses.is_dataclass(kind) and kind.__match_args__ == ():
        yield f"{name}: {', '.join(f.name for f in dataclasses.fields(kind) if f.name[0] != '_')}"
    else:
        yield name + signature(kind).removesuffix(" -> None")
    if kind is Key:
        yield f"  {', '.join(vars(Key('k')))}"
    for attribute, member in members(kind):
        if isinstance(member, property):
            yield f"  {attribute}: {signature(member.fget).partition(' -> ')[2]}"
        else:
            waits = inspect.iscoroutinefunction(member) or inspect.isasyncgenfunction(member)
            yield f"  {'async ' * waits}{attribute}{signature(getattr(kind, attribute))}"


def surface():
    return [line for name, kind in CLASSES.items() for line in describe(name, kind)]


def test_the_names_and_signatures_are_those_promised():
    assert surface() == Path(__file__).with_name("surface.txt").read_text().splitlines()


@pytest.mark.parametrize("name", [name for name in CLASSES if f"Async{name}" in CLASSES])
def test_blocking_and_asyncio_take_the_same_arguments(name):
    def arguments(kind):
        return {
            attribute: isinstance(member, property)
            or signature(member).partition(") -> ")[0].replace("Async", "")
            for attribute, member in members(kind)
            if attribute[0] != "_" and attribute != "transact"
        }

    assert arguments(CLASSES[name]) == arguments(CLASSES[f"Async{name}"])


def test_all_that_is_offered_has_a_docstring():
    for name, kind in CLASSES.items():
        assert inspect.getdoc(kind), name
        for attribute, member in members(kind):
            assert attribute[0] == "_" or member.__doc__, f"{name}.{attribute}"


@pytest.fixture
def url():
    nobody_listens = Port()
    yield nobody_listens.url
    nobody_listens.release()


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda url: Client([]), ValueError, "no endpoint"),
        (lambda url: Client(f"{url}/v3"), ValueError, "not one host and port"),
        (lambda url: Client(url, tls=Tls()), ValueError, "write https://"),
        (lambda url: Client(url, user="root"), ValueError, "together"),
        (lambda url: Client(url, timeout_s=0), ValueError, "timeout_s is 0"),
        (lambda url: Client(url, timeout_s=math.nan), ValueError, "timeout_s is nan"),
        (lambda url: Tls("ca.crt"), TypeError, "from_files"),
        (lambda url: Client(url, namespace="n/").delete(""), ValueError, "cannot be empty"),
        (lambda url: Client(url).put("k", 3), TypeError, "not int"),
        (lambda url: Client(url).get(Prefix("k")), TypeError, "not Prefix"),
        (lambda url: Client(url).range("k", sort_by="age"), ValueError, "choose from key,"),
        (lambda url: next(Client(url).pages("k", page_size=0)), ValueError, "page_size is 0"),
        (lambda url: Client(url).watch("k", start_revision=-1), ValueError, "negative"),
        (lambda url: Client(url).lease(0.5), ValueError, "whole number"),
        (lambda url: Client(url).lock(""), ValueError, "needs a name"),
        # To threading.Lock this means "wait". It must not pass for one second.
        (lambda url: Client(url).lock("l").acquire(True), TypeError, "positional"),
        (lambda url: Client(url).transact(asyncio.sleep), TypeError, "AsyncClient"),
        # On the wire, the first would be the key "a", and the second every key from "a" on.
        (lambda url: KeyRange("a", ""), ValueError, "holds no key"),
        (lambda url: KeyRange("a", "\0"), ValueError, "holds no key"),
        (lambda url: 1 < Key("k").version < 5, TypeError, "give each to Txn.when"),
        (lambda url: Key("k").value == 1, TypeError, "value cannot be compared with int"),
        (lambda url: Txn().when(True), TypeError, "not a condition"),
        (lambda url: Txn().then([Put("k", "")]), TypeError, "not a Get, Put"),
    ],
)
def test_a_mistake_is_named_before_anything_is_sent(url, mistake, kind, words):
    with pytest.raises(kind, match=words):
        mistake(url)


def test_one_string_may_hold_several_endpoints():
    assert AsyncClient("a.invalid:1, b.invalid:2").endpoints == ("a.invalid:1", "b.invalid:2")


USAGE = """
from collections.abc import Iterator
from typing import assert_type
from petcd.client import *

def blocking(client: Client) -> None:
    assert_type(client.get("k", revision=3), KeyValue | None)
    assert_type(client.pages(Prefix("k")), Iterator[RangeResult])
    assert_type(client.transact(lambda tx: tx.get("k")), bytes | None)
    assert_type(next(client.watch("k")), Event)
    assert_type(client.election("e").observe(), Iterator[KeyValue | None])
    with client.lease(5) as lease, client.lock("l") as lock:
        assert_type(lock.acquire(timeout_s=1), bool)
        assert_type(lock.wait_lost(), bool)
        write = Put("k", "v", lease=lease)
        assert_type(client.txn(Txn().when(lock.guard, Key("k").version == 1)).of(write), PutResult)
    client.put("k", 3)  # type: ignore[arg-type]
    client.range("k", sort_by="age")  # type: ignore[arg-type]
    client.lock("l", ttl=3)  # type: ignore[call-arg]

async def concurrent(client: AsyncClient) -> None:
    assert_type(await client.transact(lambda tx: tx.get("k")), bytes | None)
    async with await client.watch("k") as watch, client.lock("l") as lock:
        assert_type(lock, AsyncLock)
        async for event in watch:
            assert_type(event, Event)
"""


@pytest.mark.soak
def test_a_users_type_checker_sees_the_types(tmp_path):
    """Under --strict, an ignore that nothing needs is an error too."""
    (tmp_path / "usage.py").write_text(USAGE)
    command = [sys.executable, "-m", "mypy", "--strict", "usage.py"]
    checked = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
