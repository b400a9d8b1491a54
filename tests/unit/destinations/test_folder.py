import os
import threading

import pytest

from petcd.destinations import DestinationError, folder, open_destination
from tests.unit.destinations.contract import Contract, names, run


class TestFolder(Contract):
    @pytest.fixture
    def place(self, tmp_path):
        self.root = tmp_path / "not/yet"
        return open_destination(str(self.root))

    def unfinished(self):
        return len(list(self.root.glob(".*")))


def test_file_is_private_and_synced_before_it_has_its_name(tmp_path, monkeypatch):
    synced, path = [], tmp_path / "a/b/f"
    monkeypatch.setattr(folder, "sync_file", lambda fd: synced.append(os.fstat(fd).st_size))
    monkeypatch.setattr(folder, "sync_directory", lambda it: synced.append((it, path.exists())))
    run(open_destination((tmp_path / "a").as_uri()).create("b/f", b"12345"))
    assert synced == [(tmp_path, False), (tmp_path / "a", False), 5, (path.parent, True)]
    assert [each.stat().st_mode & 0o777 for each in (path.parent, path)] == [0o700, 0o600]


def test_drafts_of_killed_writers_are_not_listed_and_can_be_discarded(tmp_path):
    for name in (".e.db.part", ".e.db.0123.part", ".other.0123.part", "e.db"):
        (tmp_path / name).touch()
    place = open_destination(str(tmp_path))
    assert names(place) == ["e.db"]
    run(place.discard_unfinished("e.db"))
    assert sorted(os.listdir(tmp_path)) == [".other.0123.part", "e.db"]


def test_write_that_is_cancelled_before_its_draft_is_made_leaves_none(tmp_path):
    draft = folder._Draft(tmp_path / "file")

    draft.discard()
    draft.open()

    assert not list(tmp_path.iterdir())


def test_disk_that_hangs_fails_the_write(tmp_path, monkeypatch):
    never = threading.Event()
    monkeypatch.setattr(folder, "sync_file", lambda _: never.wait())
    with pytest.raises(DestinationError, match=r"cannot write .*/f: no answer in 0\.2 s"):
        run(open_destination(str(tmp_path), timeout_s=0.2).write("f", b"x"))
    never.set()


@pytest.mark.parametrize("name", ["../f", "/etc/f", "a//f", "", "a\nb"])
def test_name_stays_in_the_folder(tmp_path, name):
    with pytest.raises(DestinationError, match="cannot name a file"):
        run(open_destination(str(tmp_path / "in")).write(name, b"x"))
