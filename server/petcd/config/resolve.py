"""From the values that were given to the settings in effect: old names, gates and defaults."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from petcd.config import ConfigError, checks, names
from petcd.config.given import Given, Setting
from petcd.config.kinds import BOOL
from petcd.config.option import Status
from petcd.config.options import GATES
from petcd.config.settings import Config

_ADVERTISED_AS = {
    "listen_peer_urls": "initial_advertise_peer_urls",
    "listen_client_urls": "advertise_client_urls",
}


def resolve(given: Given, own_address: Callable[[], str | None]) -> Config:
    """`own_address` is asked only if a member on 0.0.0.0 is not told what to advertise."""
    settings = _by_field(given)
    values = {field: each.name.option.effective(each.value) for field, each in settings.items()}
    config = _with_defaults(values, own_address)
    checks.check(config, has_initial_cluster=bool(values.get("initial_cluster")))
    remarks = (remark for setting in settings.values() for remark in _remarks(setting))
    return replace(config, warnings=(*given.warnings, *remarks, *checks.cautions(config)))


def expand(setting: Setting) -> Iterator[Setting]:
    """The setting itself, and those that it implies."""
    yield setting
    if setting.name in names.OLD_CA:
        auth = setting.name.flag.replace("ca-file", "client-cert-auth")
        yield Setting(names.FLAGS[auth], bool(setting.value), setting.label)
    if setting.name.flag == "feature-gates":
        for entry in setting.value:
            gate, _, text = (part.strip() for part in entry.partition("="))
            if gate not in GATES:
                hint = names.nearest(gate, GATES) or f"; there are {', '.join(GATES)}"
                raise ConfigError(f"{setting.label}: unrecognized feature gate: {gate}{hint}")
            try:
                value = BOOL.parse(text)
            except ValueError:
                raise ConfigError(f"{setting.label}: expected {gate}=true or false") from None
            name = names.Name("feature-gates", None, GATES[gate])
            yield Setting(name, value, f"{setting.label}={gate}")


def _by_field(given: Given) -> dict[str, Setting]:
    settings: dict[str, Setting] = {}
    for setting in (each for stated in given.settings.values() for each in expand(stated)):
        earlier = settings.get(setting.name.option.field)
        # Roles of the time when ca-file was deprecated set both names to one file.
        if earlier and _is_same_ca(earlier, setting):
            continue
        if earlier and earlier.name != setting.name:
            old, new = sorted((earlier, setting), key=lambda each: not _is_old(each))
            if setting.name.option.is_gate:
                raise ConfigError(
                    f"cannot specify both flags: --{old.name.flag} and "
                    f"--{names.title(new.name.option)}, please just use the latter"
                )
            raise ConfigError(
                f"cannot set --{old.name.flag} and --{new.name.flag} at the same time, "
                f"please use --{new.name.flag} only"
            )
        settings[setting.name.option.field] = setting
    return settings


def _is_same_ca(one: Setting, other: Setting) -> bool:
    return one.value == other.value and any(each.name in names.OLD_CA for each in (one, other))


def _is_old(setting: Setting) -> bool:
    return setting.name in (*names.EXPERIMENTAL, *names.OLD_CA)


def _remarks(setting: Setting) -> Iterator[str]:
    option = setting.name.option
    if option.status is Status.NO_MEANING:
        yield f"{setting.label} has no meaning in petcd and is ignored. {option.help}"
    elif _is_old(setting):
        yield f"{setting.label} is an old name; use {names.title(option)}"
    if option.floor and setting.value and option.effective(setting.value) != setting.value:
        yield f"{setting.label} is raised to its least value, {option.floor}"


def _with_defaults(values: dict[str, Any], own_address: Callable[[], str | None]) -> Config:
    """Fills in the defaults that follow from other settings."""
    stated = Config(**values)
    derived: dict[str, Any] = {"data_dir": values.get("data_dir", Path(f"{stated.name}.etcd"))}
    for listen, advertise in _ADVERTISED_AS.items():
        url = getattr(stated, listen)[0]
        if advertise not in values and url.host == "0.0.0.0" and (host := own_address()):
            derived[advertise] = (replace(url, host=host),)
    if not values.get("initial_cluster"):
        peer_urls = derived.get("initial_advertise_peer_urls", stated.initial_advertise_peer_urls)
        derived["initial_cluster"] = MappingProxyType({stated.name: peer_urls})
    return replace(stated, **derived)
