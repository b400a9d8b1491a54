"""Reports the data that was set aside on a member's volume, and deletes it after RETENTION_S.

The data is a removed member's or a retired cluster's. It is deleted only once this member has had a
quorum for QUORUM_FOR_S, so it never goes while it may be the only copy. A restore in place
overrules both times: it keeps the data of the cluster that it replaced until its user releases it.
"""

import contextlib
import logging
import shutil
from pathlib import Path

from petcd.formats.tickets import RestoreOrders, SetAside
from petcd.member.inspection import SET_ASIDE_PREFIX
from petcd.storage.directory import MEMBER

RETENTION_S = 7 * 24 * 3600
# A cluster that starts after the retention has passed must first work for this long.
QUORUM_FOR_S = 3600

# An empty file, whose time of modification is when a launcher first saw the directory.
_FIRST_SEEN = "set-aside-at"
# An empty file, whose name ends in the ID of the retired cluster that the data is of.
_RETIRED = "retired-"
# A directory gets this name first, so that a crash leaves no part that looks whole.
_BEING_DELETED = f"{MEMBER}.deleting"

log = logging.getLogger(__name__)


class Retention:
    def __init__(self, data_dir: Path) -> None:
        self.kept: tuple[SetAside, ...] = ()
        self._data_dir = data_dir
        self._quorum_since_s: float | None = None

    def note_retired(self, cluster_id: int) -> None:
        """Labels the member's data before it is set aside, so that `RestoreOrders` can name it."""
        with contextlib.suppress(OSError):
            (self._data_dir / MEMBER / f"{_RETIRED}{cluster_id:x}").touch()

    def sweep(
        self, now_s: float, uptime_s: float, orders: RestoreOrders, *, has_quorum: bool
    ) -> None:
        """Blocks. `now_s` is the wall clock's time, and `uptime_s` a monotonic clock's."""
        if not has_quorum or self._quorum_since_s is None:
            self._quorum_since_s = uptime_s if has_quorum else None
        since_s = self._quorum_since_s
        proven = since_s is not None and uptime_s - since_s >= QUORUM_FOR_S
        shutil.rmtree(self._data_dir / _BEING_DELETED, ignore_errors=True)
        with contextlib.suppress(OSError):
            # Data that a person has put back starts a new retention if it is set aside again.
            (self._data_dir / MEMBER / _FIRST_SEEN).unlink()
        kept = []
        for directory in sorted(self._data_dir.glob(f"{SET_ASIDE_PREFIX}*")):
            if not directory.name.removeprefix(SET_ASIDE_PREFIX).isdecimal():
                # A person has renamed it, to keep it.
                continue
            try:
                found = _describe(directory, now_s)
                labels = (it.name.removeprefix(_RETIRED) for it in directory.glob(f"{_RETIRED}*"))
                cluster_id = int(next(labels, "0"), 16)
                is_released = has_quorum and cluster_id in orders.released
                # A full disk may have refused the label, so data without one is kept as well.
                if cluster_id in orders.kept or (orders.kept and not cluster_id):
                    kept.append(found._replace(keep_until_s=0))
                elif is_released or (proven and found.keep_until_s <= now_s):
                    self._delete(directory)
                else:
                    kept.append(found)
            except OSError as error:
                log.warning("cannot tend set-aside data", extra={"fields": {"error": str(error)}})
        self.kept = tuple(kept)

    def _delete(self, directory: Path) -> None:
        shutil.rmtree(directory.rename(self._data_dir / _BEING_DELETED))
        log.info("deleted data that was set aside", extra={"fields": {"path": str(directory)}})


def _describe(directory: Path, now_s: float) -> SetAside:
    marker, first_seen_s = directory / _FIRST_SEEN, now_s
    # On a full disk the retention does not start, and the data is reported all the same.
    with contextlib.suppress(OSError):
        if not marker.exists():
            marker.touch()
        first_seen_s = marker.stat().st_mtime
    size_bytes = sum(path.lstat().st_size for path in directory.rglob("*") if not path.is_dir())
    return SetAside(directory.name, size_bytes, int(first_seen_s) + RETENTION_S)
