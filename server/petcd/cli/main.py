"""The `petcd` command. Exits with 0 on a clean stop or removal, 2 on bad flag syntax, else 1.

Imports take most of the time of a start, so each command imports only what it needs.
"""

import gc
import logging
import os
import platform
import signal
import sys
from collections.abc import Sequence

from petcd import ETCD_VERSION, __version__
from petcd.cli.console.streams import OutputClosed, print_lines
from petcd.config import ConfigError, HelpWanted

_USAGE = """\
Usage:
  petcd [flags]              Start a member. It takes etcd's flags and ETCD_* variables.
  petcd --config-file FILE   The same, from a file alone.
  petcd --proxy=on [flags]   Relay HTTP requests to a cluster, as etcd's v2 proxy does.
  petcd launch [flags]       Start a member in a pod. The operator's pods run this.
  petcd ctl COMMAND [flags]  Read, write, watch and look after a cluster, as etcdctl does.
  petcd snapshot save|status|restore FILE [flags]
                             Back up and restore, with the flags of etcdctl and etcdutl.
  petcd backup run|list|restore|verify [flags]
                             Back up every revision as it is made, and restore to any second.
  petcd gateway start [flags]
                             Pass TCP connections on to a cluster.
  petcd grpc-proxy start [flags]
                             Serve a cluster's gRPC API, with watches coalesced.
  petcd --version | --help
"""
_COMMANDS = ("launch", "ctl", "snapshot", "backup", "gateway", "grpc-proxy")

log = logging.getLogger(__name__)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        try:
            return _run(list(sys.argv[1:] if argv is None else argv))
        except HelpWanted as wanted:
            print_lines([str(wanted)])
            return 0
    except OutputClosed:
        return 128 + signal.SIGPIPE
    except ConfigError as error:  # The help could not be written.
        print(f"petcd: {error}", file=sys.__stderr__)
        return error.exit_code


def _run(arguments: list[str]) -> int:
    # Requests and restores make no reference cycles, and with the default thresholds the collector
    # would scan each of their objects many times.
    gc.set_threshold(50_000, 10, 10)
    if arguments[:1] == ["ctl"]:
        from petcd.cli.ctl import main as ctl

        return ctl.main(arguments[1:])
    if arguments[:1] == ["snapshot"]:
        from petcd.cli.snapshot import main as snapshot

        return snapshot.main(arguments[1:])
    if arguments[:1] == ["backup"]:
        from petcd.cli.backup import main as backup

        return backup.main(arguments[1:])
    # Imports make many objects and no garbage. `process.run` turns the collector on again.
    gc.disable()
    _start_logging()
    program = "petcd"
    try:
        if arguments[:1] == ["gateway"]:
            from petcd.cli import tcp_gateway

            program = tcp_gateway.PROGRAM
            tcp_gateway.run(arguments[1:])
        elif arguments[:1] == ["grpc-proxy"]:
            from petcd.cli import grpc_proxy

            program = grpc_proxy.PROGRAM
            grpc_proxy.run(arguments[1:])
        else:
            return _serve(arguments)
    except ConfigError as error:
        # As in etcd, bad flag syntax is never a log line.
        if error.exit_code == 2 or os.isatty(2):
            print(f"{program}: {error}", file=sys.__stderr__)
        else:
            log.critical("failed to start", extra={"fields": {"error": str(error)}})
        return error.exit_code
    return 0


def _start_logging() -> None:
    """Runs before the server's modules are imported, since an import can log a warning."""
    from petcd.config.settings import Config
    from petcd.logs import stray_output
    from petcd.logs.setup import configure_logging

    configure_logging(Config())
    stray_output.capture()


def _serve(arguments: list[str]) -> int:
    from petcd.config.sources import flags, loader
    from petcd.logs.setup import configure_logging

    if arguments[:1] == ["launch"]:
        from petcd.cli import serve

        return serve.in_pod(arguments[1:])
    if arguments in (["help"], ["version"]):
        arguments = [f"--{arguments[0]}"]
    if arguments and not arguments[0].startswith("-"):
        raise _unknown_command(arguments[0])
    line = flags.parse(arguments)
    if line.wants_help:
        from petcd.config import manual

        raise HelpWanted(f"{_USAGE}\n{manual.help_text()}")
    if line.wants_version:
        raise HelpWanted(
            f"etcd Version: {ETCD_VERSION}\n"
            f"petcd Version: {__version__}\n"
            f"Python Version: {platform.python_version()}"
        )
    config = loader.load(arguments, os.environ)
    configure_logging(config)
    for warning in config.warnings:
        log.warning(warning)
    from petcd.cli import serve

    return serve.member_or_proxy(config)


def _unknown_command(word: str) -> ConfigError:
    from petcd.cli.ctl.main import PROGRAM
    from petcd.config.names import nearest

    if word in {each.name.split()[0] for each in PROGRAM.commands}:
        hint = f"; did you mean `petcd ctl {word}`?"
    else:
        hint = nearest(word, _COMMANDS) or "; `petcd --help` lists them"
    return ConfigError(f'"{word}" is not a valid flag or command{hint}')
