import pytest

from petcd.backup.records import FORMAT
from tests.integration.continuous import fixture

CURRENT = fixture.FILES / f"format-{FORMAT}"


@pytest.fixture
def place(tmp_path):
    """A copy of the committed backup."""
    fixture.unpack(CURRENT, tmp_path / "backup")
    return tmp_path / "backup"


@pytest.fixture
def identity():
    return CURRENT / fixture.IDENTITY
