"""Where backups are kept: a folder, or a bucket of S3, Google Cloud Storage or Azure.

`open_destination` gives a `Destination`, whose methods raise only `DestinationError`. This package
may import `system` and `formats`. It loads obstore only when a bucket is opened.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from petcd.destinations import urls
from petcd.destinations.folder import Folder
from petcd.destinations.protocol import (
    AlreadyExists,
    Chunks,
    Denied,
    Destination,
    DestinationError,
    Entry,
    NotFound,
)

__all__ = [
    "AlreadyExists",
    "Chunks",
    "Denied",
    "Destination",
    "DestinationError",
    "Entry",
    "NotFound",
    "open_destination",
]

TIMEOUT_S = 60.0


def open_destination(
    url: str, environ: Mapping[str, str] = os.environ, *, timeout_s: float = TIMEOUT_S
) -> Destination:
    """Checks the URL and finds the credentials, without a call to the destination.

    `urls` lists the forms of `url`. A call fails once the destination has been silent for
    `timeout_s`. There is nothing to close.
    """
    place = urls.parse(url)
    if isinstance(place, Path):
        return Folder(place, timeout_s)
    from petcd.destinations.bucket import Bucket

    return Bucket(place, environ, timeout_s)
