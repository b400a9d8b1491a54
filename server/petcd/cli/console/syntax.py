"""Parses a command line as etcdctl and etcdutl do.

argparse cannot: flags may stand anywhere, a value may begin with a dash, a boolean takes a value
only after an equals sign, and commands need to know where `--` stood.
"""

from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from petcd.cli.console.failure import CommandError, ExitCode
from petcd.config import HelpWanted
from petcd.config.kinds import BOOL, ValueKind
from petcd.config.names import nearest

VARIABLE_PREFIX = "ETCDCTL_"
# As in etcd, repeating one of these flags adds to its list. Of any other, the last value counts.
_REPEATABLE = ("endpoints", "listen-cipher-suites", "recipient", "include-ca-cert", "identity")


class BadSyntax(CommandError):
    pass


@dataclass(frozen=True)
class Flag:
    name: str
    kind: ValueKind[Any]
    default: str
    meaning: str
    short: str = ""
    has_variable: bool = False
    #: etcdctl has this flag and petcd does not, so any value but the default is refused. `meaning`
    #: says why.
    is_refused: bool = False

    @property
    def variable(self) -> str:
        return VARIABLE_PREFIX + self.name.upper().replace("-", "_")

    def read(self, text: str, source: str) -> object:
        try:
            value = self.kind.parse(text)
        except ValueError as error:
            raise BadSyntax(f'invalid argument "{text}" for {source}: {error}') from None
        if self.is_refused and value:
            raise CommandError(f"{source} is not supported: {self.meaning}", ExitCode.BAD_FEATURE)
        return value


def switch(name: str, meaning: str, short: str = "") -> Flag:
    return Flag(name, BOOL, "false", meaning, short)


def refused(name: str, kind: ValueKind[Any], why: str, short: str = "") -> Flag:
    return Flag(name, kind, "false" if kind is BOOL else "", why, short, is_refused=True)


@dataclass(frozen=True)
class Command:
    name: str
    operands: str
    summary: str
    flags: tuple[Flag, ...] = ()


@dataclass(frozen=True)
class CommandLine:
    command: Command
    flags: Namespace
    #: The names of the flags that were set, by the command line or by a variable.
    given: frozenset[str]
    leading: tuple[str, ...]
    #: The operands after `--`, or None if there is no `--`. `leading` has those before it.
    trailing: tuple[str, ...] | None

    @property
    def operands(self) -> tuple[str, ...]:
        return self.leading + (self.trailing or ())


@dataclass(frozen=True)
class Program:
    name: str
    commands: Sequence[Command]
    #: The flags that every command takes.
    flags: tuple[Flag, ...] = ()
    #: Maps each command of etcdctl that petcd lacks to advice on what to use instead.
    absent: Mapping[str, str] = field(default_factory=dict)

    def parse(self, arguments: Sequence[str], environ: Mapping[str, str]) -> CommandLine:
        """Raises BadSyntax or HelpWanted."""
        path: list[str] = []
        command, wants_help = None, False
        leading, trailing = [], None
        texts: dict[str, str] = {}
        words = iter(arguments)
        for word in words:
            if word == "--":
                trailing = tuple(words)
            elif word in ("-h", "--help") or (word == "help" and not path):
                wants_help = True
            elif word.startswith("-") and word != "-":
                flag, text = self._flag(path, word, words)
                adds = flag.name in _REPEATABLE and flag.name in texts
                texts[flag.name] = f"{texts[flag.name]},{text}" if adds else text
            elif command:
                leading.append(word)
            else:
                command = self._descend(path, word)
        if wants_help or not arguments:
            raise HelpWanted(self._help(path, command))
        if not command:
            names = ", ".join(each.name for each in self._below(path))
            raise BadSyntax(f"name a command: {names}")
        values, given = _resolve((*command.flags, *self.flags), texts, environ)
        return CommandLine(command, values, given, tuple(leading), trailing)

    def _below(self, path: list[str]) -> list[Command]:
        return [each for each in self.commands if each.name.split()[: len(path)] == path]

    def _descend(self, path: list[str], word: str) -> Command | None:
        choices = {each.name.split()[len(path)] for each in self._below(path)}
        path.append(word)
        name = " ".join(path)
        if name in self.absent:
            raise BadSyntax(f'"{name}" is not supported: {self.absent[name]}')
        if word not in choices:
            raise BadSyntax(f'unknown command "{name}" for "{self.name}"{nearest(word, choices)}')
        return next((each for each in self.commands if each.name == name), None)

    def _flag(self, path: list[str], word: str, rest: Iterator[str]) -> tuple[Flag, str]:
        first, *others = self._below(path)
        known = [it for it in first.flags if all(it in other.flags for other in others)]
        known += self.flags
        if word.startswith("--"):
            spelling, equals, text = word.partition("=")
            has_text = bool(equals)
        else:
            spelling, text, has_text = word[:2], word[2:].removeprefix("="), len(word) > 2
        flag = next((it for it in known if spelling in (f"--{it.name}", f"-{it.short}")), None)
        if not flag:
            if any(spelling == f"--{it.name}" for each in (first, *others) for it in each.flags):
                raise BadSyntax(f"{spelling} belongs to a command; put it after the command")
            hint = nearest(spelling.lstrip("-"), (it.name for it in known), "--{}".format)
            raise BadSyntax(f"unknown flag: {spelling}{hint or '; if it is no flag, put -- first'}")
        value = text if has_text else "true" if flag.kind is BOOL else next(rest, None)
        if value is None:
            raise BadSyntax(f"flag needs an argument: {spelling}")
        return flag, value

    def _help(self, path: list[str], command: Command | None) -> str:
        if command:
            usage = " ".join(filter(None, (self.name, command.name, command.operands, "[flags]")))
            parts = [f"Usage: {usage}", command.summary, _flag_list("Flags", command.flags)]
        else:
            rows = [(each.name, each.summary) for each in self._below(path)]
            parts = [f"Usage: {self.name} COMMAND [flags]", _list("Commands", rows)]
        return "\n\n".join(filter(None, (*parts, _flag_list("Flags of every command", self.flags))))


def _resolve(
    flags: Sequence[Flag], texts: Mapping[str, str], environ: Mapping[str, str]
) -> tuple[Namespace, frozenset[str]]:
    values, given = Namespace(), set(texts)
    for flag in flags:
        text, source = texts.get(flag.name, flag.default), f"--{flag.name}"
        if flag.has_variable and environ.get(flag.variable):
            if flag.name in texts:
                raise BadSyntax(
                    "conflicting environment variable is shadowed by corresponding command-line "
                    f"flag: unset {flag.variable} or drop {source}"
                )
            text, source = environ[flag.variable], flag.variable
            given.add(flag.name)
        setattr(values, flag.name.replace("-", "_"), flag.read(text, source))
    return values, frozenset(given)


def _flag_list(title: str, flags: Sequence[Flag]) -> str:
    def row(flag: Flag) -> tuple[str, str]:
        name = f"-{flag.short}, --{flag.name}" if flag.short else f"--{flag.name}"
        default = "" if flag.default in ("", "0", "false") else f" (default {flag.default})"
        return name if flag.kind is BOOL else f"{name} VALUE", flag.meaning + default

    rows = [row(flag) for flag in flags if not flag.is_refused]
    return _list(title, rows) if rows else ""


def _list(title: str, rows: Sequence[tuple[str, str]]) -> str:
    width = max(len(name) for name, _ in rows)
    return "\n".join((f"{title}:", *(f"  {name:{width}}  {text}" for name, text in rows)))
