"""Go etcd keeps the keys of its v2 API in .snap files and in its log, and not in its database.

So neither a saved snapshot nor a standby has them, unless they were copied to v3 keys first.
"""

import json
from collections.abc import Iterator
from enum import StrEnum

from petcd.api.pb import etcd_wal_pb2 as pb

# The other folders of the store hold the cluster's own facts, and the users of the v2 API.
_KEYS_FOLDER = "1"
_KEYS_PATH = f"/{_KEYS_FOLDER}/".encode()
_WRITES = (b"PUT", b"POST", b"DELETE")


class V2Notice(StrEnum):
    """What a move away from a Go etcd must say first."""

    NOT_COPIED = (
        "etcd has keys of the v2 API, which stay behind unless `petcd ctl v2 copy` copies them "
        "while etcd runs with --enable-v2"
    )
    CHANGED = (
        "etcd's keys of the v2 API may have changed since they were copied. Such changes stay "
        "behind unless `petcd ctl v2 copy --overwrite` runs again"
    )
    UNKNOWN = (
        "etcd serves the v2 API to its own users only, so its v2 keys cannot be seen from here. "
        "They stay behind unless `petcd ctl v2 copy` copies them"
    )


def paths_in(snapshot: pb.RaftSnapshot) -> Iterator[str]:
    """Those of the clients' nodes, hidden ones too. Raises ValueError, KeyError or TypeError."""
    folders = json.loads(snapshot.v2_store)["Root"]["Children"] if snapshot.v2_store else None
    left = [folders[_KEYS_FOLDER]] if folders and _KEYS_FOLDER in folders else []
    while left:
        for child in (left.pop()["Children"] or {}).values():
            left.append(child)
            yield child["Path"][len(_KEYS_PATH) - 1 :]


def path_written(entry: pb.Entry) -> str:
    """The path, if the entry is a client's write through the v2 API, and else ""."""
    if entry.kind != pb.Entry.REQUEST:
        return ""
    request = pb.V2Request.FromString(entry.data)
    if request.method not in _WRITES or not (request.path + b"/").startswith(_KEYS_PATH):
        return ""
    return request.path[len(_KEYS_PATH) - 1 :].decode(errors="replace") or "/"
