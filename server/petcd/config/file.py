"""The YAML config file. The option table, not a value's looks, decides the value's type."""

from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import yaml

from petcd.config import ConfigError, names
from petcd.config.given import Given
from petcd.config.kinds import DURATION, Kind

_SECTIONS = {key[:at] for key in names.FILE_KEYS for at, char in enumerate(key) if char == "."}


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text, so that `name: no` and `initial-cluster-token: 007` stay so."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in found if tag.endswith((":null", ":merge"))]
        for first, found in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self.warnings: list[str] = []

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    line = key.start_mark.line + 1
                    self.warnings.append(f"{key.value} is repeated; line {line} stands")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read(path: Path) -> Given:
    """Raises ConfigError; the caller says which file it is about."""
    documents = []
    try:
        loader = _TextLoader(path.read_bytes())
        while loader.check_data():  # type: ignore[no-untyped-call]
            if (document := loader.get_data()) is not None:
                documents.append(document)
    except OSError as error:
        raise ConfigError(f"cannot read it: {error.strerror}") from None
    except yaml.reader.ReaderError as error:
        raise ConfigError(f"it is not UTF-8 text, at position {error.position}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise ConfigError(f"it is not valid YAML: {error}") from None
    if len(documents) > 1:
        raise ConfigError(f"it holds {len(documents)} YAML documents; keep one")
    if documents and not isinstance(documents[0], Mapping):
        raise ConfigError("expected lines of the form `option: value`")
    given = from_mapping(documents[0] if documents else {})
    given.warnings.extend(loader.warnings)
    if not documents:
        given.warnings.append(f"config file {path} is empty, so every option has its default")
    return given


def from_mapping(mapping: Mapping[str, object]) -> Given:
    given = Given()
    for key, value in _leaves(mapping, ""):
        name = names.FILE_KEYS.get(key)
        if not name:
            given.warnings.append(f'ignoring the unknown key "{key}"{_hint(key)}')
        elif value is not None and value != "":
            kind = name.option.kind
            given.add(name, kind.from_file(_text(key, kind, value)), key)
            is_bare = kind is DURATION and str(value).isdecimal()
            if is_bare and 0 < given.settings[name.flag].value < 0.001:
                given.warnings.append(f"{key}: {value} is in nanoseconds; for seconds add an s")
    return given


def _leaves(mapping: Mapping[str, object], prefix: str) -> Iterator[tuple[str, object]]:
    for part, value in mapping.items():
        key = f"{prefix}{part}"
        if key not in _SECTIONS:
            yield key, value
        elif isinstance(value, Mapping):
            yield from _leaves(value, key + ".")
        elif value is not None:
            raise ConfigError(f"{key} is a section: indent its keys on the lines below it")


def _text(key: str, kind: Kind[Any], value: object) -> str:
    items = value if isinstance(value, list) and kind.is_list else [value]
    if not all(isinstance(item, str | int | float) for item in items):
        raise ConfigError(f"invalid value for {key}: expected {kind.name}, not {value!r}")
    return ",".join(str(item).strip() for item in items)


def _hint(key: str) -> str:
    if name := names.FLAGS.get(key):
        if name.file_key:
            return f"; did you mean {name.file_key}?"
        return "; it can be set only by a flag or a variable"
    return names.hint(key) if key in names.REMOVED else names.nearest(key, names.FILE_KEYS)
