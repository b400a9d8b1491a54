"""One host's variables, turned into the member's environment and checked as the member would."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import yaml

from petcd.config import ConfigError, names
from petcd.config.settings import Config
from petcd.config.sources import loader, python_values
from petcd.config.sources.given import unquote
from petcd.config.urls import Url, is_ip
from petcd_role import MEMBER_CN, Json, Refused, check_list, check_name

_TLS = "the role manages TLS; see petcd_tls"
_MEMBERSHIP = "the role manages the membership; change the inventory"
_OWNED = {
    "name": "set petcd_name",
    "data-dir": "set petcd_data_dir",
    "*-peer-urls": "set petcd_address, petcd_listen_address and petcd_peer_port",
    "*-client-urls": "set petcd_address, petcd_listen_address and petcd_client_port",
    "listen-client-http-urls": "the role checks health over HTTP on the client port",
    "config-file": "the member would ignore every other setting",
    "version": "the member would not start",
    "initial-cluster*": _MEMBERSHIP,
    "discovery*": _MEMBERSHIP,
    "force-new-cluster": _MEMBERSHIP,
    "*cert-file": _TLS,
    "*key-file": _TLS,
    "*trusted-ca-file": _TLS,
    "*client-cert-auth": _TLS,
    "*auto-tls": _TLS,
    "*-cert-allowed-*": _TLS,
    "standby-of": "set petcd_standby_of",
    "standby-cacert": "set petcd_standby_cacert",
    "standby-cert": "set petcd_standby_cert",
    "standby-key": "set petcd_standby_key",
    "standby-user": "set petcd_standby_user",
    "standby-password-file": "set petcd_standby_password_file",
}
# The name in petcd_config_dir of each file that a standby is given, by its field.
_STANDBY_FILES = {
    "standby_cacert": "standby-ca.crt",
    "standby_cert": "standby.crt",
    "standby_key": "standby.key",
    "standby_password_file": "standby.password",
}
_STREAMS = {"default", "stderr", "stdout", "systemd/journal"}
# ProtectHome and PrivateTmp hide these from the service.
_HIDDEN = ("/home", "/root", "/run/user", "/tmp", "/var/tmp")
_PATH = re.compile(r"(/(?!\.\.?(/|$))[\w.+@-]+)+/?", re.ASCII)
_SHARED = {"/", "/etc", "/home", "/mnt", "/opt", "/srv", "/tmp", "/usr", "/var", "/var/lib"}
_DNS_NAME = re.compile(r"(\*\.)?[\w-]+(\.[\w-]+)*", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each field is the role's variable of that name, less `petcd_`."""

    controller_dir: Path
    group: str
    name: str
    address: str
    listen_address: str
    client_port: int
    peer_port: int
    options: Json
    tls: bool
    extra_sans: list[str]
    standby_of: list[str]
    standby_cacert: Path | str
    standby_cert: Path | str
    standby_key: Path | str
    standby_user: str
    standby_password_file: Path | str
    service: str
    manage_service: bool
    user: str
    install_dir: str
    config_dir: str
    data_dir: str
    unit_dir: str

    def checked(self) -> Json:
        self._check_variables()
        self._check_standby()
        try:
            extra = python_values.to_texts(self.options, _OWNED)
            variables = {
                names.variable(flag): _protected(flag, text)
                for flag, text in (extra | self._own_options()).items()
            }
            config = loader.load([], variables)
        except ConfigError as error:
            raise Refused(f"petcd_options: {error}") from None
        if config.is_proxy:
            raise Refused(f"petcd_options: proxy={config.proxy} would start no member; remove it")
        self._check_fits_unit(config)
        variables |= self._standby_variables(variables)
        return {
            "name": self.name,
            "peer_url": self._url(self.address, self.peer_port),
            "sans": sorted({self.address, *self.extra_sans, "localhost", "127.0.0.1", "::1"}),
            "variables": variables,
            "writable": [str(path) for path in (config.data_dir, config.wal_dir) if path],
            "locks_memory": config.memory_mlock,
            "tracing": config.enable_distributed_tracing,
            "is_standby": bool(self.standby_of),
            "standby_files": {
                path: str(getattr(self, field)) for field, path in self._standby_files().items()
            },
            "user": self.user,
            "tls": self.tls,
            "manage_service": self.manage_service,
            "controller_dir": str(self.controller_dir),
            "cautions": [f"petcd_options: {warning}" for warning in config.warnings],
        }

    def _url(self, host: str, port: int) -> str:
        return str(Url("https" if self.tls else "http", host, port))

    def _own_options(self) -> dict[str, str]:
        is_bindable = is_ip(self.address) or self.address == "localhost"
        listen = self.listen_address or (self.address if is_bindable else "0.0.0.0")
        options = {
            "name": self.name,
            "data-dir": self.data_dir,
            "listen-client-urls": self._url(listen, self.client_port),
            "listen-peer-urls": self._url(listen, self.peer_port),
            "advertise-client-urls": self._url(self.address, self.client_port),
            "initial-advertise-peer-urls": self._url(self.address, self.peer_port),
        }
        if self.tls:
            folder = PurePosixPath(self.config_dir)
            for side in ("", "peer-"):
                options[f"{side}cert-file"] = str(folder / "member.crt")
                options[f"{side}key-file"] = str(folder / "member.key")
                options[f"{side}trusted-ca-file"] = str(folder / "ca.crt")
                options[f"{side}client-cert-auth"] = "true"
            # Clients have certificates of the same CA.
            options["peer-cert-allowed-cn"] = MEMBER_CN
        return options

    def _standby_variables(self, others: dict[str, str]) -> dict[str, str]:
        texts = {"standby_of": ",".join(map(str, self.standby_of))}
        texts |= {"standby_user": self.standby_user} | self._standby_files()
        flags = {field.replace("_", "-"): text for field, text in texts.items() if text}
        # Loading these two would read the password's file, which is not on the host yet.
        unchecked = {names.variable(flag) for flag in ("standby-user", "standby-password-file")}
        try:
            own = {names.variable(flag): _protected(flag, text) for flag, text in flags.items()}
            loader.load([], others | {name: own[name] for name in own.keys() - unchecked})
        except ConfigError as error:
            raise Refused(f"petcd_standby_of: {error}") from None
        return own

    def _standby_files(self) -> dict[str, str]:
        """The path on the host, for each field that names a file."""
        return {
            field: str(PurePosixPath(self.config_dir, name))
            for field, name in _STANDBY_FILES.items()
            if getattr(self, field)
        }

    def _check_standby(self) -> None:
        check_list("petcd_standby_of", self.standby_of)
        for pair in (("standby_cert", "standby_key"), ("standby_user", "standby_password_file")):
            if len({bool(getattr(self, field)) for field in pair}) > 1:
                raise Refused(f"set both petcd_{pair[0]} and petcd_{pair[1]}, or neither")
        # They are not read here, since they may be in Ansible's vault.
        for field in self._standby_files():
            if not Path(path := getattr(self, field)).is_file():
                raise Refused(f"petcd_{field}: there is no file {path} on the controller")

    def _check_variables(self) -> None:
        if not isinstance(self.options, dict):
            raise Refused(f"petcd_options: expected a mapping, not {self.options!r}")
        for field in ("group", "name", "service", "user"):
            check_name(f"petcd_{field}", str(getattr(self, field)))
        for field in ("install_dir", "config_dir", "data_dir", "unit_dir"):
            self._check_directory(f"petcd_{field}", getattr(self, field))
        for field in ("client_port", "peer_port"):
            if not 1024 <= (port := getattr(self, field)) <= 65535:
                raise Refused(f"petcd_{field} {port}: use a port from 1024 to 65535")
        if self.client_port == self.peer_port:
            raise Refused("petcd_client_port and petcd_peer_port must differ")
        _check_host("petcd_address", self.address)
        if self.address in ("0.0.0.0", "::") or "*" in self.address:
            raise Refused(f'petcd_address "{self.address}": others cannot dial a wildcard')
        check_list("petcd_extra_sans", self.extra_sans)
        for host in self.extra_sans:
            _check_host("petcd_extra_sans", host)
        if self.listen_address and not is_ip(self.listen_address):
            raise Refused(f'petcd_listen_address "{self.listen_address}": expected an IP address')

    def _check_directory(self, label: str, text: str) -> None:
        if not _PATH.fullmatch(text):
            raise Refused(f'{label} "{text}": use an absolute path of letters, digits and _.+@-')
        if text.rstrip("/") in _SHARED:
            raise Refused(f'{label} "{text}": the role takes it over; give petcd one of its own')
        if self.manage_service and any(map(PurePosixPath(text).is_relative_to, _HIDDEN)):
            raise Refused(f'{label} "{text}": the unit hides {", ".join(_HIDDEN)} from the member')

    def _check_fits_unit(self, config: Config) -> None:
        if config.wal_dir:
            self._check_directory("petcd_options: wal-dir", str(config.wal_dir))
        if files := set(config.log_outputs) - _STREAMS:
            raise Refused(
                f"petcd_options: log-outputs: the unit lets the member write only its data, not "
                f"{', '.join(sorted(files))}; its log goes to the journal"
            )


