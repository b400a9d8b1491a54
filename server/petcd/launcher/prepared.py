"""The data directories that restores in place prepare on a member's volume, beside its data."""

import contextlib
import shutil
from pathlib import Path

from petcd.formats.tickets import PREPARED_PREFIX, RestoreOrders
from petcd.storage.directory import DirectoryError, has_member

# The kubelet may bring the order for a restore this long after its Job has begun.
ORDER_DELAY_S = 600


def path(data_dir: Path, token: str) -> Path:
    return data_dir / f"{PREPARED_PREFIX}{token}"


def complete_tokens(data_dir: Path) -> tuple[str, ...]:
    """A restore gives its member that name last of all, so one that is there is whole."""
    with contextlib.suppress(OSError, DirectoryError):
        return tuple(token for token, place in _all(data_dir) if has_member(place))
    return ()


def delete_unwanted(data_dir: Path, orders: RestoreOrders, now_s: float) -> None:
    """Blocks. Deletes what a restore left that failed or was cancelled. It is only a copy."""
    with contextlib.suppress(OSError):
        for token, place in _all(data_dir):
            if token not in orders.preparing and now_s - place.stat().st_mtime > ORDER_DELAY_S:
                # Under another token, what a crash leaves of it cannot be taken for whole.
                shutil.rmtree(place.rename(path(data_dir, f"{token}.unwanted")))


def _all(data_dir: Path) -> list[tuple[str, Path]]:
    found = sorted(data_dir.glob(f"{PREPARED_PREFIX}*"))
    return [(place.name.removeprefix(PREPARED_PREFIX), place) for place in found]
