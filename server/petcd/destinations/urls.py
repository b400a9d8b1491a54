"""A destination's URL: a path, `file:///PATH`, or `SCHEME://BUCKET/FOLDER?SETTING=VALUE&...`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from petcd.destinations.protocol import DestinationError, checked_name

_COMMON = ("endpoint", "ca-file", "credentials-dir", "workload-identity")
_SETTINGS = {
    "s3": (*_COMMON, "region", "addressing", "checksum", "sse", "kms-key-id"),
    "gs": _COMMON,
    "az": (*_COMMON, "account"),
}
_CHOICES = {
    "workload-identity": ("true", "false"),
    "addressing": ("path", "virtual"),
    "checksum": ("sha256", "none"),
    "sse": ("AES256", "aws:kms", "aws:kms:dsse"),
}


@dataclass(frozen=True)
class BucketUrl:
    scheme: str
    bucket: str
    folder: str
    settings: Mapping[str, str]

    def __str__(self) -> str:
        return f"{self.scheme}://{self.bucket}/{self.folder}".removesuffix("/")

    @property
    def workload_identity(self) -> bool:
        return self.settings.get("workload-identity") == "true"


def parse(url: str) -> Path | BucketUrl:
    """No error quotes the URL, since people paste keys and signatures into them."""
    if not url.strip():
        raise DestinationError("the destination is empty; give a folder, s3://, gs:// or az://")
    if re.match(r"(?i)\s*(s3|gs|az):(?!//)", url):
        raise DestinationError("a bucket's URL needs two slashes, as in s3://BUCKET/FOLDER")
    if "://" not in url:
        return Path(url)
    try:
        parts = urlsplit(url.strip(), allow_fragments=False)
    except ValueError:
        raise DestinationError("the destination is not a URL") from None
    if parts.scheme == "file":
        if parts.netloc or parts.query or not parts.path:
            raise DestinationError("a folder's URL is file:///PATH, with three slashes")
        return Path(unquote(parts.path))
    if parts.scheme not in _SETTINGS:
        raise DestinationError(
            f"a destination is a folder, s3://, gs:// or az://, and not {parts.scheme}://; "
            "give a server's address as in s3://BUCKET/FOLDER?endpoint=https://HOST"
        )
    if "@" in parts.netloc + parts.path and ":" in parts.netloc:
        raise DestinationError("the destination's URL must not hold credentials")
    if not re.fullmatch(r"[\w.-]+", parts.netloc, re.ASCII):
        raise DestinationError(f"{parts.scheme}:// must be followed by a bucket's name alone")
    folder = unquote(parts.path).strip("/")
    settings = _settings(parts.scheme, parts.query)
    return BucketUrl(parts.scheme, parts.netloc, folder and checked_name(folder), settings)


def _settings(scheme: str, query: str) -> dict[str, str]:
    settings: dict[str, str] = {}
    for name, value in parse_qsl(query, keep_blank_values=True):
        if name not in _SETTINGS[scheme]:
            shown = f" {name}" if re.fullmatch(r"[a-zA-Z_-]{1,20}", name) else ""
            raise DestinationError(
                f"the destination has an unknown setting{shown}; "
                f"{scheme}:// takes {', '.join(_SETTINGS[scheme])}"
            )
        if not value or name in settings:
            raise DestinationError(f"the destination's {name} needs exactly one value")
        if name in _CHOICES and value not in _CHOICES[name]:
            raise DestinationError(f"the destination's {name} is {' or '.join(_CHOICES[name])}")
        settings[name] = value
    if settings.get("workload-identity") == "true" and "credentials-dir" in settings:
        raise DestinationError("the destination takes workload-identity or credentials-dir")
    return settings
