"""Buckets, against the emulator. tests/integration/destinations has the real servers."""

import base64
import hashlib
import socket
import subprocess
import sys
import threading

import pytest

from petcd.destinations import Denied, DestinationError, open_destination
from tests.harness.object_emulator import google_key, refusal
from tests.harness.ports import HOST, Port
from tests.unit.destinations.contract import LARGE, Contract, pieces, run

KEY = {"AWS_ACCESS_KEY_ID": "AKID", "AWS_SECRET_ACCESS_KEY": "AKIDsecret"}


def s3(endpoint, settings="", **options):
    return open_destination(f"s3://b/in?endpoint={endpoint}{settings}", KEY, **options)


@pytest.mark.soak
class TestGoogle(Contract):
    @pytest.fixture(scope="class")
    @classmethod
    def credentials(cls, tmp_path_factory):
        folder = tmp_path_factory.mktemp("credentials")
        (folder / "credentials.json").write_text(google_key()[0])
        return folder

    @pytest.fixture
    def place(self, emulator, credentials):
        self.emulator = emulator
        emulator.objects["in a folder too/other"] = b""
        query = f"endpoint={emulator.url}&credentials-dir={credentials}"
        return open_destination(f"gs://b/in a folder/?{query}")

    def unfinished(self):
        return len(self.emulator.uploads)


def test_server_that_ignores_the_condition_cannot_keep_writers_apart(emulator):
    emulator.keeps_conditions = False
    with pytest.raises(DestinationError, match="ignores the condition that a file must be new"):
        run(s3(emulator.url).create("lock", b"me"))


def test_each_part_has_a_checksum_unless_that_is_turned_off(emulator):
    run(s3(emulator.url, "&sse=aws:kms&kms-key-id=mine").write("f", pieces(LARGE)))
    first, *parts, _ = emulator.requests
    assert first.headers["x-amz-server-side-encryption-aws-kms-key-id"] == "mine"
    digests = [base64.b64encode(hashlib.sha256(it.body).digest()).decode() for it in parts]
    assert (len(parts), [it.headers["x-amz-checksum-sha256"] for it in parts]) == (2, digests)
    run(s3(emulator.url, "&checksum=none").write("f", b"x"))
    assert "x-amz-checksum-sha256" not in emulator.requests[-1].headers


def test_refused_part_fails_the_write_in_the_servers_words_without_the_key(emulator):
    denial = refusal(403, "AccessDenied", "AKID & AKIDsecret may not")
    emulator.intercept = lambda request: "partNumber" in request.query and denial
    with pytest.raises(Denied) as raised:
        run(s3(emulator.url).write("f", pieces(LARGE)))
    assert str(raised.value) == "cannot write s3://b/in/f: AccessDenied: *** & *** may not"
    assert emulator.objects == {}


def test_server_that_is_down_is_named():
    port = Port()
    with pytest.raises(DestinationError, match=r"^cannot list s3://b/in: .*Connection refused$"):
        run(s3(f"http://{HOST}:{port.number}", timeout_s=1).list())
    port.release()


def test_server_that_never_answers_fails_the_call():
    with socket.create_server((HOST, 0)) as silent:
        place = s3(f"http://{HOST}:{silent.getsockname()[1]}", timeout_s=0.2)
        with pytest.raises(DestinationError, match=r"^cannot write s3://b/in/f: .*timed out"):
            run(place.write("f", b"x"))


def test_download_that_stalls_fails_and_does_not_look_whole(emulator):
    emulator.intercept = lambda _: (200, "half", {"Content-Length": 8})
    with pytest.raises(DestinationError, match=r"^cannot read s3://b/in/f: "):
        run(s3(emulator.url, timeout_s=0.2).read_bytes("f"))


@pytest.mark.soak
def test_process_that_ends_right_after_a_call_does_not_abort(emulator):
    """With obstore's async calls, more than half of these did."""
    code = (
        "import asyncio, os, sys; from petcd.destinations import open_destination;"
        "os.sched_setaffinity(0, {min(os.sched_getaffinity(0))});"
        f"asyncio.run(open_destination(sys.argv[1], {KEY}).list())"
    )
    for _ in range(15):
        subprocess.run([sys.executable, "-c", code, f"s3://b?endpoint={emulator.url}"], check=True)


@pytest.mark.soak
def test_slow_server_holds_the_source_back(emulator):
    taken, never, chunk = 0, threading.Event(), bytes(1 << 20)
    emulator.intercept = lambda request: "partNumber" in request.query and never.wait()

    async def endless():
        nonlocal taken
        while taken < 500:
            taken += 1
            yield chunk

    with pytest.raises(DestinationError, match="timed out"):
        run(s3(emulator.url, timeout_s=3).write("f", endless()))
    never.set()
    assert taken <= 40
