"""Checks spec.standby and its Secret, and turns them into the server's options."""

from collections.abc import Mapping

from petcd.config import ConfigError
from petcd.config.sources import loader
from petcd.config.urls import Url
from petcd_operator import names
from petcd_operator.crd.spec import SpecRefused
from petcd_operator.crd.standby import StandbySpec
from petcd_operator.names import Names

_USERNAME, _PASSWORD = "username", "password"
_CA, _CERTIFICATE, _KEY = "ca.crt", "tls.crt", "tls.key"
# Stands for the cluster's own client Secret, of whose files only the names matter here.
ISSUED_FILES = dict.fromkeys((_CA, _CERTIFICATE, _KEY), b"issued")
_FILE_OPTIONS = {
    _CA: "standby-cacert",
    _CERTIFICATE: "standby-cert",
    _KEY: "standby-key",
    _PASSWORD: "standby-password-file",
}


def options(standby: StandbySpec, cluster: Names, files: Mapping[str, bytes]) -> dict[str, str]:
    """`files` are those of the Secret. Raises SpecRefused."""
    urls = [_url(index, text, cluster) for index, text in enumerate(standby.endpoints)]
    if len({url.is_tls for url in urls}) > 1:
        raise SpecRefused("standby.endpoints: give all with https, or all with http")
    has = {name for name, content in files.items() if content.strip()}
    secure = urls[0].is_tls if urls else bool(has & {_CA, _CERTIFICATE, _KEY})
    if secure and not standby.secret_name:
        raise SpecRefused("standby.secretName: https needs a Secret with ca.crt, tls.crt, tls.key")
    where = f'standby.secretName: Secret "{standby.secret_name}"'
    if not secure and has & {_CA, _CERTIFICATE, _KEY}:
        raise SpecRefused(f"{where} has certificates, which http would not use; write https://")
    needed = [_CA] if secure else []
    signs_in = has & {_USERNAME, _PASSWORD} or (standby.secret_name and not secure)
    if has & {_CERTIFICATE, _KEY} or (secure and not signs_in):
        needed += [_CERTIFICATE, _KEY]
    needed += [_USERNAME, _PASSWORD] if signs_in else []
    if missing := [name for name in needed if name not in has]:
        raise SpecRefused(f"{where} lacks {', '.join(missing)}")

    found = {"standby-of": ",".join(map(str, urls))} if urls else {}
    found |= {
        flag: f"{names.STANDBY_DIR}/{name}" for name, flag in _FILE_OPTIONS.items() if name in has
    }
    if signs_in:
        try:
            found["standby-user"] = files[_USERNAME].decode().strip()
            password = files[_PASSWORD].decode().partition("\n")[0]
        except UnicodeDecodeError:
            raise SpecRefused(f"{where} has a username or password that is not UTF-8") from None
        if not password:
            raise SpecRefused(f"{where} has a password whose first line is empty")
    return found


def _url(index: int, text: str, cluster: Names) -> Url:
    where = f'standby.endpoints[{index}] "{text}"'
    try:
        urls = loader.load_mapping({"standby-of": text}).standby_of
    except ConfigError as error:
        raise SpecRefused(f"{where}: {error}") from None
    if len(urls) != 1 or urls[0].is_unix or urls[0].is_wildcard or not urls[0].port:
        raise SpecRefused(f"{where}: give one URL, such as https://192.0.2.1:2379")
    own = [cluster.service_host, *(cluster.pod_host(cluster.pod(n)) for n in range(names.MAX_PODS))]
    if any(urls[0].host in cluster.spellings(host) for host in own):
        raise SpecRefused(f"{where}: that is this cluster; name the members of its source")
    return urls[0]
