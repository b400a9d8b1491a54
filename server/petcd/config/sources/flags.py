"""The command line, in the syntax of Go's flag package."""

from collections.abc import Sequence
from dataclasses import dataclass

from petcd.config import ConfigError, names
from petcd.config.kinds import BOOL

_CLIENTS_FLAG = "; a client's command comes first, as in `petcd ctl --endpoints URL get KEY`"


@dataclass(frozen=True)
class ParsedFlags:
    #: Each flag's last value, by name.
    texts: dict[str, str]
    wants_help: bool = False

    @property
    def wants_version(self) -> bool:
        return BOOL.parse(self.texts.get("version", "false"))


def parse(argv: Sequence[str]) -> ParsedFlags:
    """`argv` is without the program's name."""
    texts: dict[str, str] = {}
    words = iter(argv)
    for word in words:
        if word == "--":
            if (extra := next(words, None)) is not None:
                raise _not_a_flag(extra)
            break
        if word == "-" or not word.startswith("-"):
            raise _not_a_flag(word)
        flag, equals, text = word[1:].removeprefix("-").partition("=")
        if flag in ("h", "help"):
            return ParsedFlags(texts, wants_help=True)
        if not flag or flag.startswith("-"):
            raise _syntax(f"bad flag syntax: {word}")
        name = names.FLAGS.get(flag)
        if not name and flag not in names.IGNORED:
            hint = _CLIENTS_FLAG if flag == "endpoints" else names.nearest(flag, names.FLAGS)
            raise _syntax(f"flag provided but not defined: -{flag}{hint}")
        if not equals:
            value = "true" if not name or name.option.kind is BOOL else next(words, None)
            if value is None:
                raise _syntax(f"flag needs an argument: -{flag}")
            text = value
        if name and not name.option.kind.is_text and (text or not name.is_unset_by_empty):
            try:
                name.option.kind.parse(text)
            except ValueError as error:
                raise _syntax(f'invalid value "{text}" for flag -{flag}: {error}') from None
        texts[flag] = text
    return ParsedFlags(texts)


def _syntax(message: str) -> ConfigError:
    return ConfigError(message, exit_code=2)


def _not_a_flag(word: str) -> ConfigError:
    boolean = word.lower() in ("true", "false")
    way_out = f"; a boolean takes its value as --flag={word}" if boolean else ""
    return ConfigError(f'"{word}" is not a valid flag{way_out}')