def check_known(variables: Iterable[str]) -> None:
    """Ansible ignores a misspelt variable, and some defaults cannot be changed afterwards."""
    specs = yaml.safe_load((Path(__file__).parents[2] / "meta/argument_specs.yml").read_text())
    known = {name.removeprefix("petcd_") for name in specs["argument_specs"]["main"]["options"]}
    for name in variables:
        if name.startswith("petcd_") and (field := name.removeprefix("petcd_")) not in known:
            hint = names.nearest(field, known, "petcd_{}".format)
            way_out = hint or "; give your own variables another prefix"
            raise Refused(f"the role has no variable {name}{way_out}")


def _check_host(label: str, host: object) -> None:
    if not (isinstance(host, str) and (is_ip(host) or _DNS_NAME.fullmatch(host))):
        raise Refused(f'{label} "{host}": expected an IP address or a DNS name')


def _protected(flag: str, text: str) -> str:
    """What a variable must hold for the member to read `text` from it."""
    if not text:
        raise ConfigError(f"{flag}: an empty variable counts as unset; leave the option out")
    if re.search(r"[\x00-\x08\x0b-\x1f\x7f]", text):
        raise ConfigError(f"{flag}: an environment file cannot hold a control character")
    return text if unquote(text) == text else f'"{text}"'
