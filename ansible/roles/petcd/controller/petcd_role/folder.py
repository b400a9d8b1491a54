"""The cluster's private folder on the controller."""

import os
import tempfile
from pathlib import Path

from petcd_role import Json

FOUNDED = "founded"
_NOTE = b"While this file exists, the role petcd founds no new cluster from this folder.\n"


def write(path: Path, content: bytes) -> None:
    """Whole or not at all, and never readable by others."""
    for directory in reversed(path.parents):
        if not directory.exists():
            directory.mkdir(mode=0o700)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
    os.replace(draft.name, path)


def note_founded(controller_dir: Path, *, dry: bool) -> Json:
    missing = not (controller_dir / FOUNDED).exists()
    if missing and not dry:
        write(controller_dir / FOUNDED, _NOTE)
    return {"changed": missing}
