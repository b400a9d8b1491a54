"""Turns `GivenSettings` into a checked `Config`, resolving old names, gates and defaults."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from petcd.config import ConfigError, names, retired
from petcd.config.checks import startup
from petcd.config.kinds import BOOL
from petcd.config.option import Support
from petcd.config.options import GATES
from petcd.config.settings import Config
from petcd.config.sources.given import GivenSettings, Setting, UnreadSetting

_GATES = GATES | {gate: row.option(gate) for gate, row in retired.GATES.items()}
_ADVERTISED_AS = {
    "listen_peer_urls": "initial_advertise_peer_urls",
    "listen_client_urls": "advertise_client_urls",
}
_V2_COMPACTS = (
    "enable-v2 turns on quota-compaction, since v2 clients never compact: the oldest history of "
    "all keys is compacted before it fills the quota. To choose yourself, set quota-compaction or "
    "auto-compaction-retention"
)


def resolve(given: GivenSettings, own_address: Callable[[], str | None]) -> Config:
    """`own_address` is called only if a member on 0.0.0.0 is not told what to advertise."""
    settings = _by_field(given)
    values = {
        field: each.name.option.effective(each.value)
        for field, each in settings.items()
        if each.name.option.status is not Support.RETIRED
    }
    if "debug" in settings and settings["debug"].value:
        values["log_level"] = "debug"
    config = _with_defaults(values, own_address)
    warnings = list(given.warnings)
    for unread in given.unread:
        if not _is_in_effect(unread, config):
            raise ConfigError(unread.message)
        warnings.append(f"{unread.message} (its value is in effect anyway)")
    for setting in settings.values():
        warnings += _warnings_about(setting)
    startup.check(config, has_initial_cluster=bool(values.get("initial_cluster")))
    serves_v2 = config.enable_v2 and not config.is_proxy
    if serves_v2 and not config.retention and "quota_compaction" not in values:
        config = replace(config, quota_compaction=True)
        warnings.append(_V2_COMPACTS)
    return replace(config, warnings=(*warnings, *startup.warnings(config)))


def objection(setting: Setting) -> str | None:
    """Says why petcd cannot honour this value of a retired option, or returns None."""
    row = retired.ALL.get(setting.name.option.field)
    return row.objection if row and not row.is_met(setting.value) else None


def _is_in_effect(unread: UnreadSetting, config: Config) -> bool:
    def holds(setting: Setting) -> bool:
        option = setting.name.option
        if option.field == "debug":
            return not setting.value or config.log_level == "debug"
        if option.status is not Support.WORKS:
            return not objection(setting)
        return bool(getattr(config, option.field) == option.effective(setting.value))

    asked = GivenSettings()
    try:
        asked.add(unread.name, unread.text, "")
        return all(holds(each) for stated in asked.settings.values() for each in expand(stated))
    except ConfigError:
        return False


def expand(setting: Setting) -> Iterator[Setting]:
    """Yields the setting and those that it implies, such as each gate of `feature-gates`."""
    yield setting
    if setting.name in names.OLD_CA and setting.value:
        auth = setting.name.flag.replace("ca-file", "client-cert-auth")
        yield Setting(names.FLAGS[auth], True, setting.label)
    if setting.name.flag == "feature-gates":
        for entry in setting.value:
            gate, _, text = (part.strip() for part in entry.partition("="))
            if gate not in _GATES:
                hint = names.nearest(gate, GATES) or f"; there are {', '.join(GATES)}"
                raise ConfigError(f"{setting.label}: unrecognized feature gate: {gate}{hint}")
            try:
                value = BOOL.parse(text)
            except ValueError:
                raise ConfigError(f"{setting.label}: expected {gate}=true or false") from None
            name = names.Name("feature-gates", None, _GATES[gate])
            yield Setting(name, value, f"{setting.label}={gate}")


def _by_field(given: GivenSettings) -> dict[str, Setting]:
    settings: dict[str, Setting] = {}
    for setting in (each for stated in given.settings.values() for each in expand(stated)):
        earlier = settings.get(setting.name.option.field)
        if earlier and _is_redundant(setting, earlier):
            continue
        if earlier and earlier.name != setting.name and not _is_redundant(earlier, setting):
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


def _is_old(setting: Setting) -> bool:
    return setting.name in (*names.EXPERIMENTAL, *names.RENAMED)


def _is_redundant(setting: Setting, other: Setting) -> bool:
    """Whether `setting` can be dropped in favour of `other`, which sets the same option.

    It can if one of the two has a name from before 3.6, and it has the other's value or the
    default.
    """
    option = setting.name.option
    changes_nothing = option.effective(setting.value) in (
        option.effective(other.value),
        option.default_value,
    )
    return changes_nothing and any(each.name in names.RENAMED for each in (setting, other))


def _warnings_about(setting: Setting) -> Iterator[str]:
    option = setting.name.option
    if reason := objection(setting):
        if setting.label.startswith("--") or not retired.ALL[option.field].only_flag_is_refused:
            raise ConfigError(f"{setting.label} cannot have that value: {reason}")
        yield f"{setting.label} is not in effect: {reason}"
    elif option.status is Support.NO_MEANING:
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
