import itertools
from contextlib import ExitStack

import pytest
from pyrage import x25519

from tests.harness.backups import Backup
from tests.harness.binaries import ETCD, PETCD


@pytest.fixture(params=[ETCD, PETCD], ids=["etcd", "petcd"])
def source_binary(request):
    return request.param


@pytest.fixture
def place(tmp_path):
    return tmp_path / "backup"


@pytest.fixture
def new_backup(tmp_path, place):
    """`new_backup(cluster, *flags)` starts one, with segments ten times a second."""
    numbers = itertools.count()
    with ExitStack() as stack:

        def start(cluster, *flags, to=place, **options):
            log_path = tmp_path / f"backup-{next(numbers)}.log"
            backup = Backup(cluster, to, log_path, "--interval=100ms", *flags, **options)
            return stack.enter_context(backup).start()

        yield start


@pytest.fixture
def key(tmp_path):
    """An age identity's file, and its public key."""
    identity, path = x25519.Identity.generate(), tmp_path / "key.txt"
    path.write_text(f"{identity}\n")
    return path, str(identity.to_public())
