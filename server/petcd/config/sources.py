"""Where settings come from, in etcd's order: a config file alone, or else flags and variables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from petcd.config import ConfigError, file, flags, names, route
from petcd.config.given import Given, unquote
from petcd.config.resolve import resolve
from petcd.config.settings import Config

_FILE_VARIABLE = "ETCD_CONFIG_FILE"


def load(argv: Sequence[str], environ: Mapping[str, str]) -> Config:
    """`argv` is without the program's name. Raises ConfigError."""
    texts = flags.parse(argv).texts
    variables = {
        variable: text
        for variable, raw in sorted(environ.items())
        if variable.startswith("ETCD_") and (text := unquote(raw))
    }
    if path := texts.get("config-file") or variables.get(_FILE_VARIABLE):
        config = load_file(Path(path))
        ignored = [f"--{flag}" for flag in texts if flag != "config-file"]
        ignored += [name for name in variables if name in names.VARIABLES.keys() - {_FILE_VARIABLE}]
        if not ignored:
            return config
        warning = f"ignoring {', '.join(ignored)}: every setting comes from config file {path}"
        return replace(config, warnings=(warning, *config.warnings))
    given = Given()
    _add_flags(given, texts)
    _add_variables(given, variables)
    config = resolve(given, route.default_address)
    if "listen-client-urls" in given.settings and "advertise-client-urls" not in given.settings:
        raise ConfigError(
            "--advertise-client-urls is required when --listen-client-urls is set explicitly"
        )
    return config


def load_file(path: Path | str) -> Config:
    try:
        config = resolve(file.read(Path(path)), route.default_address)
    except ConfigError as error:
        raise ConfigError(f"config file {path}: {error}") from None
    return replace(config, config_file=Path(path))


def load_mapping(mapping: Mapping[str, object]) -> Config:
    """What a config file with this content would give. Looks at neither disk nor network."""
    return resolve(file.from_mapping(mapping), lambda: None)


def _add_flags(given: Given, texts: Mapping[str, str]) -> None:
    for flag, text in texts.items():
        if flag in names.IGNORED:
            given.warnings.append(f"--{flag} is ignored, as it is by etcd 3.6")
        else:
            given.add(names.FLAGS[flag], text, f"--{flag}")


def _add_variables(given: Given, variables: Mapping[str, str]) -> None:
    for variable, text in variables.items():
        name = names.VARIABLES.get(variable)
        if not name:
            # Not its value, which may be a password under a misspelt name.
            given.warnings.append(f"unrecognized environment variable {variable}{_hint(variable)}")
        elif name.flag == "version":
            given.warnings.append(f"ignoring {variable}: only --version prints the version")
        elif name.flag in given.settings:
            raise ConfigError(
                "conflicting environment variable is shadowed by corresponding command-line flag: "
                f"unset {variable} or drop --{name.flag}"
            )
        else:
            given.add(name, text, variable)


def _hint(variable: str) -> str:
    stem = variable.removeprefix("ETCD_").lower().replace("_", "-")
    if stem in names.REMOVED:
        return names.hint(stem)
    # The shared prefix would make any two short names look alike.
    return names.nearest(stem, names.FLAGS, spell=names.variable)
