"""kopf's wiring. A handler only starts or wakes a resource's worker.

Timers, daemons and change handlers are avoided on purpose: they add finalizers and annotations, and
a finalizer would hang every deletion once the operator is uninstalled.
"""

from collections.abc import Sequence
from typing import Any

import kopf

from petcd_operator import names
from petcd_operator.kube.api_server import ApiServer
from petcd_operator.runtime.reachability import Reachability
from petcd_operator.runtime.workers import Workers

_PODS = ("", "v1", "pods")
_JOBS = ("batch", "v1", "jobs")
# kopf holds one chunk of a list in memory at a time.
_LIST_CHUNK_OBJECTS = 200


def settings() -> kopf.OperatorSettings:
    chosen = kopf.OperatorSettings()
    # Scanning would need the right to watch every namespace and CRD.
    chosen.scanning.disabled = True
    chosen.posting.enabled = False
    chosen.networking.connect_timeout = 10
    chosen.networking.request_timeout = 30
    chosen.watching.connect_timeout = 10
    chosen.watching.chunk_size = _LIST_CHUNK_OBJECTS
    chosen.watching.label_selectors[_JOBS] = names.BACKUP_LABEL
    chosen.watching.label_selectors[_PODS] = names.CLUSTER_LABEL
    return chosen


def registry(
    all_workers: Sequence[Workers], reachability: Reachability, api: ApiServer
) -> kopf.OperatorRegistry:
    """Each of `all_workers` hears of the resources of its kind."""
    handlers = kopf.OperatorRegistry()

    @kopf.on.login(registry=handlers)
    async def login(**_: Any) -> kopf.AiohttpSession:
        # kopf's own session would obey Retry-After only on a 429, and only for that one request.
        # The server is named by address, so that the operator works while DNS does not.
        return kopf.AiohttpSession(server=api.url, aiohttp_session=api.new_session())

    def of_kind(kind: str) -> list[Workers]:
        return [workers for workers in all_workers if workers.kind == kind]

    async def resource_changed(**event: Any) -> None:
        for workers in of_kind(event["resource"].kind):
            tell = workers.deleted if event["type"] == "DELETED" else workers.wake
            tell(event["namespace"], event["name"])

    for plural in names.PLURALS.values():
        kopf.on.event(names.GROUP, names.VERSION, plural, registry=handlers)(resource_changed)

    @kopf.on.event(*_JOBS, registry=handlers)
    async def job_changed(**event: Any) -> None:
        # A Job goes after its backup, and must not bring back a worker that nothing would end.
        for backups in of_kind(names.BACKUP_KIND):
            if not backups.standing_by and (backup := event["labels"].get(names.BACKUP_LABEL)):
                backups.wake(event["namespace"], backup)

    @kopf.on.event(*_PODS, registry=handlers)
    async def pod_changed(**event: Any) -> None:
        reachability.pod_changed(event["body"], gone=event["type"] == "DELETED")

    @kopf.on.probe(id="workers", registry=handlers, errors=kopf.ErrorsMode.PERMANENT)
    async def workers_progress(**_: Any) -> str:
        if stuck := [each for workers in all_workers for each in workers.stuck()]:
            raise kopf.PermanentError(f"no progress on {', '.join(stuck)}")
        return "ok"

    return handlers
