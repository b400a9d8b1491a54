"""Buckets on SeaweedFS, a real S3 server, and on Microsoft's Azurite."""

import os
import uuid

import pytest

from petcd.destinations import Denied, open_destination
from tests.harness.azurite import ACCOUNT, CONTAINER, Azurite
from tests.harness.seaweed import BUCKET, Seaweed
from tests.unit.destinations.contract import LARGE, Contract, names, run

pytestmark = pytest.mark.soak


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def seaweed(tmp_path_factory):
    with Seaweed(tmp_path_factory.mktemp("seaweed")) as seaweed:
        yield seaweed.wait_ready()


@pytest.fixture(scope="module")
def azurite(tmp_path_factory):
    with Azurite(tmp_path_factory.mktemp("azurite")) as azurite:
        yield azurite.wait_ready()


class TestS3(Contract):
    @pytest.fixture
    def place(self, seaweed):
        self.client = seaweed.client
        url = f"s3://{BUCKET}/{uuid.uuid4()}?endpoint={seaweed.url}"
        return open_destination(url, seaweed.admin.as_secret())

    def unfinished(self):
        return len(self.client.list_multipart_uploads(Bucket=BUCKET).get("Uploads", []))


def in_azure(azurite, **environ):
    url = f"az://{CONTAINER}/{uuid.uuid4()}?account={ACCOUNT}&endpoint={azurite.url}"
    return open_destination(url, environ)


class TestAzure(Contract):
    @pytest.fixture
    def place(self, azurite):
        return in_azure(azurite, AZURE_STORAGE_KEY=azurite.key)


def test_signature_writes_lists_and_reads(azurite):
    """obstore deletes in batches, for which Azurite takes no signature."""
    place = in_azure(azurite, AZURE_STORAGE_SAS_TOKEN=azurite.sas())
    run(place.write("f", LARGE))
    assert (names(place), run(place.read_bytes("f", 5, 99))) == (["f"], LARGE[5:99])


def test_signature_that_may_not_write_is_refused_and_not_shown(azurite):
    with pytest.raises(Denied, match="AuthorizationPermissionMismatch") as raised:
        run(in_azure(azurite, AZURE_STORAGE_SAS_TOKEN=azurite.sas("r")).write("f", b"x"))
    assert "sig=" not in str(raised.value)
