"""A bucket's standard variables, from the environment or from files named after them."""

import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from petcd.destinations.protocol import DestinationError
from petcd.destinations.urls import BucketUrl
from petcd.formats import text


class Variables:
    """Remembers each secret that it gives out, to keep them all out of messages."""

    def __init__(self, url: BucketUrl, environ: Mapping[str, str]) -> None:
        self._url = url
        self._environ = environ
        self._folder = url.settings.get("credentials-dir")
        self._secrets: set[str] = set()

    def get(self, name: str) -> str | None:
        """With `credentials-dir`, the environment is never looked at."""
        value = (self._file(name) if self._folder else self._environ.get(name, "")).strip()
        if not value.isprintable():
            raise DestinationError(f"{name}{self._source} is not one line of text")
        return value or None

    def secret(self, name: str) -> str | None:
        value = self.get(name)
        return value and self.hide(value)

    def document(self, variable: str, file_name: str) -> str | None:
        """The text of the file that `variable` names, or of `file_name` in `credentials-dir`."""
        if self._folder:
            return self._file(file_name) or None
        path = self.get(variable)
        # Some put the content in the variable, so its value is not quoted.
        return path and read_text(Path(path), f"the file that {variable} names")

    def endpoint(self, *names: str) -> str | None:
        """The URL's `endpoint`, or else the first of these variables that is set."""
        found = self._url.settings.get("endpoint") or next(filter(None, map(self.get, names)), None)
        return found and checked_endpoint(found)

    def hide(self, secret: str) -> str:
        self._secrets.add(secret)
        return secret

    def hidden_in(self, message: str) -> str:
        """Some servers quote a credential in an error, and a signed URL's query is one."""
        for secret in sorted(filter(None, self._secrets), key=len, reverse=True):
            message = message.replace(secret, "***")
        return re.sub(r"(https?://[^\s?]*)\?\S*", r"\1", message)

    def lacks(self, what: str) -> DestinationError:
        if self._folder:
            return DestinationError(f"{self._folder} has no value for {what}")
        if self._url.workload_identity:
            return DestinationError(f"workload identity for {self._url} needs {what}")
        return DestinationError(
            f"no credentials for {self._url}: set {what}, or add ?workload-identity=true to the URL"
        )

    @property
    def _source(self) -> str:
        return f" in {self._folder}" if self._folder else ""

    def _file(self, name: str) -> str:
        path = Path(self._folder or "", name)
        return read_text(path, name + self._source) if path.exists() else ""


def read_text(path: Path, called: str) -> str:
    try:
        return text.decode(path.read_bytes())
    except OSError as error:
        raise DestinationError(f"cannot read {called}: {error.strerror}") from None
    except ValueError as error:
        raise DestinationError(f"cannot read {called}: {error}") from None


def checked_endpoint(endpoint: str) -> str:
    try:
        parts = urlsplit(endpoint)
        plain = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        plain = False
    if not plain or re.search(r"[@?#\s]", endpoint):
        raise DestinationError(
            "the destination's endpoint must be https://HOST[:PORT] or http://HOST[:PORT], "
            "with no credentials"
        )
    return endpoint.rstrip("/")
