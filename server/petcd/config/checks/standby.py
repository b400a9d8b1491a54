"""The checks on the options of a standby."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from petcd.config.settings import Config
from petcd.config.urls import Url


def errors(config: Config) -> Iterator[str]:
    if bool(config.standby_cert) != bool(config.standby_key):
        yield "both --standby-cert and --standby-key must be set"
    if bool(config.standby_user) != bool(config.standby_password_file):
        yield "both --standby-user and --standby-password-file must be set"
    for error in endpoint_errors(config, config.standby_of):
        yield f"--standby-of: {error}"
    try:
        if config.standby_password_file:
            read_password(config.standby_password_file)
    except ValueError as error:
        yield str(error)


def endpoint_errors(config: Config, urls: Iterable[Url]) -> Iterator[str]:
    """Checks the URLs of a source, or of the target of a hand-back."""
    for url in urls:
        if not url.is_unix and (url.is_wildcard or not url.port):
            yield f"{url} does not name a host and a port"
        if not url.is_tls and (config.standby_cacert or config.standby_cert):
            yield (
                f"{url} would be reached without TLS, despite --standby-cacert or --standby-cert; "
                "write https://"
            )
        if url in config.advertise_client_urls:
            yield f"{url} is this member's own client URL"


def read_password(path: Path) -> str:
    """The file's first line. Raises ValueError."""
    try:
        password = path.read_text(encoding="utf-8-sig").partition("\n")[0]
    except OSError as error:
        raise ValueError(f"--standby-password-file: cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"--standby-password-file: {path} is not UTF-8 text") from None
    if not password:
        raise ValueError(f"--standby-password-file: the first line of {path} is empty")
    return password
