"""What a backup's file is called, and which files in a folder are a cluster's backups."""

import re
from collections.abc import Iterable
from datetime import datetime

ENCRYPTED = ".db.age"


def file_name(cluster: str, taken: datetime, backup_uid: str, *, encrypted: bool = False) -> str:
    """A name that sorts by time, and is unique even where namespaces share a bucket."""
    return f"{cluster}-{taken:%Y%m%dT%H%M%SZ}-{backup_uid[:8]}{ENCRYPTED if encrypted else '.db'}"


def ca_name(encrypted_snapshot: str) -> str:
    """The cluster's CA, as a Secret's manifest that is encrypted like the snapshot."""
    return encrypted_snapshot.removesuffix(ENCRYPTED) + ".ca.age"


def facts_name(encrypted_snapshot: str) -> str:
    """What was learnt of the snapshot before it was encrypted, since no Job can open it later."""
    return encrypted_snapshot.removesuffix(ENCRYPTED) + ".json"


def continuous_folder(cluster: str) -> str:
    return f"{cluster}-continuous"


def start_time(name: str) -> datetime:
    """When the backup of this file was started."""
    return datetime.fromisoformat(name.rsplit("-", 2)[1])


def newest_file(cluster: str, names: Iterable[str]) -> str | None:
    own = re.compile(rf"{re.escape(cluster)}-\d{{8}}T\d{{6}}Z-[0-9a-f]{{8}}\.db(\.age)?")
    return max(filter(own.fullmatch, names), default=None)
