"""The `petcd` command. Exits 0 on a clean stop or removal, 2 on bad flag syntax, else 1."""

import logging
import os
import platform
import sys
from collections.abc import Sequence

from petcd import ETCD_VERSION, __version__
from petcd.cli import process, systemd
from petcd.config import ConfigError, flags, logs, manual, sources
from petcd.config.settings import Config
from petcd.launcher.launch import launch
from petcd.member.member import Member, MemberError, Removed

_USAGE = """\
Usage:
  petcd [flags]              Start a member. It takes etcd's flags and ETCD_* variables.
  petcd --config-file FILE   The same, from a file alone.
  petcd launch [flags]       Start a member in a pod. The operator's pods run this.
  petcd snapshot save|status|restore FILE [flags]
                             Back up and restore, with the flags of etcdctl and etcdutl.
  petcd --version | --help
"""

log = logging.getLogger(__name__)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    if arguments[:1] == ["snapshot"]:
        # A member should not have to load all that this needs.
        from petcd.cli import snapshot

        return snapshot.main(arguments[1:])
    logs.configure(Config())
    try:
        if arguments[:1] == ["launch"]:
            process.run(lambda stop: launch(arguments[1:], stop))
        else:
            _serve(arguments)
    except ConfigError as error:
        print(f"petcd: {error}", file=sys.stderr)
        return error.exit_code
    except Removed as error:
        log.warning(str(error))
    except MemberError as error:
        log.critical("the member cannot run", extra={"fields": {"error": str(error)}})
        return 1
    return 0


def _serve(arguments: list[str]) -> None:
    line = flags.parse(arguments)
    if line.wants_help:
        print(_USAGE, manual.help_text(), sep="\n")
    elif line.wants_version:
        print(f"etcd Version: {ETCD_VERSION}")
        print(f"petcd Version: {__version__}")
        print(f"Python Version: {platform.python_version()}")
    else:
        config = sources.load(arguments, os.environ)
        logs.configure(config)
        for warning in config.warnings:
            log.warning(warning)
        process.run(Member(config, on_serving=systemd.notify_ready).run)
