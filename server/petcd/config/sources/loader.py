"""Loads a `Config` as etcd does: from a config file alone, or else from flags and variables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from petcd.config import ConfigError, names
from petcd.config.names import Name
from petcd.config.settings import Config
from petcd.config.sources import default_route, environment, file, flags
from petcd.config.sources.given import GivenSettings, UnreadSetting
from petcd.config.sources.resolve import resolve

_FILE = names.FLAGS["config-file"]
_ONLY_SOURCE = "is not read, since every setting comes from this file"


def load(argv: Sequence[str], environ: Mapping[str, str]) -> Config:
    """`argv` is without the program's name. Raises ConfigError."""
    given = GivenSettings()
    by_flag = _without_ignored(flags.parse(argv).texts, given)
    by_variable = dict(environment.read(environ, given))
    if path := by_flag.get(_FILE) or by_variable.get(_FILE):
        return _load_file(Path(path), given, by_flag, by_variable)
    for name, text in by_flag.items():
        given.add(name, text, f"--{name.flag}")
    for name, text in by_variable.items():
        flagged = given.settings.get(name.flag)
        given.add(name, text, name.variable)
        # A flag and a variable with the same value are allowed. etcd allowed both up to 3.3, and
        # systemd units of that time pass each variable on as its flag.
        if flagged and flagged.value != given.settings[name.flag].value:
            raise ConfigError(
                "conflicting environment variable is shadowed by corresponding command-line flag: "
                f"unset {name.variable} or drop --{name.flag}"
            )
    config = resolve(given, default_route.default_address)
    advertises = "advertise-client-urls" in given.settings or config.is_proxy
    if "listen-client-urls" in given.settings and not advertises:
        raise ConfigError(
            "--advertise-client-urls is required when --listen-client-urls is set explicitly"
        )
    return config


def load_file(path: Path | str) -> Config:
    return _load_file(Path(path), GivenSettings(), {}, {})


def load_mapping(mapping: Mapping[str, object]) -> Config:
    """Loads what a config file with this content would give, without disk or network."""
    return resolve(file.from_mapping(mapping), lambda: None)


def _without_ignored(texts: Mapping[str, str], given: GivenSettings) -> dict[Name, str]:
    if texts.get("config", "true") != "true":
        raise ConfigError("--config is not read; did you mean --config-file?")
    for flag in (flag for flag in texts if flag in names.IGNORED):
        given.warnings.append(f"--{flag} is ignored, as it is by etcd 3.6")
    return {names.FLAGS[flag]: text for flag, text in texts.items() if flag in names.FLAGS}


def _load_file(
    path: Path, noted: GivenSettings, by_flag: Mapping[Name, str], by_variable: Mapping[Name, str]
) -> Config:
    try:
        given = file.read(path)
        given.warnings += noted.warnings
        given.unread += noted.unread
        _note_overridden(given, by_flag, by_variable)
        config = resolve(given, default_route.default_address)
    except ConfigError as error:
        raise ConfigError(f"config file {path}: {error}") from None
    return replace(config, config_file=path)


def _note_overridden(
    given: GivenSettings, by_flag: Mapping[Name, str], by_variable: Mapping[Name, str]
) -> None:
    """Records the flags and variables that go unread because there is a config file."""
    for name, text in by_flag.items():
        if name is not _FILE:
            message = f"--{name.flag} {_ONLY_SOURCE}; set it there, and drop the flag"
            given.unread.append(UnreadSetting(name, text, message))
    stated = {setting.name.option.field for setting in given.settings.values()}
    for name, text in by_variable.items():
        # Images and distributions' units give their defaults as variables, for a file to override.
        if name.option.field in stated:
            given.warnings.append(f"ignoring {name.variable}: the config file sets it")
        elif name is not _FILE:
            message = f"{name.variable} {_ONLY_SOURCE}; set it there, or unset the variable"
            given.unread.append(UnreadSetting(name, text, message))
