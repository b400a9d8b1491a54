"""A file that is not what was written is refused by name, with the point that is still reached."""

import hashlib
import json
import re
from dataclasses import replace

import pytest
from pyrage import x25519

from petcd.backup import records
from petcd.backup.errors import BackupError
from petcd.backup.points import Pin
from petcd.cli.main import main
from tests.integration.continuous.states import restore

# Of line 1, this revision is in the middle of the segments after the second base.
REVISION = 6


def all_records(place, line=1):
    paths = sorted(place.glob(f"line-000{line}/records/*"))
    return [records.decode(line, int(it.stem), it.read_bytes()) for it in paths]


@pytest.fixture
def record(place):
    return next(it for it in all_records(place) if it.position.revision == REVISION)


def cut(path):
    path.write_bytes(path.read_bytes()[:-20])


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def lengthen(path):
    path.write_bytes(path.read_bytes() + b"\0")


def swap_with_next(path):
    other = min(it for it in path.parent.iterdir() if it > path)
    ours, theirs = path.read_bytes(), other.read_bytes()
    path.write_bytes(theirs)
    other.write_bytes(ours)


def refusal(place, identity, **target):
    with pytest.raises(BackupError) as caught:
        restore(place, identity, **{"line": 1} | target)
    return str(caught.value)


def assert_stops_before(record, name, cause, place, identity):
    message = refusal(place, identity)
    assert re.search(f"{re.escape(name)} {cause}", message), message
    assert f"The latest point before it is revision {record.after} at" in message
    pin = Pin.parse(message.rpartition("--pin ")[2])
    assert pin == (1, record.number - 1)
    assert restore(place, identity, pin=pin).state.revision == record.after


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda path: path.unlink(), "is missing"),
        pytest.param(cut, "is cut off", marks=pytest.mark.soak),
        (flip, "is altered"),
        pytest.param(lengthen, "is altered", marks=pytest.mark.soak),
        pytest.param(swap_with_next, "is (altered|cut off)", marks=pytest.mark.soak),
    ],
    ids=["missing", "cut", "altered", "lengthened", "reordered"],
)
def test_a_damaged_segment(harm, cause, place, identity, record):
    harm(place / record.segment.name)
    assert_stops_before(record, record.segment.name, cause, place, identity)


def rewritten(**fields):
    def harm(path):
        record = records.decode(1, int(path.stem), path.read_bytes())
        path.write_bytes(replace(record, **fields).encode())

    return harm


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda path: path.unlink(), "is missing"),
        pytest.param(cut, "is cut off or altered", marks=pytest.mark.soak),
        (flip, "is cut off or altered"),
        (swap_with_next, "is out of place"),
        (rewritten(line_id="another"), "belongs to another backup"),
        (rewritten(previous="0" * 64), "was not written after"),
    ],
    ids=["missing", "cut", "altered", "reordered", "foreign", "forked"],
)
def test_a_damaged_record(harm, cause, place, identity, record):
    harm(place / record.name)
    assert_stops_before(record, record.name, cause, place, identity)


def test_a_damaged_last_record_does_not_pass_for_the_end(place, identity):
    *_, lost, last = all_records(place)
    flip(place / last.name)
    assert_stops_before(last, last.name, "is cut off or altered", place, identity)
    for each in (lost, last):
        (place / each.name).unlink()
    assert f"{lost.name} is missing" in refusal(place, identity)


def test_the_revision_before_the_damage_is_restored_with_a_warning(place, identity, record):
    flip(place / record.segment.name)
    found = restore(place, identity, line=1, revision=REVISION - 1)
    assert found.state.revision == REVISION - 1
    assert record.segment.name in found.warnings[0]


@pytest.mark.soak
def test_an_earlier_base_stands_in_for_a_damaged_one(place, identity):
    whole = restore(place, identity, line=1)
    first, second = sorted(place.glob("line-0001/bases/*"))
    flip(second)
    found = restore(place, identity, line=1)
    assert (found.state, found.password_hashes) == (whole.state, whole.password_hashes)
    assert f"{second.name} is altered" in found.warnings[0]
    cut(first)
    assert f"{second.name} is altered" in (message := refusal(place, identity))
    assert "No point before it can be restored" in message


@pytest.mark.soak
def test_damaged_passwords_are_refused(place, identity):
    name = all_records(place)[-1].passwords.piece.name
    (place / name).unlink()
    message = refusal(place, identity)
    assert f"{name} is missing" in message
    assert restore(place, identity, pin=Pin.parse(message.rpartition("--pin ")[2])).state.users


def test_a_wrong_or_absent_identity_is_not_taken_for_damage(place, tmp_path):
    assert "give its private key with --identity" in refusal(place, None)
    (tmp_path / "other").write_text(str(x25519.Identity.generate()))
    assert "encrypted to none of the identity's keys" in refusal(place, tmp_path / "other")


def test_a_newer_format_is_refused(place, identity):
    path = place / all_records(place)[-1].name
    body = json.dumps(json.loads(path.read_bytes())["record"] | {"format": 2}).encode()
    path.write_bytes(
        b'{"sha256":"%s","record":%s}\n' % (hashlib.sha256(body).hexdigest().encode(), body)
    )
    assert "has format 2, and this release reads format 1" in refusal(place, identity)


def test_list_ends_a_window_at_a_missing_file(place, record, capfd, monkeypatch):
    monkeypatch.setattr("petcd.cli.backup.main.interrupt_on_sigterm", lambda: None)
    (place / record.segment.name).unlink()
    assert main(["backup", "list", f"--from={place}", "-w", "json"]) == 0
    line = json.loads(capfd.readouterr().out)["lines"][0]
    assert [it["to"]["revision"] for it in line["windows"]] == [REVISION - 1]
    assert line["damage"] == [f"{record.segment.name} is missing"]
