"""The programs that tests run. A missing one fails the test; nothing is skipped."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PETCD = Path(sys.executable).with_name("petcd")
LAST_RELEASE = ROOT / ".cache/last-release/bin/petcd"
ETCD = ROOT / ".cache/etcd/bin/etcd"
ETCDCTL = ROOT / ".cache/etcd/bin/etcdctl"

# PETCD_TEST_SERVER=.cache/etcd/bin/etcd shows whether a test expects what etcd does.
SERVER = Path(os.environ.get("PETCD_TEST_SERVER", PETCD)).absolute()


def clean_environment():
    """Ours, less whatever could configure a server or steer a client elsewhere."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("ETCD_", "ETCDCTL_")) and not name.lower().endswith("_proxy")
    }
