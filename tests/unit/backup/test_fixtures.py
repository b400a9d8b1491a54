"""Whatever an earlier release backed up, this one restores."""

import bcrypt
import pytest

from tests.integration.continuous import fixture
from tests.integration.continuous.states import restore


@pytest.mark.parametrize("version", sorted(fixture.FILES.iterdir()), ids=lambda it: it.name)
def test_each_format_restores(version, tmp_path):
    for expected in fixture.unpack(version, tmp_path):
        found = restore(tmp_path, version / fixture.IDENTITY, unix_ms=expected["unix_ms"])
        assert (fixture.plain(found.state), found.warnings) == (expected["state"], [])
        for hashed in found.password_hashes.values():
            assert bcrypt.checkpw(fixture.PASSWORD.encode(), hashed)
    assert fixture.plain(restore(tmp_path).state) == expected["state"]
