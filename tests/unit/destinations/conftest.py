import os

import pytest

from tests.harness.object_emulator import ObjectEmulator
from tests.harness.ports import HOST


@pytest.fixture
def emulator():
    with ObjectEmulator() as emulator:
        yield emulator


@pytest.fixture(autouse=True)
def metadata(monkeypatch):
    """Stands for each metadata service and, as the proxy, for every host but this one."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "AZURE_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with ObjectEmulator() as metadata:
        for name in ("GCE_METADATA_HOST", "GCE_METADATA_IP"):
            monkeypatch.setenv(name, metadata.address)
        for name in ("AWS_METADATA_ENDPOINT", "IDENTITY_ENDPOINT", "HTTP_PROXY", "HTTPS_PROXY"):
            monkeypatch.setenv(name, metadata.url)
        monkeypatch.setenv("NO_PROXY", HOST)
        yield metadata
