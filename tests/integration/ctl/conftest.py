import io
import os
import sys
from unittest import mock

import pytest

from petcd.cli.ctl import pod
from petcd.cli.main import main
from tests.harness.binaries import clean_environment
from tests.harness.ports import Port
from tests.integration.ctl.tools import Outcome, words


@pytest.fixture(autouse=True)
def _outside_a_pod(monkeypatch, tmp_path):
    monkeypatch.setattr(pod, "MEMBER_CONFIG", tmp_path / "absent")


@pytest.fixture
def ctl(capfdbinary, monkeypatch):
    """`petcd ctl` in this process, called as `tools.etcdctl` is. A `target` of None is a pod."""

    def run(target, line, *more, stdin=b"", env=()):
        assert target or pod.MEMBER_CONFIG.exists() or "ETCDCTL_ENDPOINTS" in env
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capfdbinary.readouterr()
        with mock.patch.dict(os.environ, clean_environment() | dict(env), clear=True):
            code = main(["ctl", *words(target, line, *more)])
        out, err = capfdbinary.readouterr()
        return Outcome(code, out, err.decode())

    return run


@pytest.fixture
def nobody():
    """The URL of a port that refuses connections."""
    port = Port()
    yield port.url
    port.release()
