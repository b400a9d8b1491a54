"""What every kind of destination does. A subclass gives the fixture `place`, which is empty."""

import asyncio
import hashlib
import random

import pytest

from petcd.destinations import AlreadyExists, DestinationError, NotFound
from petcd.destinations.bucket import PART_BYTES

LARGE = random.Random(1).randbytes(PART_BYTES + 70_001)


async def pieces(content, then=None):
    for start in range(0, len(content), 700_001):
        yield content[start : start + 700_001]
    if then:
        await then()


def run(work):
    async def awaited():
        return await work

    return asyncio.run(awaited())


def names(place, *args, **options):
    return [entry.name for entry in run(place.list(*args, **options))]


class Contract:
    @pytest.mark.parametrize("content", [b"", b"small", LARGE], ids=["empty", "small", "in-parts"])
    def test_what_is_written_is_read_listed_and_deleted(self, place, content):
        name = "a b/é+%41#?.db"
        run(place.write(name, b"earlier"))
        assert run(place.write(name, pieces(content))) == len(content)
        assert hashlib.md5(run(place.read_bytes(name))).digest() == hashlib.md5(content).digest()
        assert [(it.name, it.size_bytes) for it in run(place.list())] == [(name, len(content))]
        assert run(place.stat(name)).size_bytes == len(content)
        for _ in range(2):
            run(place.delete(name))
        assert names(place) == []
        with pytest.raises(NotFound, match=r"^cannot read .*/a b/"):
            run(place.read_bytes(name))

    def test_range_ends_with_the_file_and_must_begin_in_it(self, place):
        run(place.write("f", b"0123456789"))
        for start, end, part in ((2, 5, b"234"), (7, None, b"789"), (8, 99, b"89"), (3, 3, b"")):
            assert run(place.read_bytes("f", start, end)) == part
        with pytest.raises(DestinationError):
            run(place.read_bytes("f", 11))

    def test_prefix_is_of_the_name_and_not_only_of_folders(self, place):
        for name in ("e-1", "e-2/x", "f", "d/e-3", "d/e/y"):
            run(place.write(name, b"x"))
        assert names(place, "e-") == ["e-1", "e-2/x"]
        assert names(place, "d/") == ["d/e-3", "d/e/y"]
        assert names(place, "d/e", recursive=False) == ["d/e-3"]
        assert names(place, "absent/") == []

    def test_one_of_many_creates_a_name(self, place):
        async def race():
            tries = (place.create("lock", bytes([number])) for number in range(8))
            return await asyncio.gather(*tries, return_exceptions=True)

        outcomes = run(race())
        assert sum(isinstance(each, AlreadyExists) for each in outcomes) == 7
        assert run(place.read_bytes("lock")) == bytes([outcomes.index(None)])

    @pytest.mark.parametrize("error", [OSError, asyncio.CancelledError])
    def test_write_that_does_not_end_leaves_the_earlier_file(self, place, error):
        async def fail():
            if error is OSError:
                raise OSError("the source's own")
            asyncio.current_task().cancel()
            await asyncio.Event().wait()

        run(place.write("f", b"earlier"))
        with pytest.raises(error):
            run(place.write("f", pieces(LARGE, fail)))
        assert (names(place), run(place.read_bytes("f"))) == (["f"], b"earlier")
        assert self.unfinished() == 0

    def unfinished(self):
        """Only some servers show their unfinished uploads."""
        return 0
