"""Checks a snapshot's digest on a thread, while the snapshot is being restored."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

from petcd.formats.etcd.snapshot_file import SnapshotFile


@contextmanager
def checking_digest(file: SnapshotFile) -> Iterator[Callable[[], None]]:
    """Gives a function that waits for the check, and raises BadSnapshot if it has failed.

    A failure also ends the reading of `file`, at its next report of progress.
    """
    file.require_digest()
    progress, has_ended = file.progress, Event()

    def stop_if_ended(*_: object) -> None:
        if has_ended.is_set():
            raise CancelledError

    def report_unless_failed(stage: str, done_bytes: int, total_bytes: int) -> None:
        if check.done():
            check.result()
        progress(stage, done_bytes, total_bytes)

    with ThreadPoolExecutor(1) as thread:
        try:
            check = thread.submit(file.check_digest, stop_if_ended)
            file.progress = report_unless_failed
            yield check.result
        except Exception:
            # A wrong digest is the cause of whatever else is wrong.
            check.result()
            raise
        finally:
            has_ended.set()
            file.progress = progress
