"""The checks on the options of a standby."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from petcd.config.settings import Config
from petcd.config.urls import Url, format_urls


def errors(config: Config) -> Iterator[str]:
    if config.standby_cert and not config.standby_key:
        yield "--standby-cert needs --standby-key, the file with its private key"
    if config.standby_key and not config.standby_cert:
        yield "--standby-key needs --standby-cert, the certificate to show to the source"
    if config.standby_user and not config.standby_password_file:
        # The value is left out, since it may be NAME:PASSWORD, as for etcdctl.
        yield (
            "--standby-user needs --standby-password-file, and takes the name alone. To sign in by "
            "the CN of --standby-cert, unset it"
        )
    if config.standby_password_file and not config.standby_user:
        yield "--standby-password-file needs --standby-user, a user with the role root"
    for error in endpoint_errors(config, config.standby_of):
        yield f"--standby-of: {error}"
    try:
        if config.standby_password_file:
            read_password(config.standby_password_file)
    except ValueError as error:
        yield str(error)


def warnings(config: Config) -> Iterator[str]:
    plain = tuple(url for url in config.standby_of if not (url.is_tls or url.is_unix))
    if plain and config.standby_user:
        yield f"the password of --standby-user goes to {format_urls(plain)} unencrypted"
    if path := config.standby_password_file:
        with suppress(ValueError):
            if (password := read_password(path)) != password.strip():
                yield (
                    f"--standby-password-file: the first line of {path} begins or ends with white "
                    "space, which counts as part of the password"
                )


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
        if _is_among(url, (*config.advertise_client_urls, *config.listen_client_urls)):
            yield f"{url} is this member's own client URL; name those of the other cluster"
        if _is_among(url, itertools.chain(*config.initial_cluster.values())):
            yield f"{url} is a peer URL of this cluster; name the client URLs of the other cluster"


def _is_among(url: Url, own: Iterable[Url]) -> bool:
    is_loopback = url.host in ("localhost", "127.0.0.1", "::1")
    return any(
        url.address == it.address or (is_loopback and it.is_wildcard and url.port == it.port)
        for it in own
    )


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
