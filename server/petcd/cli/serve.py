"""`petcd [flags]` and `petcd launch`: the two ways to run a member, and the way to a v2 proxy."""

import asyncio
import logging
from functools import partial

from petcd.cli.daemon import process, systemd
from petcd.config.settings import Config
from petcd.member.member import LocalMember
from petcd.node.errors import MemberError, NoPlace, Removed
from petcd.storage.directory import holds_proxy

log = logging.getLogger(__name__)


def member_or_proxy(config: Config) -> int:
    return _exit_code(partial(_serve, config))


async def _serve(config: Config, stop: asyncio.Event) -> None:
    has_fallen_back = config.falls_back_to_proxy and holds_proxy(config.data_dir)
    if not (config.is_proxy or has_fallen_back):
        try:
            await LocalMember(config, on_serving=systemd.notify_ready).run(stop)
            return
        except NoPlace:
            if not config.falls_back_to_proxy:
                raise
            log.warning("discovery cluster is full, falling back to proxy")
    from petcd.v2_proxy import server

    await server.serve(config, systemd.notify_ready, stop)


def in_pod(arguments: list[str]) -> int:
    from petcd.launcher.launch import launch

    return _exit_code(lambda stop: launch(arguments, stop))


def _exit_code(serve: process.Serve) -> int:
    try:
        process.run(serve)
    except Removed as error:
        log.warning(str(error))
    except MemberError as error:
        log.critical("the member cannot run", extra={"fields": {"error": str(error)}})
        return 1
    return 0
