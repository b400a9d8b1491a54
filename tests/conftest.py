import gc
import signal

import pytest

from tests.harness.forking import fork_servers

# With its defaults, the collector spends a tenth of the fast tests' time on the imported modules.
gc.set_threshold(50_000, 10, 10)
# A shell starts a background job with SIGINT ignored, and the commands under test would inherit it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def forked_starts():
    with fork_servers():
        yield
