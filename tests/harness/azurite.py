"""Microsoft's own server for tests of Azure Blob Storage."""

import base64
import hashlib
import hmac
import os
import subprocess
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

from tests.harness.binaries import ROOT, clean_environment
from tests.harness.ports import HOST, Port
from tests.harness.waiting import eventually

AZURITE = ROOT / ".cache/azurite/node_modules/.bin/azurite-blob"
ACCOUNT, CONTAINER = "petcd", "backups"


class Azurite:
    def __init__(self, directory):
        self.key = base64.b64encode(os.urandom(64)).decode()
        self._directory, self._port = directory, Port()
        self.url = f"http://{HOST}:{self._port.number}/{ACCOUNT}"

    def sas(self, permissions="rwdlac"):
        """A shared access signature for the whole account."""
        fields = {
            "sp": permissions,
            "ss": "b",
            "srt": "sco",
            "st": "",
            "se": "2099-01-01T00:00:00Z",
        }
        fields |= {"sip": "", "spr": "", "sv": "2019-12-12"}
        signed = "\n".join((ACCOUNT, *fields.values(), "")).encode()
        signature = hmac.digest(base64.b64decode(self.key), signed, hashlib.sha256)
        given = {name: value for name, value in fields.items() if value}
        return urlencode(given | {"sig": base64.b64encode(signature)})

    def __enter__(self):
        address = (f"--blobHost={HOST}", f"--blobPort={self._port.number}")
        flags = ("--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent")
        self._process = subprocess.Popen(
            [AZURITE, *address, *flags],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            cwd=self._directory,
            env=clean_environment() | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{self.key}"},
        )
        return self

    def wait_ready(self):
        create = Request(f"{self.url}/{CONTAINER}?restype=container&{self.sas()}", method="PUT")

        def works():
            assert self._process.poll() is None
            with build_opener(ProxyHandler({})).open(create, timeout=30) as answer:
                return answer.status == 201

        eventually(works, despite=(OSError,), timeout_s=90)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self._port.release()
